"""How far a source's failed check reaches: to the decision, or only to that source's metrics.

An unbalanced attribute reaches only its own segments.
"""

from collections.abc import Sequence

import polars as pl

from abstats.config.experiments import Experiment
from abstats.stats import DAY_KEY
from abstats.statuses import ATTRIBUTE_BALANCE, EXPOSURES_SUBJECT, MARKED, SOURCE_CHECKS


def mark(
    experiments: Sequence[Experiment], results: pl.DataFrame, checks: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The results with each day's marks made afresh, and the checks that the decision rests on.

    A covariate is from before exposure, so its source can only cost precision: it reaches nothing.
    """
    rows = [
        (e.name, name, measure.column.source, e.role(name) != "secondary")
        for e in experiments
        for name, metric in e.metrics.items()
        for measure in metric.measures
    ]
    rows += [
        (e.name, e.primary.name, name, True)
        for e in experiments
        for name in (EXPOSURES_SUBJECT, *e.entry_sources)
    ]
    types = dict.fromkeys(("experiment", "metric", "subject"), pl.String) | {"decides": pl.Boolean}
    uses, source = pl.DataFrame(rows, types, orient="row"), ["experiment", "subject"]
    failed = pl.col("check_name").is_in(list(SOURCE_CHECKS)) & (pl.col("status") == "fail")
    aside = checks.filter(failed).join(uses.filter("decides"), on=source, how="anti")
    marks = aside.join(uses, on=source).group_by(*DAY_KEY, "metric").agg(mark=pl.min("check_name"))

    # A stored row of a metric that has left the config keeps the mark that it had.
    in_use = uses.select("experiment", "metric", in_use=True).unique()
    results = results.join(marks, on=[*DAY_KEY, "metric"], how="left", maintain_order="left")
    results = results.join(in_use, on=["experiment", "metric"], how="left", maintain_order="left")
    uneven = checks.filter(check_name=ATTRIBUTE_BALANCE, status="warn")
    uneven = uneven.select(*DAY_KEY, dimension="subject", uneven="check_name")
    results = results.join(uneven, on=[*DAY_KEY, "dimension"], how="left", maintain_order="left")
    check = pl.when("in_use").then(pl.coalesce("mark", "uneven")).otherwise("failed_check")
    sound = pl.when(check.is_null()).then(pl.lit("ok")).otherwise(pl.lit(MARKED))
    status = pl.when(pl.col("status").is_in(["ok", MARKED])).then(sound).otherwise("status")
    return (
        results.with_columns(failed_check=check, status=status).drop("mark", "uneven", "in_use"),
        checks.join(aside, on=[*DAY_KEY, "check_name", "subject"], how="anti"),
    )
