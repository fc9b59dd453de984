-- One row for each experiment and unit that was exposed within its dates, with the instants of its
-- first such exposure and of its first of all.
-- Parameters: arms (experiment, spelling of a variant, the times between which that is an arm,
-- start, stop), calendar, and those of exposure_rows.sql.
select
    _experiment::varchar as _experiment,
    _key,
    {{ table.instant("_within", calendar) }} as _entry,
    {{ table.instant("_ever", calendar) }} as _earliest
from (
    -- As an enum, the name is quicker to group by.
    select experiment::enum({{ names | map("literal") | join(", ") }}) as _experiment, _key,
        min(_time) filter (_time >= start and _time < stop) as _within, min(_time) as _ever
    from (
{% include "read/exposure_rows.sql" %}

    ) as exposed
    join (values
        {% for arm in arms %}
        ({{ arm[:2] | map("literal") | join(", ") }}, {{ arm[2:] | join(", ") }}),
        {% endfor %}
    ) as arms(experiment, variant, opens, closes, start, stop)
        on exposed._experiment = experiment and _variant = variant
        and _time >= opens and _time < closes
    where _key is not null
    group by 1, 2
)
where _within is not null
