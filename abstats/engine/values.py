"""Each unit's outcome on each as-of day, and its covariates."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from abstats.arrays import Array, Floats, Ints
from abstats.config.calendar import NEVER
from abstats.config.metrics import Column, Measure, Metric
from abstats.engine import quantile_rows
from abstats.engine.accumulate import Spells
from abstats.engine.cohort import Cohort, Label
from abstats.engine.jobs import ragged
from abstats.engine.ordering import seek
from abstats.engine.periods import LAST_MONTH, LAST_WEEK, PRE, Period, during, same_time_of_week
from abstats.engine.ranks import Items
from abstats.engine.totals import MODES, SKIPPED, daily_totals, first_counted, running_totals

_ROUNDING = 1e-12  # of a total, as `sums` finds it


class Caps(NamedTuple):
    """By slot, the limits on non-zero totals. NaN where there is none."""

    floor: Floats
    cap: Floats


class Values:
    """The variables of a metric, for each unit of a cohort."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._shard = cohort, cohort.shard
        self._funnels: dict[Metric, Ints] = {}

    def outcomes(self, metric: Metric) -> Floats:
        """[variable, unit, slot]"""
        cohort, period = self._cohort, during(metric.window)
        if metric.type == "funnel":
            done = self.first_slots(metric)[-1][:, None] <= np.arange(len(cohort.days))
            return self._spoilt(metric, period, done.astype(np.float64))[None]
        out = np.empty((len(metric.measures), len(cohort), len(cohort.days)))
        for measure, target in zip(metric.measures, out, strict=True):
            self._running(measure, period, target)
        return np.asarray(_weighted(metric, out))

    def steps_reached(self, metric: Metric, spells: Spells) -> Ints:
        """[step, group, slot]: the counted units that had got so far through a funnel."""
        shape = len(metric.measures), spells.size, len(self._cohort.days) + 1
        starts = self.first_slots(metric)[:, spells.rows].clip(spells.start, spells.stop)
        cells = (np.arange(shape[0])[:, None] * shape[1] + spells.groups) * shape[2]
        came, left = (
            np.bincount((cells + slots).ravel(), minlength=math.prod(shape))
            for slots in (starts, spells.stop)
        )
        return (came - left).reshape(shape).cumsum(axis=2)[..., :-1]

    def by_days_since_entry(self, metric: Metric, days: int) -> Floats:
        """[variable, unit, day since entry]"""
        cohort = self._cohort
        out = np.empty((len(metric.measures), len(cohort), days))
        for measure, target in zip(metric.measures, out, strict=True):
            source = measure.column.source
            daily_totals(
                MODES[measure.aggregate],
                self._shard.values(measure.column),
                self._shard.events(source, "day"),
                cohort.trait("entered"),
                *cohort.rows(source, during(None)),
                target,
            )
        return np.asarray(_weighted(metric, out))

    def history(self, metric: Metric) -> list[Floats]:
        """The metric over the pre-period: classic CUPED's covariate."""
        experiment = self._cohort.job.experiment
        if not experiment.pre_period_days(metric):
            return []
        if experiment.keys.switchback:
            weeks = same_time_of_week(experiment.look_back_days)
            return list(np.mean([self._before(metric, week) for week in weeks], axis=0))
        whole = self._before(metric, PRE)
        if experiment.cuped != "multi" or all(np.isfinite(half).all() for half in whole):
            return whole
        # A long look-back must not let one old NaN spoil the metric, so that unit looks back less.
        return list(np.where(np.isfinite(whole).all(0), whole, self._before(metric, LAST_MONTH)))

    def further_covariates(self, metric: Metric) -> dict[Label, Floats]:
        """Those of `multi`, the most useful first. docs/calibration.md has what they add."""
        cohort = self._cohort
        if cohort.job.experiment.cuped != "multi":
            return {}
        columns = [measure.column for measure in metric.measures]
        summed = columns[-1:] if metric.type == "funnel" else columns
        decayed = _weighted(metric, list(map(cohort.decayed, summed)))
        main, other = labelled(metric, decayed, "decayed"), {}
        if metric.type != "ratio":
            root = np.copysign(np.sqrt(np.abs(decayed[0])), decayed[0])
            other = labelled(metric, [root], "decayed_root")
            if not metric.adds_up or metric.is_capped:
                main, other = other, main  # such an outcome levels off, as a root does
        is_count = not columns[0].value or columns[0].distinct  # then `decayed` is its rows
        if metric.weights or columns[0] not in summed or not is_count:
            other[Label(metric.name, "decayed_rows")] = cohort.decayed(columns[0], counting=True)
        named = enumerate(metric.covariates, 1)
        return {
            **{Label(metric.name, f"covariate{at}"): cohort.total(m, PRE) for at, m in named},
            **cohort.numbers,
            **main,
            # With `main`, these span its product with the unit's time in the experiment.
            **{
                Label(of, f"{part}_by_lateness"): x * cohort.lateness
                for (of, part), x in main.items()
            },
            Label("entry", "lateness"): cohort.lateness,
            **labelled(metric, self._before(metric, LAST_WEEK), "last_week"),
            **other,
            **cohort.indicators,
        }

    def _before(self, metric: Metric, period: Period) -> list[Floats]:
        if metric.type == "funnel":
            spoilt = sum(
                0 * self._cohort.total(m, period) for m in metric.measures if m.column.value
            )
            return [(self._funnel(metric, period)[-1] < NEVER).astype(np.float64) + spoilt]
        return list(_weighted(metric, [self._cohort.total(m, period) for m in metric.measures]))

    def counted_rows(self, metric: Metric, spells: Spells) -> Items:
        """A quantile's rows, to be ranked."""
        rows = quantile_rows.finite_rows(
            *self._rows_of(metric, spells), spells.start, spells.stop, spells.groups
        )
        return Items(*rows, (spells.size, len(self._cohort.days)))

    def row_values(self, metric: Metric) -> tuple[Ints, Floats]:
        """A quantile's rows by the last day, in order of time: each one's unit, and its value."""
        column = metric.measures[0].column
        units, rows = ragged(*self._cohort.rows(column.source, during(metric.window)))
        values = self._shard.values(column)[rows]
        return units[values != SKIPPED], values[values != SKIPPED]

    def rows_below(self, metric: Metric, spells: Spells, limits: Floats) -> Floats:
        """[2, spell, slot]: the rows at or below limits[group, slot], and all rows."""
        return quantile_rows.rows_below(*self._rows_of(metric, spells), spells.groups, limits)

    def _rows_of(self, metric: Metric, spells: Spells) -> tuple[Floats, Array, Ints, Ints, Ints]:
        column = metric.measures[0].column
        lower, upper = self._cohort.rows(column.source, during(metric.window))
        values, days = self._shard.values(column), self._shard.events(column.source, "day")
        return values, days, self._cohort.slots, lower[spells.rows], upper[spells.rows]

    def _running(self, measure: Measure, period: Period, out: Floats) -> None:
        source = measure.column.source
        if out.shape[1] == 1:
            out[:, 0] = self._cohort.total(measure, period)
            return
        running_totals(
            MODES[measure.aggregate],
            self._shard.values(measure.column),
            self._shard.events(source, "day"),
            self._cohort.slots,
            *self._cohort.rows(source, period),
            out,
        )

    def first_slots(self, metric: Metric) -> Ints:
        """[step, unit]: the first slot by which the unit had reached the funnel's step."""
        if metric not in self._funnels:
            cutoffs = self._cohort.clock.midnights(False)[self._cohort.days + 1]
            reached = self._funnel(metric, during(metric.window))
            self._funnels[metric] = np.searchsorted(cutoffs, reached, side="right")
        return self._funnels[metric]

    def _funnel(self, metric: Metric, period: Period) -> list[Ints]:
        """For each step, the instant at which each unit reached it, or NEVER.

        Taking each step's earliest possible row is never worse than taking a later one.
        """
        cohort, clock = self._cohort, self._cohort.clock
        reached, alive = np.zeros(len(cohort), np.int64), np.ones(len(cohort), np.bool_)
        used: dict[Column, Ints] = {}
        instants = []
        for step in (measure.column for measure in metric.measures):
            times = self._shard.events(step.source, "time")
            grain = self._shard.layout.grains[step.source]
            lower, upper = cohort.rows(step.source, period)
            if used:
                lower = seek(times, lower, upper, clock.cut(reached, grain))
            if step in used:  # one row cannot be the same step twice
                lower = np.maximum(lower, used[step] + 1)
            values = self._shard.values(step, counting=step.distinct)
            row = used[step] = first_counted(values, lower, upper)
            alive &= row < upper
            reached[alive] = np.maximum(
                reached[alive], clock.convert(times[row[alive]], grain.daily, False)
            )
            instants.append(np.where(alive, reached, NEVER))
        return instants

    def _spoilt(self, metric: Metric, period: Period, done: Floats) -> Floats:
        """`done`, with NaN from the day on which a step's value was not a finite number."""
        for measure in metric.measures:
            if measure.column.value is not None:
                step = np.empty_like(done)
                self._running(measure, period, step)
                done += 0 * step
        return done


