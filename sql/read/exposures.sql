-- One row for each exposure in some stretches of time, with its experiment and variant as codes of
-- the abstats_* enum types.
-- Parameters: times (see time_filter.sql), since (by code, the time from which an experiment's rows
-- are wanted), units (see unit_filter.sql), and those of exposure_rows.sql.
select
    _key as key,
    _time as time,
    enum_code(try_cast(_experiment as abstats_experiment))::usmallint as experiment,
    enum_code(try_cast(_variant as abstats_variant))::usmallint as variant,
    not _eligible as excluded
    {% for trait in traits %}
    , _trait{{ loop.index0 }}
    {% endfor %}
from (
{% include "read/exposure_rows.sql" %}

)
where _time is not null and {% include "read/time_filter.sql" %}

{% if since %}
and _time >= {{ since }}[experiment + 1]
{% endif %}
and {% include "read/unit_filter.sql" %}
