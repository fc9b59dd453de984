-- One row for each check that warned or failed.
-- Parameters: the table abstats_keys, of experiment and as_of.
select experiment, as_of, check_name, subject, status, message
from checks
semi join abstats_keys using (experiment, as_of)
where status <> 'ok'
