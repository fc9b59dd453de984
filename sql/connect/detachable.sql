-- One row for each catalog that a connection has attached: its name. No parameters.
select database_name from duckdb_databases() where not internal and database_name <> 'no file'
