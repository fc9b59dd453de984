-- One row for each row of a source from start on, shaped like an exposure to a lone control.
-- Parameters: table, unit (its id column), alias (the exposures' name for that id), start,
-- kept (the further columns to keep), condition (on the rows).
select
    {{ unit }} as {{ alias }},
    {% for column in kept %}
    {{ column }},
    {% endfor %}
    'control' as _abstats_variant,
    make_timestamp({{ table.time }}) as _abstats_time
from {{ table.relation }}
where {{ table.time }} >= {{ start }} and {{ condition }}
