"""A shard's units as rows: the values that `answers.moments` adds up, for one as-of day."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from abstats.arrays import Array
from abstats.config.calendar import SECOND
from abstats.config.metrics import Metric
from abstats.engine.answers import Thresholds
from abstats.engine.cohort import Cohort, Label
from abstats.engine.jobs import Job
from abstats.engine.layout import OpenShard
from abstats.engine.values import Values, labelled
from abstats.moments import Variables


class UnitRows(NamedTuple):
    keys: pl.Series  # scrambled
    design: dict[str, pl.Series]  # each unit's variant, times and stratum
    traits: dict[str, pl.Series]  # the dimensions, and the cluster
    values: dict[Label, pl.Series]  # an outcome is null until the unit counts in its metric
    variables: dict[str, Variables[Label]]  # by metric


def unit_rows(shard: OpenShard, job: Job, thresholds: Mapping[str, Thresholds]) -> UnitRows:
    """The job has one day. `thresholds` are by capped metric."""
    cohort, experiment = Cohort(shard, job), job.experiment
    keys = pl.Series(shard.array("units", "key")[cohort.units])
    found = UnitRows(keys, _design(cohort), {}, {}, {})
    for name in filter(None, (*experiment.dimensions, experiment.keys.cluster)):
        names = pl.Series([None, *shard.layout.dimensions[name]], dtype=pl.String)
        found.traits[name] = names.gather(cohort.coded(name))
    values = Values(cohort)
    for metric in job.metrics:
        counts = np.zeros(len(cohort), np.bool_)
        counts[cohort.spells(metric, 0).rows] = True
        if metric.type == "quantile":
            outcome = {Label(metric.name): _lists(values, metric, len(cohort))}
            history, covariates, detail = {}, {}, {}
        else:
            caps = thresholds.get(metric.name, Thresholds())
            outcome, history, covariates, detail = _variables(values, metric, caps)
        for label, column in (outcome | detail).items():
            found.values[label] = pl.select(pl.when(pl.Series(counts)).then(column)).to_series()
        found.values.update(history | covariates)
        found.variables[metric.name] = Variables(list(outcome), list(history), list(covariates))
    return found


def _design(cohort: Cohort) -> dict[str, pl.Series]:
    experiment = cohort.job.experiment
    found = {
        "variant": pl.Series(cohort.job.arms).gather(cohort.arms),
        "entered_at": _moments(cohort.trait("time")),
    }
    if experiment.keys.switchback:
        period = cohort.clock.midnights(False)[0] + cohort.clusters * 60 * SECOND
        return found | {"ended_at": _moments(cohort.trait("until")), "period": _moments(period)}
    found["first_exposed_at"] = _moments(cohort.trait("earliest"))
    if experiment.is_adaptive or len(experiment.phases) > 1:
        found["stratum"] = pl.Series(cohort.strata + 1)
    return found


def _moments(instants: Array) -> pl.Series:
    return pl.Series(instants).cast(pl.Datetime("us", "UTC"))


def _variables(values: Values, metric: Metric, ranked: Thresholds) -> list[dict[Label, pl.Series]]:
    """The outcome, the history, the further covariates, and what the outcome was made from."""
    raw = values.outcomes(metric)
    outcome, history = ranked.capped(raw, values.history(metric))
    detail = labelled(metric, raw[..., 0], "uncapped") if metric.is_capped else {}
    if metric.type == "funnel":
        steps = enumerate(values.first_slots(metric)[:-1], 1)
        detail = {Label(metric.name, f"step{step}"): (slots == 0) * 1.0 for step, slots in steps}
    roles = (
        labelled(metric, outcome[..., 0]),
        labelled(metric, [half.ravel() for half in history], "before"),
        values.further_covariates(metric),
        detail,
    )
    return [{label: pl.Series(column) for label, column in role.items()} for role in roles]


def _lists(values: Values, metric: Metric, units: int) -> pl.Series:
    """A quantile is over rows, so each unit has the values of all of its own."""
    rows = pl.DataFrame(values.row_values(metric), ["unit", "value"], orient="col")
    some = rows.group_by("unit").agg("value")
    everyone = pl.DataFrame({"unit": np.arange(units)})
    return everyone.join(some, "unit", "left", maintain_order="left")["value"].fill_null([])
