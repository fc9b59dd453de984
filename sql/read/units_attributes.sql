-- The rows of attributes.sql for the units that are read.
-- Parameters: query (that of attributes.sql), units (see unit_filter.sql).
select _key as key, _experiment as experiment, * exclude (_key, _experiment, _entry)
from ({{ query }})
where {% include "read/unit_filter.sql" %}
