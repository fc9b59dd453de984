-- One row for each experiment, column, value of it and variant, with its units.
-- Parameters: tables (each with its id column), kind (that type of id), columns (which all have).
{% from "init/key.sql" import key %}
select experiment, place as column, hash({{ "value" | hashed_twice }}) as value, variant, count(*) as units
from (
    select experiment, variant, unnest(range({{ columns | length }})) as place, unnest(own) as value
    from abstats_units
    join (
        select key, [{% for column in columns %}min(c{{ loop.index0 }}), {% endfor %}] as own
        from (
        {% for table, unit in tables %}
            {{ "union all" if not loop.first }}
            select
                {{ key(table, unit) }} as key,
                {% for column in columns %}
                {{ table.text(column) }} as c{{ loop.index0 }},
                {% endfor %}
            from {{ table.relation }}
        {% endfor %}
        )
        group by key
    ) using (key)
    where kind = {{ kind }}
) held
where held.value <> ''
group by 1, 2, 3, 4
