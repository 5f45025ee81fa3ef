{%- extends "stock/manage_submissions.tpl" -%}

{%- block messages -%}
{% include "switched_off.tpl" %}
{%- endblock -%}
