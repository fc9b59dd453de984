-- One row for each experiment and variant, with its last instant.
-- Parameters: limit, and those of exposed.sql.
select _experiment, _variant, max(_time)
from (
{% include "init/exposed.sql" %}

)
group by _experiment, _variant
order by _experiment, _variant
limit {{ limit }}
