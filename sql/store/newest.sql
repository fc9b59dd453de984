-- A table's rows on each experiment's newest computed day, up to $day.
-- Parameters: table, $day.
select *
from {{ table }}
semi join (
    select experiment, max(as_of) as as_of from decisions where as_of <= $day group by experiment
) using (experiment, as_of)
