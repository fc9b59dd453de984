-- One row for each table and view in a file, but for abstats's own.
-- Parameters: $catalog (an attached file's name, or NULL for the warehouse).
select table_catalog, table_schema, table_name, table_type = 'VIEW' as is_view
from information_schema.tables
where table_catalog = coalesce($catalog, current_database()) and lower(table_schema) <> 'abstats'
order by is_view, table_schema <> 'main', table_schema, table_name
