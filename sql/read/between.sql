-- A condition on a table's rows: their time is in [start, stop).
-- Parameters: table, start, stop.
{{ table.time }} >= {{ start }} and {{ table.time }} < {{ stop }}
{% if table.prunable %}
    -- The same range on the raw column, a day wider for time zones, lets the scan skip blocks.
    and {{ table.prunable }} >= {{ table.raw_time(start - 86400000000) }}
    and {{ table.prunable }} < {{ table.raw_time(stop + 86400000000) }}
{% endif %}
