-- One row: whether this database has the abstats schema. No parameters.
select count(*) > 0
from duckdb_tables()
where database_name = current_database() and schema_name = 'abstats' and table_name = 'meta'
