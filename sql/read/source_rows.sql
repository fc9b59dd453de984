-- One row for each row of a source in [start, stop). Included by the queries on sources.
-- Parameters: table, unit (SQL for the id), columns (SQL for each value), start, stop.
select
    {{ unit }} as _key,
    {{ table.time }} as _time
    {% for column in columns %}
    , {{ column }} as _value{{ loop.index0 }}
    {% endfor %}
from {{ table.relation }}
where {% include "read/between.sql" %}
