"""The passes over all shards that jobs need: two for caps and quantiles, and one for moments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.cluster_totals import ClusterTotals
from abstats.config.metrics import Metric
from abstats.engine import answers
from abstats.engine.answers import JobMetric, Ranking, Thresholds, UnitSample
from abstats.engine.jobs import Job, most_cells, rounds, segments_of
from abstats.engine.novelty import pool_classes
from abstats.engine.ranks import Histogram, Wanted, ranked
from abstats.engine.shards import Shards
from abstats.engine.values import Caps
from abstats.engine.worth import worth
from abstats.moments import OUTCOME_ONLY, Extremes, Moments
from abstats.stats import quantiles
from abstats.stats.clusters import by_cluster
from abstats.stats.quantiles import Spread
from abstats.stats.strata import weighted_counts, within_strata


@dataclass
class Measured:
    """One metric of one job."""

    job: Job
    metric: Metric
    views: list[Moments] = field(default_factory=list)  # each [segment, slot, arm]
    caps: Caps | None = None
    novelty: Moments | None = None  # [slot, day since entry, arm]
    sample: UnitSample | None = None
    overlap: Moments | None = None  # [any experiment's arm, this one's arm]
    extremes: Extremes | None = None
    steps: Ints | None = None  # [a funnel's step, arm, slot]
    worth: list[Floats] = field(default_factory=list)  # by view, where it is not just the units


def measure(shards: Shards, jobs: Sequence[Job]) -> list[Measured]:
    """Strata are merged after each round of passes, so that few of them are held at once."""
    measured = [
        _unmeasured(job, metric)
        for job in jobs
        for metric in job.metrics
        if not job.experiment.supports(metric)
    ]
    for some in rounds(jobs, most_cells(shards.memory)):
        measured += _measure(shards, some)
    return measured


def _measure(shards: Shards, jobs: Sequence[Job]) -> Iterator[Measured]:
    metrics = {JobMetric(index, m.name): m for index, job in enumerate(jobs) for m in job.metrics}
    thresholds, spreads = rank(shards, jobs, metrics)
    for key, found in shards.ask(answers.moments, jobs, thresholds).items():
        job, metric = jobs[key.job], metrics[key]
        groups, by_size = (job.strata, len(job.arms)), job.experiment.is_adaptive
        one = Measured(job, metric, caps=thresholds[key].caps, extremes=found.extremes)
        for view, moments in enumerate(found.views):
            if job.experiment.is_clustered:
                ranks = thresholds[key].quantiles.get(view), spreads.get(Ranking(key, view))
                one.views.append(_clustered(one, moments, found.clusters[view], *ranks))
                continue
            if metric.quantile is not None:
                estimates, spread = thresholds[key].quantiles[view], spreads[Ranking(key, view)]
                moments = quantiles.as_means(moments, estimates, spread, metric.quantile)
            moments = moments.reshape(-1, *groups, len(job.days)).swapaxes(2, 3).swapaxes(1, 2)
            usable = None if metric.quantile is None else quantiles.full_strata(moments)
            one.views.append(within_strata(moments, by_size, usable))
        one.worth = [worth(job, sizes) for sizes in found.sizes]
        if found.steps is not None:
            units = found.views[0].units.T.reshape(-1, *groups)
            reached = found.steps.swapaxes(1, 2).reshape(-1, *units.shape)
            one.steps = weighted_counts(reached, units, by_size).swapaxes(1, 2)
        if found.novelty:
            one.novelty = within_strata(pool_classes(found.novelty, job), by_size)
        if found.overlap:
            one.overlap = within_strata(found.overlap.reshape(-1, *groups), by_size)
        if one.novelty and found.clusters:
            one.novelty = by_cluster(one.novelty, found.clusters["novelty"], metric.is_binary)
        if one.overlap and found.clusters:
            totals = found.clusters["overlap"]
            one.overlap = by_cluster(one.overlap[:, None], totals, metric.is_binary)[:, 0]
        if found.samples:
            one.sample = UnitSample(*map(np.concatenate, zip(*found.samples, strict=True)))
        yield one


def _clustered(
    one: Measured,
    moments: Moments,
    totals: ClusterTotals,
    estimates: Floats | None,
    spread: Spread | None,
) -> Moments:
    """[segment, slot, arm] from moments[group, slot]. The last two are a quantile's."""
    shape = -1, len(one.job.arms), len(one.job.days)
    found = by_cluster(moments.reshape(*shape).swapaxes(1, 2), totals, one.metric.is_binary)
    if estimates is None or spread is None or one.metric.quantile is None:
        return found
    return quantiles.as_clustered_means(found, moments, estimates, spread, one.metric.quantile)


def _unmeasured(job: Job, metric: Metric) -> Measured:
    shapes = ((len(segments_of(view)), len(job.days), len(job.arms)) for view in job.views)
    return Measured(job, metric, [Moments.zeros(shape, OUTCOME_ONLY) for shape in shapes])


def rank(
    shards: Shards, jobs: Sequence[Job], metrics: Mapping[JobMetric, Metric]
) -> tuple[dict[JobMetric, Thresholds], dict[Ranking, Spread]]:
    """Every metric's caps or quantiles, and the values around each quantile."""
    thresholds = {key: Thresholds() for key in metrics}
    spreads: dict[Ranking, Spread] = {}
    if not any(metric.is_capped or metric.type == "quantile" for metric in metrics.values()):
        return thresholds, spreads
    histograms = shards.ask(answers.histograms, jobs)
    wanted = {ranking: _wanted(metrics[ranking.of], found) for ranking, found in histograms.items()}
    for ranking, picked in shards.ask(answers.candidates, jobs, wanted).items():
        metric, own, histogram = metrics[ranking.of], thresholds[ranking.of], histograms[ranking]
        spread, shape = dict(ranked(histogram, wanted[ranking], picked)), histogram.counts.shape[:2]
        if metric.type == "quantile":
            own.quantiles[ranking.view] = _quantiles(spread, shape, metric.quantile)
            spreads[ranking] = spread
            continue
        shares = (metric.floor_quantile, metric.cap_quantile)
        caps = Caps(*(_quantiles(spread, shape, share)[0] for share in shares))
        if ranking.history:
            own.history_caps = caps
        else:
            own.caps = caps
    return thresholds, spreads


def _wanted(metric: Metric, histogram: Histogram) -> Wanted:
    if metric.quantile is not None:
        reach = quantiles.reach(metric.quantile, histogram.sizes)
        needed = histogram.widened(histogram.covering(*reach))
    else:
        shares = filter(None, (metric.floor_quantile, metric.cap_quantile))
        needed = np.logical_or.reduce([histogram.covering(share, share) for share in shares])
    return Wanted(histogram.bins, needed)


def _quantiles(spread: Spread, shape: Any, share: float | None) -> Floats:
    out = np.full(shape, np.nan)
    if share is not None:
        for cell, values in spread.items():
            out[cell] = values.quantile(share)
    return out
