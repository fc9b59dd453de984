-- Deletes the rows that match abstats_keys.
-- Parameters: table, keys (the columns to match).
delete from {{ table }} as old
using abstats_keys as gone
where true
{% for key in keys %}
    and old.{{ key | identifier }} is not distinct from gone.{{ key | identifier }}
{% endfor %}
