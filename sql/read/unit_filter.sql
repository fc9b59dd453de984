-- A condition on _key: the units that this reader takes.
-- Parameters: units.part of units.parts, and units.narrow (only those in abstats_units).
true
{% if units.parts > 1 %}
and hash(_key) % {{ units.parts }} = {{ units.part }}
{% endif %}
{% if units.narrow %}
and _key in (select _key from abstats_units)
{% endif %}
