-- One row for each different set of columns among Parquet files. Parameters: files (a pattern).
select distinct list(name order by name) filter (column_id > 0)
from parquet_schema({{ files | literal }})
group by file_name
