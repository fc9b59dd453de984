-- Puts a COMMENT on each table, view and column.
-- Parameters: relations.
{% for relation in relations %}
comment on {{ relation.kind }} {{ relation.name }} is {{ relation.about | literal }};
{% for field in relation.fields %}
comment on column {{ relation.name }}.{{ field.name | identifier }} is {{ field.meaning | literal }};
{% endfor %}
{% endfor %}
