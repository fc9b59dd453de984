-- One row for each exposure with a variant and a believable time. Included by other queries.
-- Parameters: logged, table (the same, opened), types (of id, to select), stop (an instant).
{% from "init/key.sql" import key %}
select
    {{ table.text(logged.experiment) if logged.experiment else logged.relation.name | literal }}
        as _experiment,
    {{ table.text(logged.variant) }} as _variant,
    {{ table.time }} as _time,
    {% for kind in types | default([]) %}
    {{ key(table, logged.units[kind]) if kind in logged.units else "null::ubigint" }}
        as _key{{ loop.index0 }},
    {% endfor %}
from {{ table.relation }}
where _experiment <> '' and {{ "_variant" | is_named }}
    and {{ table.time }} >= 86400000000 and {{ table.time }} < {{ stop }}
