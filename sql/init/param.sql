{# For the config's setup: a macro for a key's value, as text, in a list of keys and values.
   Parameters: macro (its name), slots (SQL for each field of p that may hold the value). #}
create temp macro {{ macro }}(params, name) as [
  coalesce({{ slots | join("::text, ") }}::text)
  for p in params if p.key = name
][1]
