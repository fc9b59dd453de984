-- One row for each row of the table that meets the condition: its position, and each value.
-- Parameters: table, position (a column), values (SQL), condition (SQL).
select
    {{ position | identifier }}
    {% for value in values %}
    , {{ value }} as value{{ loop.index0 }}
    {% endfor %}
from {{ table.relation }}
where {{ condition }}
order by 1
