"""A shard's answer in each pass. Each adds to the same answer from other shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from abstats.arrays import Floats, Ints
from abstats.cluster_totals import ClusterTotals
from abstats.config.metrics import Metric
from abstats.engine import clusters, novelty, worth
from abstats.engine.accumulate import Spells, UnitValues, accumulate
from abstats.engine.cohort import Cohort
from abstats.engine.jobs import Job
from abstats.engine.layout import OpenShard
from abstats.engine.overlap import overlap
from abstats.engine.questions import Sums
from abstats.engine.ranks import Histogram, Items, Wanted
from abstats.engine.values import Caps, Values, winsorise
from abstats.moments import Extremes, Moments


class JobMetric(NamedTuple):
    job: int  # its position among the jobs
    metric: str


class Ranking(NamedTuple):
    """Values that are ranked together: a quantile's rows in a view, or a capped metric's totals."""

    of: JobMetric
    view: int = 0
    history: bool = False  # the pre-period has a cap of its own, which moves as units enter


@dataclass
class Thresholds:
    """What ranking found for one metric."""

    caps: Caps | None = None
    history_caps: Caps | None = None
    quantiles: dict[int, Floats] = field(default_factory=dict)  # by view: [group, slot]

    def capped(
        self, outcome: Floats, history: list[Floats]
    ) -> tuple[Floats, Floats | list[Floats]]:
        """A history that has caps gains a slot axis, like the outcome."""
        outcome = winsorise(outcome, self.caps) if self.caps else outcome
        if self.history_caps:
            return outcome, winsorise([half[:, None] for half in history], self.history_caps)
        return outcome, history


class UnitSample(NamedTuple):
    """Some units' variables, without their ids, for drawing what CUPED did."""

    draws: Floats
    arms: Ints
    start: Ints
    stop: Ints
    moving: Floats  # [unit, variable, slot]
    fixed: Floats  # [unit, variable]

    def on(self, slot: int, rate: float) -> tuple[Ints, Floats]:
        """The arms and values[unit, variable] of that share of the day's units."""
        live = (self.start <= slot) & (slot < self.stop) & (self.draws < rate)
        return self.arms[live], np.hstack([self.moving[live, :, slot], self.fixed[live]])


@dataclass
class MetricMoments:
    views: list[Moments]  # each [group, slot]
    novelty: Moments | None = None  # [class and group, day since entry]
    overlap: Moments | None = None  # [any experiment's arm, this one's group]
    samples: list[UnitSample] = field(default_factory=list)
    extremes: Extremes | None = None
    steps: Ints | None = None  # [a funnel's step, group, slot]
    # In a clustered test, the totals behind each view, and behind "novelty" and "overlap".
    clusters: dict[int | str, ClusterTotals] = field(default_factory=dict)
    sizes: list[Moments] = field(default_factory=list)  # by view: see `worth`

    def __add__(self, other: "MetricMoments") -> "MetricMoments":
        return MetricMoments(
            [own + more for own, more in zip(self.views, other.views, strict=True)],
            self.novelty + other.novelty if self.novelty and other.novelty else None,
            self.overlap + other.overlap if self.overlap and other.overlap else None,
            self.samples + other.samples,
            self.extremes + other.extremes if self.extremes and other.extremes else None,
            None if self.steps is None or other.steps is None else self.steps + other.steps,
            {key: own + other.clusters[key] for key, own in self.clusters.items()},
            [own + more for own, more in zip(self.sizes, other.sizes, strict=True)],
        )


def histograms(shard: OpenShard, jobs: Sequence[Job]) -> Sums[Ranking, Histogram]:
    return Sums({ranking: Histogram.of(items) for ranking, items in _rankable(shard, jobs)})


def candidates(
    shard: OpenShard, jobs: Sequence[Job], wanted: Mapping[Ranking, Wanted]
) -> Sums[Ranking, list[pl.DataFrame]]:
    return Sums({ranking: wanted[ranking].pick(items) for ranking, items in _rankable(shard, jobs)})


def moments(
    shard: OpenShard, jobs: Sequence[Job], thresholds: Mapping[JobMetric, Thresholds]
) -> Sums[JobMetric, MetricMoments]:
    found: Sums[JobMetric, MetricMoments] = Sums()
    for index, job in enumerate(jobs):
        cohort = Cohort(shard, job)
        values = Values(cohort)
        for metric in job.metrics:
            key = JobMetric(index, metric.name)
            answer = _quantile if metric.type == "quantile" else _totals
            found[key] = answer(cohort, values, metric, thresholds[key])
    return found


