-- One row if this database has the abstats schema: the database's name. No parameters.
select database_name
from duckdb_tables()
where database_name = current_database() and schema_name = 'abstats' and table_name = 'meta'
