{# For the config's setup: a view of every table with this prefix and a date, tomorrow's too.
   Parameters: view, prefix, schema, catalog (if attached), place (what precedes a table's name). #}
set variable {{ view }} = (
  select list({{ (place | literal) ~ " || " if place }}table_name) from information_schema.tables
  where {{ "table_catalog = " ~ (catalog | literal) ~ " and " if catalog }}table_schema = {{ schema | literal }} and table_name similar to '{{ prefix }}_[0-9]{8}'
);
create temp view {{ view }} as from query_table(getvariable('{{ view }}'), true)
