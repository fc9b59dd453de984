-- One row, with a summary of each column over a sample of the relation's rows.
-- Parameters: relation, columns (SQL for each one as text), varied (names of columns to sample by),
-- step (one row in so many), limit, most (values to list).
select
    {% for column in columns %}
    {% set c = "c" ~ loop.index0 %}
    {
        'filled': count(nullif({{ c }}, '')) / greatest(count(*), 1),
        'distinct': count(distinct {{ c }}),
        'high': max(try_cast({{ c }} as double)),
        'numeric': count({{ c }}) = count(try_cast({{ c }} as double)),
        'dated': coalesce(bool_and(try_cast({{ c }} as timestamp) is not null)
            filter ({{ c }} <> ''), false),
        'values': coalesce(approx_top_k({{ c }}, {{ most }}), [])
    },
    {% endfor %}
from (
    select
        {% for column in columns %}
        {{ column }} as c{{ loop.index0 }},
        {% endfor %}
    from {{ relation }}
    {% if varied and step > 1 %}
    where hash({{ varied | map("identifier") | join(", ") }}) % {{ step }} = 0
    {% endif %}
    limit {{ limit }}
)
