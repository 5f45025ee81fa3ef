{%- extends "stock/base.tpl" -%}

{%- block script -%}
<link rel="stylesheet" href="{{ base_url }}/formgrader/gptcourse/marking.css">
<script src="{{ base_url }}/formgrader/gptcourse/links.js" data-base-url="{{ base_url }}"></script>
{%- endblock -%}
