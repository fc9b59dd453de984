-- A condition on _time, for rows that are already between the first start and the last stop.
-- Parameters: times (each stretch's start and stop, in order).
true
{% for _, stop in times[:-1] %}
and (_time < {{ stop }} or _time >= {{ times[loop.index][0] }})
{% endfor %}
