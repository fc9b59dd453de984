-- One row for each experiment that a table of exposures logs, the largest first.
-- Parameters: table, limit.
select {{ table.text(table.keys.experiment) }} as _name
from {{ table.relation }}
where _name <> ''
group by _name
order by count(*) desc, _name
limit {{ limit }}
