"""What an effect adds up to over all of an experiment's units, and in the whole business."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from abstats.incremental.parts import Part
from abstats.incremental.plan import Plan
from abstats.stats import DAY_KEY


def with_totals(results: pl.DataFrame, plans: Sequence[Plan]) -> pl.DataFrame:
    """Fresh rows, with `total_effect` and `overall_lift` for the sums and counts."""
    found = [
        (plan.experiment.name, name, days, plan.inputs.whole_total(metric, np.array(days)).tolist())
        for plan in plans
        for name, metric in plan.experiment.metrics.items()
        if metric.adds_up and (days := plan.days(Part.of(name)))
    ]
    types = {"as_of": pl.List(pl.Int32), "whole": pl.List(pl.Float64)}
    columns = pl.Schema({"experiment": pl.String, "metric": pl.String} | types)
    wholes = pl.DataFrame(found, columns, orient="row").explode("as_of", "whole")
    key = [*DAY_KEY, "metric"]
    rows = results.join(wholes.cast({"as_of": pl.Date}), on=key, how="left", maintain_order="left")
    # The units of every arm, so that the total does not depend on the split.
    units, whole = pl.sum("units").over(*key, "dimension", "segment"), pl.col("whole")
    scaled = pl.col("total_effect")  # known already in a ramp or a switchback
    total = pl.when(whole.is_not_null()).then(scaled.fill_null(pl.col("effect") * units))
    share = pl.when(whole.is_finite() & (whole != 0)).then(total / whole.abs())
    return rows.with_columns(total_effect=total, overall_lift=share).drop("whole")
