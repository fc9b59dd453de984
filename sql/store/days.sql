-- A table's rows for the experiments and as-of days in abstats_keys.
-- Parameters: table.
select * from {{ table }} semi join abstats_keys using (experiment, as_of)