def _rankable(shard: OpenShard, jobs: Sequence[Job]) -> Iterator[tuple[Ranking, Items]]:
    for index, job in enumerate(jobs):
        metrics = [m for m in job.metrics if m.is_capped or m.type == "quantile"]
        if not metrics:
            continue
        cohort, slots = Cohort(shard, job), len(job.days)
        values = Values(cohort)
        for metric in metrics:
            key = JobMetric(index, metric.name)
            if metric.is_capped:
                spells = cohort.spells(metric, 0)
                yield Ranking(key), _nonzero(spells, values.outcomes(metric)[0], slots)
                for history in values.history(metric)[:1]:
                    yield Ranking(key, history=True), _nonzero(spells, history[:, None], slots)
                continue
            for view in range(len(job.views)):
                yield Ranking(key, view), values.counted_rows(metric, cohort.spells(metric, view))


def _nonzero(spells: Spells, totals: Floats, slots: int) -> Items:
    """The non-zero totals[unit, slot], pooled over arms, one item for each stretch of one value."""
    totals = totals[spells.rows]
    changed = np.ones(totals.shape, np.bool_)
    changed[:, 1:] = totals[:, 1:] != totals[:, :-1]
    owners, begins = np.nonzero(changed)
    following = np.roll(begins, -1)
    start = np.maximum(begins, spells.start[owners])
    stop = np.minimum(np.where(following == 0, slots, following), spells.stop[owners])
    values = totals[changed]
    kept = np.flatnonzero((start < stop) & (values != 0) & np.isfinite(values))
    start, stop = start[kept].astype(np.int32), stop[kept].astype(np.int32)
    return Items(np.zeros_like(start), start, stop, values[kept], (1, slots))


def _totals(cohort: Cohort, values: Values, metric: Metric, ranked: Thresholds) -> MetricMoments:
    job = cohort.job
    history = values.history(metric)
    outcome, before = ranked.capped(values.outcomes(metric), history)
    own = UnitValues.of(outcome, before, list(values.further_covariates(metric).values()))
    found = MetricMoments([])
    if not metric.is_binary:
        found.extremes = Extremes.empty(len(outcome), len(job.days))
    for view in range(len(job.views)):
        spells = cohort.spells(metric, view)
        found.views.append(accumulate(spells, own, None if view else found.extremes))
        if job.experiment.is_clustered:
            found.clusters[view] = clusters.totals(cohort.clusters, spells, own)
    if worth.is_scaled(job.experiment, metric):
        found.sizes = worth.sizes(cohort, metric, outcome, ranked.caps)
    if metric.type == "funnel":
        found.steps = values.steps_reached(metric, cohort.spells(metric, 0))
    if metric.name in job.novelty:
        daily = novelty.daily_values(cohort, values, metric, history)
        found.novelty = novelty.by_class(cohort, daily)
        if job.experiment.is_clustered:
            found.clusters["novelty"] = clusters.by_days_since_entry(cohort, daily)
    if metric.name == job.experiment.primary.name:
        spells = cohort.spells(metric, 0)
        if job.sample_rates is not None and history:
            found.samples = [_sample(cohort, spells, own, job.sample_rates)]
        if job.overlap:
            _add_overlap(found, cohort, spells, outcome[:, spells.rows, -1])
    return found


def _quantile(cohort: Cohort, values: Values, metric: Metric, ranked: Thresholds) -> MetricMoments:
    found = MetricMoments([])
    for view in range(len(cohort.job.views)):
        spells = cohort.spells(metric, view)
        below = values.rows_below(metric, spells, ranked.quantiles[view])
        own = spells._replace(rows=np.arange(len(spells.rows)))
        found.views.append(accumulate(own, UnitValues.of(below)))
        if cohort.job.experiment.is_clustered:
            by_spell = cohort.clusters[spells.rows]
            found.clusters[view] = clusters.totals(by_spell, own, UnitValues.of(below))
        if view == 0 and cohort.job.overlap and metric.name == cohort.job.experiment.primary.name:
            _add_overlap(found, cohort, spells, below[:, :, -1])
    return found


def _add_overlap(found: MetricMoments, cohort: Cohort, spells: Spells, last: Floats) -> None:
    found.overlap = overlap(cohort, spells, last)
    if cohort.job.experiment.is_clustered:
        found.clusters["overlap"] = clusters.by_overlap(cohort, spells, last)


def _sample(cohort: Cohort, spells: Spells, values: UnitValues, rates: Floats) -> UnitSample:
    moving, fixed, _ = values
    draws = cohort.draw(0)[spells.rows]
    taken = np.flatnonzero(draws < np.maximum.accumulate(rates[::-1])[::-1][spells.start])
    rows = spells.rows[taken]
    arms, start, stop = cohort.arms[rows], spells.start[taken], spells.stop[taken]
    table = np.array([column[rows] for column in fixed]).reshape(len(fixed), len(rows)).T
    return UnitSample(draws[taken], arms, start, stop, moving[:, rows].swapaxes(0, 1), table)
