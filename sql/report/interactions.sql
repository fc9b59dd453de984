-- One row for each experiment and each other that shares units with it, on whichever day is stored.
-- Parameters: the table abstats_keys, of experiment.
select i.*, coalesce(e.label, i.other_experiment) as label
from interactions as i
semi join abstats_keys as k on i.experiment = k.experiment
left join experiments as e on i.other_experiment = e.experiment
order by i.significant desc nulls last, i.overlap desc, i.other_experiment
