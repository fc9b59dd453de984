{# A hash of a table's ids, the same for 7 and '7'. NULL where there is no id. #}
{% macro key(table, column) -%}
nullif(hash({{ table.key(column, false) | hashed_twice }}), hash({{ "null::varchar" | hashed_twice }}))
{%- endmacro %}
