"""Whole days of each table: the rows computed now, with the stored rows that still stand."""

from collections.abc import Mapping, Sequence

import polars as pl

from abstats.engine.layout import arms_of
from abstats.health.balance import BALANCE
from abstats.health.dominance import DOMINANT_UNIT
from abstats.health.linking import LINKED_SHARE
from abstats.incremental.parts import day_keys
from abstats.incremental.plan import Plan
from abstats.stats import DAY_KEY
from abstats.statuses import EXPOSURES_SUBJECT
from abstats.store import schema

METRIC_TABLES = ("results", "days_since_exposure", "cuped_bins", "funnel_steps")
CARRIED = (*METRIC_TABLES, "checks")


def standing_metrics(plan: Plan) -> set[tuple[int, str]]:
    """The days and metrics, among those touched, whose stored rows stay."""
    touched = set(plan.touched)
    rewritten = {(day, task.part) for task in plan.tasks for day in plan.written(task)}
    # A metric that was taken out of the config goes, unless its rows could not be made again.
    return {
        (day, part.metric)
        for part, day in plan.stored.parts
        if day in touched and part.metric is not None and (day, part) not in rewritten
        if part.metric in plan.experiment.metrics or plan.has_faults
    }


def merge(
    plans: Sequence[Plan], fresh: Mapping[str, pl.DataFrame], stored: Mapping[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    standing = day_keys(
        ((p.experiment.name, *key) for p in plans for key in standing_metrics(p)), "metric"
    )
    merged = {
        name: pl.concat([stored[name].join(standing, on=standing.columns, how="semi"), fresh[name]])
        for name in METRIC_TABLES
    }
    merged["results"] = pl.concat([merged["results"], _blank_rows(plans)])

    sources = day_keys(
        (
            (plan.experiment.name, day, source)
            for plan in plans
            for source in plan.experiment.sources
            for day in plan.touched
        ),
        "subject",
    )
    uncounted = [plan.experiment.name for plan in plans if not plan.can_count_units]
    old, name = stored["checks"], pl.col("check_name")
    on_sources = name.is_in(["source_freshness", "unit_match", LINKED_SHARE])
    on_sources &= pl.col("subject") != EXPOSURES_SUBJECT
    on_metrics = name.is_in([BALANCE, DOMINANT_UNIT])
    kept = [
        old.filter(on_metrics).join(
            standing.rename({"metric": "subject"}), on=sources.columns, how="semi"
        ),
        old.filter(on_sources).join(sources, on=sources.columns, how="semi"),
        old.filter(~on_metrics, ~on_sources, pl.col("experiment").is_in(uncounted)),
    ]
    checks = pl.concat([fresh["checks"], *kept])
    merged["checks"] = checks.unique([*DAY_KEY, "check_name", "subject"], keep="first")
    return merged


def _blank_rows(plans: Sequence[Plan]) -> pl.DataFrame:
    """What cannot be computed keeps its row, with a status and no numbers."""
    rows = []
    for plan in plans:
        experiment = plan.experiment
        surveyed = plan.inputs.survey.exposures.get(experiment.name)
        arms = arms_of(experiment, surveyed.variants if surveyed else ())
        rows += [
            {
                "experiment": experiment.name,
                "as_of": day,
                "metric": task.metric.name,
                "dimension": "all",
                "segment": "all",
                "variant": arm,
                "is_control": arm == experiment.control,
                "status": task.outcome,
            }
            for task in plan.tasks
            if task.metric is not None
            for day in plan.blanks(task)
            for arm in arms
        ]
    return schema.frame("results", rows)
