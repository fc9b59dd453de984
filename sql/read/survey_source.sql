-- One row for each slot of time (a day, or a part of one) in which a source has rows.
-- Parameters: slot (microseconds), and those of source_rows.sql.
select
    count(*) as rows,
    min(_time) as first,
    max(_time) as last
    {% for column in columns %}
    -- A sum ignores the order of rows, and unlike XOR it does not let duplicates cancel.
    , (sum(hash(_row, _value{{ loop.index0 }})) % 18446744073709551616)::ubigint
    {% endfor %}
from (select *, hash(_key, _time) as _row from (
{% include "read/source_rows.sql" %}

))
group by _time // {{ slot }}
