-- One row for each experiment, variant and step of time in which units entered.
-- Parameters: step (microseconds).
select experiment, variant, entered // {{ step }} as time, count(*) as units
from abstats_units
group by all