def labelled(
    metric: Metric, variables: Sequence[Floats] | Floats, part: str = ""
) -> dict[Label, Floats]:
    """A metric's one variable, or a ratio's two, by name."""
    halves = ["numerator", "denominator"] if len(variables) == 2 else [""]
    named = zip(halves, variables, strict=False)
    return {Label(metric.name, f"{half}_{part}".strip("_")): values for half, values in named}


def _weighted(metric: Metric, measured: Sequence[Floats] | Floats) -> Sequence[Floats] | Floats:
    """The metric's variables, from an array for each of its measures."""
    if not metric.weights:
        return measured
    # A NaN in one half of a ratio stays out of the other.
    terms = (zip(weights, measured, strict=True) for weights in metric.weights)
    return [_net([weight * array for weight, array in own if weight]) for own in terms]


def _net(terms: Sequence[Floats]) -> Floats:
    """Terms that cancel but for rounding, as a full refund does, give 0. Caps rank the rest."""
    total = reduce(np.add, terms)
    if len(terms) > 1:
        total[np.abs(total) < _ROUNDING * np.abs(terms[0])] = 0
    return total


def winsorise(totals: Sequence[Floats] | Floats, caps: Caps) -> Floats:
    """Clip the non-zero totals[0][unit, slot]. A ratio's denominator is scaled to match."""
    total = totals[0]
    floor, cap = np.fmax(caps.floor, -np.inf), np.fmin(caps.cap, np.inf)
    clipped = np.where(total == 0, 0, np.clip(total, floor, cap))
    if len(totals) == 1:
        return clipped[None]
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = clipped / total
    return np.stack([clipped, totals[1] * np.where(scale > 0, scale, 1)])
