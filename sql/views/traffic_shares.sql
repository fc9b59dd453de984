-- One row for each arm of each running experiment. Parameters: schema.
-- Thompson sampling sends an arm its chance to be best. An arm too small to have one gets an even
-- share, and the floor, at most an even share, is set aside for every arm first. The numbers of an
-- invalid experiment steer nobody.
with arms as (
    select r.experiment, r.as_of, r.metric, r.variant, r.experiment_label, r.chance_to_be_best,
        e.traffic_floor, case when r.decision <> 'invalid' then r.chance_to_be_best end as chance,
        count(*) over (partition by r.experiment) as arms,
        count(chance) over (partition by r.experiment) as rated,
        sum(chance) over (partition by r.experiment) as total
    from {{ schema }}latest_results as r
    join {{ schema }}experiments as e on r.experiment = e.experiment
    where r.dimension = 'all' and r.role = 'primary' and r.state = 'running' and e.kind is null
)
select experiment, as_of, metric, variant, experiment_label, chance_to_be_best,
    least(traffic_floor, 1 / arms) + (1 - least(traffic_floor * arms, 1))
        * coalesce(chance / nullif(total, 0) * rated / arms, 1 / arms) as share
from arms
