-- Makes abstats_units: one row for each id exposed to the named experiments.
-- Parameters: those of exposure_rows.sql.
create or replace temp table abstats_units as
select distinct _key
from (
{% include "read/exposure_rows.sql" %}

)
