-- One row for each experiment: its newest decision up to $day, the one before that, and a stamp
-- that changes whenever anything that its page shows could have. Parameters: $day.
with decided as (
    select *, lag(decision) over days as last_decision, lag(variant) over days as last_variant,
        lag(as_of) over days as last_as_of
    from decisions
    where as_of <= $day
    window days as (partition by experiment order by as_of)
    qualify lead(as_of) over days is null
),
-- The planner's records stand in for `results`, which is too large to hash every night.
traces as (
    select experiment, hash(c) as trace from computed as c where as_of <= $day
    union all
    select experiment, hash(run_id, part, from_day) from runs where status = 'computed'
    union all
    select i.experiment, hash(i, e.label)
    from interactions as i
    left join experiments as e on i.other_experiment = e.experiment
)
select d.*, coalesce(e.label, d.experiment) as label, e.owner, e.start_date, e.end_date,
    coalesce(e.alpha, 0.05) as alpha, e.definition, t.stamp, x.interacts_with,
    case
        when e.end_date is null or $day <= e.end_date then 'running'
        -- Only the latest state is stored, so on a past day settling and final look alike.
        when $day < e.state_as_of then 'ended'
        else e.state
    end as state
from decided as d
left join experiments as e on d.experiment = e.experiment
left join (select experiment, sum(trace) as stamp from traces group by experiment) as t
    on d.experiment = t.experiment
left join (
    select i.experiment, i.as_of,
        list(coalesce(o.label, i.other_experiment) order by i.other_experiment) as interacts_with
    from interactions as i
    left join experiments as o on i.other_experiment = o.experiment
    where i.significant
    group by i.experiment, i.as_of
) as x on d.experiment = x.experiment and d.as_of = x.as_of
order by d.experiment
