-- One row for each experiment ('' for a source) and day in abstats_days: how many of its rows have
-- no id, and the size of a sample of the rest, with and without duplicates. A row's hash decides
-- whether it is sampled, so its copies are sampled with it.
-- Parameters: rows (the query of exposure_rows.sql or source_rows.sql), experiment (SQL), identity
-- (SQL for what makes rows duplicates), start, step (microseconds), mask (the least of the days'),
-- and the table abstats_days (experiment, time_step, place, mask).
select place, count(*) - count(_row) as no_id, count(_row) as sampled,
    count(distinct _row) as sampled_distinct
from (
    select {{ experiment }} as _experiment, _time // {{ step }} as _step,
        case when _key is not null then (hash(hash({{ identity }})) >> 1)::bigint end as _row
    from ({{ rows }})
    where _time >= {{ start }} and coalesce(_row, 0) & {{ mask }} = 0
)
join abstats_days on _experiment = experiment and _step = time_step
where coalesce(_row, 0) & mask = 0
group by place
