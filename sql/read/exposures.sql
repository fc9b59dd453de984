-- One row for each usable exposure, with its names as codes of the abstats_* enum types.
-- Parameters: units (see unit_filter.sql), and those of exposure_rows.sql.
select
    _key as key,
    _time as time,
    enum_code(try_cast(_experiment as abstats_experiment))::usmallint as experiment,
    enum_code(try_cast(_variant as abstats_variant))::usmallint as variant,
    not _eligible as excluded
    {% for dimension in table.keys.dimensions %}
    , coalesce(
        enum_code(try_cast(_dimension{{ loop.index0 }} as abstats_dimension{{ loop.index0 }})) + 1,
        0
    )::integer as dimension{{ loop.index0 }}
    {% endfor %}
from (
{% include "read/exposure_rows.sql" %}

)
where {% include "read/unit_filter.sql" %}
