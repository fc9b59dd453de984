-- One row for each experiment, check and subject. No parameters.
select c.*, d.experiment_label, d.owner, d.state
from checks as c
join latest_decisions as d on c.experiment = d.experiment and c.as_of = d.as_of
