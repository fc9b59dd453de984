-- Makes abstats_spans: one row for each linked id, unit and stretch of time over which the unit
-- takes that id's rows, with a bit for each experiment in which it does. In one experiment an id's
-- spans never overlap: a unit loses it once a unit that was exposed earlier is linked to it.
-- Parameters: entries, links (their queries), names (the experiments, in order of their bits),
-- never (an instant after all others), units (see unit_filter.sql).
create or replace temp table abstats_spans as
with _abstats_links as materialized (
    select *, count(*) over (partition by _linked) > 1 as _shared from ({{ links }})
), _abstats_takers as not materialized (
    from ({{ entries }}) join _abstats_links using (_key)
)
select
    _linked,
    _key,
    -- Only a link from before exposure brings the id's past, since treatment can cause a login.
    case when _known <= _earliest then -{{ never }} else greatest(_since, _earliest) end as _from,
    _until
    {% for eight in names | batch(8) %}
    , bit_or(case _experiment
        {% for name in eight %}
        when {{ name | literal }} then {{ 2 ** loop.index0 }}
        {% endfor %}
        else 0
    end)::utinyint as takers{{ loop.index0 }}
    {% endfor %}
from (
    from _abstats_takers select *, {{ never }} as _until where not _shared
    union all
    from _abstats_takers select *, coalesce(min(_since) over (
        partition by _experiment, _linked order by _entry, _since, _key
        rows between unbounded preceding and 1 preceding
    ), {{ never }}) where _shared
)
where greatest(_since, _entry) < _until and {% include "read/unit_filter.sql" %}

group by all
