-- One row for each treatment arm and metric on each valid experiment's newest day: the lifts
-- that priors are learnt from. Parameters: columns.
select {{ columns | join(", ") }}
from results
semi join (from latest_decisions where decision <> 'invalid') using (experiment, as_of)
where dimension = 'all' and status = 'ok' and lift_se > 0
