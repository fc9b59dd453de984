-- Leaves each experiment one type of id in abstats_units. Parameters: kept (types, by experiment).
delete from abstats_units
using (
    values {% for name, kind in kept.items() %}({{ name | literal }}, {{ kind }}), {% endfor %}

) kept(name, own)
where experiment = name and kind <> own
