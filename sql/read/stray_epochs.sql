-- One row for each order of magnitude of the positive Unix times outside [low, high), the commonest
-- first. Each half skips every block of a table that has none.
-- Parameters: relation, column (SQL), low, high.
select count(*) as rows, min(_time) as example
from (
    select {{ column }}::double as _time from {{ relation }}
    where {{ column }} > 0 and {{ column }} < {{ low }}
    union all
    select {{ column }}::double from {{ relation }} where {{ column }} >= {{ high }}
)
group by floor(log10(_time))
order by rows desc, example
