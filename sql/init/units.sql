-- Makes abstats_units: one row for each experiment, type of id and id, as of its first exposure.
-- Parameters: tables (pairs of exposed.sql's logged and table), types, ignored (arms), stop.
create temp table abstats_units as
select
    experiment,
    kind,
    key,
    arg_min(variant, time) as variant,
    min(time) as entered,
    min(variant) <> max(variant) as is_mixed,
    count(*) as exposures
from (
    select
        _experiment as experiment,
        _variant as variant,
        _time as time,
        unnest(range({{ types | length }})) as kind,
        unnest([{% for kind in types %}_key{{ loop.index0 }}, {% endfor %}]) as key
    from (
    {% for logged, table in tables %}
    {{ "union all" if not loop.first }}
    {% include "init/exposed.sql" %}

    {% endfor %}
    )
    {% if ignored %}
    anti join (
        values {% for arm in ignored %}({{ arm.experiment | literal }}, {{ arm.variant | literal }}), {% endfor %}

    ) ignored(_experiment, _variant) using (_experiment, _variant)
    {% endif %}
)
where key is not null
group by experiment, kind, key
