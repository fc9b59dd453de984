-- One row: whether a column always has a value, and repeats some. Parameters: relation, column.
{% set name = column | identifier %}
select count({{ name }}) = count(*) and count(distinct hash({{ name | hashed_twice }})) < count(*)
from {{ relation }}
