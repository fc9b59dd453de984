-- One row for each time step (a day, or a part of one) in which a source has rows.
-- Parameters: step (microseconds), places (for each fingerprint, the position of its value in
-- columns, and of the flag that masks it), text_ids, texts (for each of columns, whether it may be
-- text), flags (likewise, whether it is one), sums and counts (places, to be totalled), and those of
-- source_rows.sql.
-- A sum ignores the order of rows, and unlike XOR it does not let duplicates cancel. Sums of 32
-- bits cannot overflow, and masking with & or * is three times as fast as CASE or FILTER.
{% macro counted(at) %}{{ "_value%d" % at if flags[at] else "(_value%d is not null)" % at }}{% endmacro %}
select
    count(*) as rows,
    min(_time) as first,
    max(_time) as last
    {% for value, flag in places %}
    , (
        sum((_row >> 32)::bigint) + coalesce(sum(_hash{{ value }}
            {% if flag is not none %} & -{{ counted(flag) }}::bigint {% endif %}), 0)
    )::ubigint
    {% endfor %}
    {% for value, flag in sums %}
    , coalesce(sum(_finite{{ value }}
        {% if flag is not none %} * {{ counted(flag) }}::double {% endif %}), 0)
    {% endfor %}
    {% for value, _ in counts %}
    , coalesce(sum({{ counted(value) }}::integer), 0)::double
    {% endfor %}
from (
    select *
        {% for column in columns %}
        {% set value = "_value" ~ loop.index0 %}
        , (hash(hash(_row, {{ value | hashed_twice if texts[loop.index0] else value }})) >> 32)
            ::bigint & -{{ counted(loop.index0) }}::bigint as _hash{{ loop.index0 }}
        {% endfor %}
        {% for value in sums | map("first") | unique %}
        , case when isfinite(_value{{ value }}) then _value{{ value }} else 0 end as _finite{{ value }}
        {% endfor %}
    from (select *, hash({{ "_key" | hashed_twice if text_ids else "_key" }}, _time) as _row from (
{% include "read/source_rows.sql" %}

    ))
)
group by _time // {{ step }}
