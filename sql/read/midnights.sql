-- One row: the share of a table's times that fall on a midnight.
-- Parameters: table, wall (wall-clock microseconds), limit (rows to look at; none for all).
select avg((_wall % 86400000000 = 0)::int)
from (select {{ wall }} as _wall from {{ table.relation }} {{ "limit %d" % limit if limit else "" }})
