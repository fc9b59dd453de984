-- One row: how many of a table's rows are older than stop.
-- Parameters: table, stop.
select count(*) from {{ table.relation }} where {{ table.time }} < {{ stop }}
