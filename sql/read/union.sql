{# The rows of several exposure tables, as something to select from.
   Parameters: members (the tables), columns (by name, each table's SQL for it). #}
(
{% for table in members %}
{% set at = loop.index0 %}
    select
        {% for name, sql in columns.items() %}
        {{ sql[at] }} as {{ name | identifier }},
        {% endfor %}
    from {{ table.relation }}
    {{ "union all" if not loop.last }}
{% endfor %}
)
