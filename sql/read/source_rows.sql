-- One row for each row of a source in [start, stop). Included by the queries on sources.
-- Parameters: table, unit (SQL for the id), columns (SQL for each value), start, stop.
select
    {{ unit }} as _key,
    {{ table.time }} as _time
    {% for column in columns %}
    , {{ column }} as _value{{ loop.index0 }}
    {% endfor %}
from {{ table.relation }}
where {{ table.time }} >= {{ start }} and {{ table.time }} < {{ stop }}
{% if table.prunable %}
    -- The same range on the raw column, a day wider for time zones, lets the scan skip blocks.
    and {{ table.prunable }} >= {{ table.raw_time(start - 86400000000) }}
    and {{ table.prunable }} < {{ table.raw_time(stop + 86400000000) }}
{% endif %}
