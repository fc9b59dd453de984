-- One row if the relations have a row in common, and else none. Parameters: relations, columns.
{% for relation in relations %}
{{ "intersect" if not loop.first }}
select {% for column in columns %}{{ column | identifier }}::varchar, {% endfor %}

from {{ relation }}
where {{ columns[0] | identifier }}::varchar <> ''
{% endfor %}
limit 1
