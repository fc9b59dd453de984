{# A table's rows that meet a condition, with further columns, as something to select from.
   Parameters: table, added (SQL, by name), replaced (the columns that these take the place of),
   where (SQL, or nothing). #}
(select *
    {% if replaced %}
    exclude ({{ replaced | map("identifier") | join(", ") }})
    {% endif %}
    {% for name, sql in added.items() %}
    , {{ sql }} as {{ name | identifier }}
    {% endfor %}
from {{ table.relation }}{{ " where " ~ where if where }})
