-- One row for each experiment, metric and CUPED chart, with lists by bin.
-- Parameters: the table abstats_keys, of experiment and as_of.
select experiment, metric, chart, list(x order by bin) as x, list(raw order by bin) as raw,
    list(adjusted order by bin) as adjusted
from cuped_bins
semi join abstats_keys using (experiment, as_of)
group by experiment, metric, chart
