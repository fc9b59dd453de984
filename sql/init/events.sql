-- One row for each event, commonest first: its name, its rows, and its keys in each bag.
-- Parameters: relation, column (the events' names, or none), bags, limit.
with shapes as materialized (
    select
        {{ (column | identifier) if column else "''" }}::varchar as name,
        {% for bag in bags %}
        {{ bag.keys }} as keys{{ loop.index0 }},
        {% endfor %}
        count(*) as size
    from {{ relation }}
    group by all
)
select
    name,
    sum(size)::bigint as total,
    {% for bag in bags %}
    list_sort(list_distinct(flatten(list(keys{{ loop.index0 }})))),
    {% endfor %}
from shapes
where name is not null
group by name
order by total desc, name
limit {{ limit }}
