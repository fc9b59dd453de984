-- Makes abstats_links: one row for each link, from each end whose type of id is in abstats_units.
-- Parameters: table, columns (its two id columns), own (those ends' columns, by type).
{% from "init/key.sql" import key %}
create or replace temp table abstats_links as
{% for kind, column in own.items() %}
{{ "union all" if not loop.first }}
select
    {{ kind }} as kind,
    {{ key(table, column) }} as key,
    {{ key(table, columns | reject("eq", column) | first) }} as linked,
    min({{ table.time }}) as made
from {{ table.relation }}
group by 1, 2, 3
{% endfor %}
