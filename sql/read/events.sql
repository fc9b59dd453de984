-- One row for each row of a source in some stretches of time.
-- Parameters: times (see time_filter.sql), units (see unit_filter.sql), linked (whether the first
-- column is an id of the linked type, which its own id outranks), and those of source_rows.sql.
select
    _key as key,
    _time as time,
    {% if linked %}
    case when _key is null then _value0 end as linked,
    {% endif %}
    * exclude (_key, _time{{ ", _value0" if linked else "" }})
from (
{% include "read/source_rows.sql" %}

)
where {% include "read/time_filter.sql" %}

{% if linked and not units.is_whole %}
and case when _key is null then _value0 in (select _linked from abstats_spans)
    else {% include "read/unit_filter.sql" %}
end
{% else %}
and {% include "read/unit_filter.sql" %}
{% endif %}
