-- One row for each value of a dimension, up to a limit.
-- Parameters: index, limit, and those of exposure_rows.sql.
select distinct _dimension{{ index }} as value
from (
{% include "read/exposure_rows.sql" %}

)
where _dimension{{ index }} is not null
limit {{ limit }}
