-- One row for each experiment, metric and variant but control, with lists by as-of day.
-- Parameters: the table abstats_keys, of experiment and the last as_of.
select r.experiment, r.metric, r.variant, r.is_control, bool_or(r.cuped <> 'off') as adjusted,
    list(r.as_of::varchar order by r.as_of) as as_of,
    {% for column in ["lift", "sequential_lift_lower", "sequential_lift_upper"] %}
    list(round(r.{{ column }}, 7) order by r.as_of) as {{ column }},
    {% endfor %}
    list(round(r.chance_to_beat_control, 4) order by r.as_of) as chance_to_beat_control,
    list(r.p_value order by r.as_of) as p_value,
    list(r.raw_p_value order by r.as_of) as raw_p_value
from results as r
join abstats_keys as k on r.experiment = k.experiment and r.as_of <= k.as_of
where r.dimension = 'all' and not r.is_control
group by r.experiment, r.metric, r.variant, r.is_control
order by r.variant
