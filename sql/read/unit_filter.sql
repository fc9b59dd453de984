-- A condition on _key: the units that are read.
-- Parameters: units.one_in (for a sample), and units.narrow (only those in abstats_units).
true
{% if units.one_in > 1 %}
and hash(_key) % {{ units.one_in }} = 0
{% endif %}
{% if units.narrow %}
and _key in (select _key from abstats_units)
{% endif %}
