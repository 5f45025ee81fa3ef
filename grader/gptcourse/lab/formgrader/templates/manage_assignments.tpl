{%- extends "stock/manage_assignments.tpl" -%}

{%- block messages -%}
{% include "switched_off.tpl" %}
{%- endblock -%}
