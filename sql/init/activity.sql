-- One row for each experiment in which some unit has a row in the table on or after its day of
-- entry, or else a row and a link before entry: all the rows of such ids, and their span of time.
-- Parameters: table, column (its ids), kind (the units' type of id), linked, before, stop.
{% from "init/key.sql" import key %}
select experiment, sum(size)::bigint, min(earliest), max(latest)
from (
    select distinct experiment, id, size, earliest, latest
    from abstats_units
    {% if linked %}
    join abstats_links using (kind, key)
    {% endif %}
    join (
        select
            {{ key(table, column) }} as id,
            count(*) as size,
            min({{ table.time or 0 }}) as earliest,
            max({{ table.time or stop }}) as latest
        from {{ table.relation }}
        where {{ table.time or 0 }} < {{ stop }}
        group by 1
    ) on id = {{ "linked" if linked else "key" }}
    where kind = {{ kind }}
        and {{ "earliest < entered" if before else "latest >= entered // 86400000000 * 86400000000" }}
        {{ "and made < entered" if before and linked }}
)
group by experiment
