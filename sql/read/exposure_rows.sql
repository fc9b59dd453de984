-- One row for each exposure to the named experiments before stop, or with no time; given a start,
-- only from then on. Included by the queries on exposures.
-- Parameters: table, unit (SQL for the id), names, logged (by name, an experiment's key), filters
-- (each SQL condition, with the experiments that it makes eligible), traits, users (for each trait,
-- the experiments that have it), stop, and for a union spared (each experiment and variant that is
-- its arm, although a table ignores it) and ignored (what stands for such a table's other rows).
{% set keys = table.keys %}
{% set keyed = keys.experiment and names | select("in", logged) | list %}
{% set experiment = table.text(keys.experiment) if keys.experiment and not keyed else "_name" %}
select
    {{ experiment }} as _experiment,
    {{ unit }} as _key,
    {% if table.members %}
    case when _abstats_ignored is null
        {% for name, variant in spared %}
        or ({{ experiment }} = {{ name | literal }} and _abstats_ignored = {{ variant | literal }})
        {% endfor %}
        then _abstats_variant else {{ ignored | literal }}
    end as _variant,
    {% else %}
    {{ table.text(keys.variant) }} as _variant,
    {% endif %}
    -- 1970-01-01 and earlier are placeholders for a missing time.
    case when {{ table.time }} >= 86400000000 then {{ table.time }} end as _time,
    {% if filters %}
    case
        {% for condition, filtered in filters.items() %}
        when {{ experiment }} in ({{ filtered | map("literal") | join(", ") }})
            then coalesce({{ condition }}, false)
        {% endfor %}
        else true
    end
    {% else %}
    true
    {% endif %}
    as _eligible
    {% for trait in traits %}
    {% if trait.table is none and users[loop.index0] == names %}
    , {{ trait.sql }} as _trait{{ loop.index0 }}
    {% elif trait.table is none %}
    , case when {{ experiment }} in ({{ users[loop.index0] | map("literal") | join(", ") }})
        then {{ trait.sql }}
    end as _trait{{ loop.index0 }}
    {% endif %}
    {% endfor %}
from {{ table.relation }}
{% if not keys.experiment %}
cross join (select unnest([{{ names | map("literal") | join(", ") }}]) as _name)
{% elif keyed %}
-- Experiments may share a key, and then each has a copy of its rows.
join (values
    {% for name in names %}
    ({{ name | literal }}, {{ logged.get(name, name) | literal }}){{ "," if not loop.last }}
    {% endfor %}
) as _keys (_name, _logged) on _logged = {{ table.text(keys.experiment) }}
{% endif %}
where {{ experiment }} in ({{ names | map("literal") | join(", ") }})
{% if start is defined %}
    and {% include "read/between.sql" %}
{% else %}
    and coalesce({{ table.time }}, 0) < {{ stop }}
{% endif %}
