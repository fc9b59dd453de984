-- One row for each experiment that some of a union's tables log within its dates, with the first.
-- Parameters: table (the union), members (their positions), experiments (name, key, start, stop).
select experiments.name, min(_abstats_table)
from {{ table.relation }}
join (values
    {% for row in experiments %}
    ({{ row[:2] | map("literal") | join(", ") }}, {{ row[2:] | join(", ") }}),
    {% endfor %}
) as experiments(name, logged, start, stop)
    on _abstats_time >= experiments.start and _abstats_time < experiments.stop
    {{ "and _abstats_experiment = experiments.logged" if table.keys.experiment }}
where _abstats_table in ({{ members | join(", ") }})
group by 1
