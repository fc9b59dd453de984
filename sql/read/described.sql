-- One row for each experiment and day in abstats_steps, on the exposures of units that had a row in
-- a table of attributes by then: their fingerprint or, with `counting`, how many units they are.
-- Unlike a count by day of entry, that cannot fall when exposures arrive late or dates move.
-- Parameters: counting, text_ids, rows (the query of exposure_rows.sql), exposures, table, unit (SQL
-- for its id), links (their query, if its ids are of the linked type), calendar, step
-- (microseconds), and the table abstats_steps (time_step, day).
select _experiment, day,
    {% if counting %}
    count(distinct _key)
    {% else %}
    sum(hash(hash({{ "_key" | hashed_twice if text_ids else "_key" }}, _time)) >> 32)::ubigint
    {% endif %}
from ({{ rows }})
join abstats_steps on _time // {{ step }} = time_step
join (
    select _key, min({{ "greatest(_first, _since)" if links else "_first" }}) as _described
    from (
        select {{ "_id as _linked" if links else "_id as _key" }},
            {{ table.instant("min(_time)", calendar) }} as _first
        from (select {{ unit }} as _id, {{ table.time or 0 }} as _time from {{ table.relation }})
        where _time is not null
        group by _id
    )
    {% if links %}
    join ({{ links }}) using (_linked)
    {% endif %}
    group by _key
) using (_key)
where _described <= {{ exposures.instant("_time", calendar) }}
group by all
