-- One row for each experiment, metric and variant but control, with lists by days since exposure.
-- Parameters: the table abstats_keys, of experiment and as_of.
select experiment, metric, variant, is_control, list(day order by day) as day,
    list(lift order by day) as lift, list(lift_lower order by day) as lift_lower,
    list(lift_upper order by day) as lift_upper
from days_since_exposure
semi join abstats_keys using (experiment, as_of)
where not is_control and status = 'ok'
group by experiment, metric, variant, is_control
order by variant
