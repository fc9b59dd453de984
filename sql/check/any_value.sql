-- One row if some row of the table has a value, and else none. Parameters: table, value (SQL).
select 1 from {{ table.relation }} where ({{ value }}) is not null limit 1
