-- One row for each experiment, check and subject. Parameters: schema.
select c.*, d.experiment_label, d.owner, d.state
from {{ schema }}checks as c
join {{ schema }}latest_decisions as d on c.experiment = d.experiment and c.as_of = d.as_of
