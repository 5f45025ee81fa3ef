{%- extends "stock/base.tpl" -%}

{%- block script -%}
<link rel="stylesheet" href="{{ base_url }}/formgrader/gptcourse/marking.css">
{%- endblock -%}
