-- One row for each experiment, with the number of values that each trait takes in it.
-- Parameters: rows (the query of exposure_rows.sql or attributes.sql), positions (of its traits).
select _experiment
    {% for at in positions %}
    , count(distinct _trait{{ at }})
    {% endfor %}
from ({{ rows }})
group by _experiment
