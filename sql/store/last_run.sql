-- One row: the latest day that a whole nightly run has covered. No parameters.
select max(to_day)
from runs
where command = 'run' and experiment is null and part is null and status in ('completed', 'partial')
