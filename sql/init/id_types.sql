-- One row for each experiment and type of id in abstats_units. Parameters: none.
select experiment, kind, sum(exposures)::bigint, count(*), count(*) filter (is_mixed)
from abstats_units
group by experiment, kind
order by experiment, kind
