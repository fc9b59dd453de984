-- One row for each row of a source that some metric may count.
-- Parameters: units (see unit_filter.sql), and those of source_rows.sql.
select _key as key, _time as time, * exclude (_key, _time)
from (
{% include "read/source_rows.sql" %}

)
where {% include "read/unit_filter.sql" %}
