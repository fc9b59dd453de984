"""What shards are asked: some metrics of one experiment, on some days, grouped in some ways."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.config.experiments import Experiment
from abstats.config.metrics import Metric
from abstats.engine.unit_counts import Segmentation
from abstats.segments import ALL

# A cell of moments takes 600 bytes in a shard's answer. Every thread holds one or two answers, and
# adding two needs several more.
_MEMORY_PER_CELL = 30_000
_MOST_CELLS = 100_000
ROUND_METRICS = 16  # a shard keeps arrays by row for each of a pass's, to share among jobs
_RANKING_WEIGHT = 5  # a quantile's cell has a histogram too, and the values near its rank
NOVELTY_WEIGHT = 7


@dataclass(frozen=True)
class Shuffle:
    """The whole population with its arms drawn again, for an A/A test."""

    seed: int
    shares: Floats  # [stratum, arm]
    among: Ints | None = None  # in a clustered test, all of its clusters, ascending

    def draws(self, clusters: Ints) -> Floats:
        """Evenly spread over the clusters, so that each arm has its share even of a few."""
        assert self.among is not None
        ranks = np.random.default_rng(self.seed).permutation(len(self.among))
        return (ranks[np.searchsorted(self.among, clusters)] + 0.5) / len(self.among)


View = Segmentation | Shuffle | None  # None is the whole population


def segments_of(view: View) -> list[str]:
    return view.segments if isinstance(view, Segmentation) else [ALL]


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    arms: list[str]
    days: Ints  # as-of days, ascending; a position among them is a slot
    metrics: list[Metric]
    views: list[View] = field(default_factory=lambda: [None])
    novelty: frozenset[str] = frozenset()  # metrics to measure by days since exposure as well
    sample_rates: Floats | None = None  # by slot: the share of units to sample for the primary
    categories: dict[str, list[int]] = field(default_factory=dict)  # see UnitCounter.categories
    overlap: bool = False  # whether to split the primary, on the last day, by other experiments
    cluster_rows: int = 0  # at most, in one metric's cluster totals on one day

    @property
    def strata(self) -> int:
        return len(self.experiment.strata_by(int(self.days[-1])))


def most_cells(memory: int) -> int:
    """Of moments, in one pass."""
    return min(memory // _MEMORY_PER_CELL, _MOST_CELLS)


def cells_a_day(strata: int, arms: int, segments: int, cluster_rows: int) -> int:
    """In one metric's answer. Days since exposure weigh about seven segments where there are
    strata, and a cluster's totals a sixth of a cell's moments."""
    return (strata * segments + (strata - 1) * NOVELTY_WEIGHT) * arms + cluster_rows // 6


def weight(metric: Metric) -> int:
    """As how many cells each of the metric's counts."""
    return _RANKING_WEIGHT if metric.type == "quantile" else 1


def rounds(jobs: Sequence[Job], most: int) -> Iterator[list[Job]]:
    """The metrics that can be measured, in lists of jobs that have at `most` so many cells."""
    names = list(dict.fromkeys(metric.name for job in jobs for metric in job.metrics))
    for at in range(0, len(names), ROUND_METRICS):
        yield from _rounds_of(jobs, set(names[at : at + ROUND_METRICS]), most)


def _rounds_of(jobs: Sequence[Job], names: set[str], most: int) -> Iterator[list[Job]]:
    taken: list[Job] = []
    room = most
    for job in jobs:
        segments = sum(len(segments_of(view)) for view in job.views)
        cells = cells_a_day(job.strata, len(job.arms), segments, job.cluster_rows) * len(job.days)
        own = replace(job, metrics=[])
        for metric in (m for m in job.metrics if m.name in names and job.experiment.supports(m)):
            size = cells * weight(metric)
            if taken and size > room:
                yield taken
                taken, room, own = [], most, replace(job, metrics=[])
            if not own.metrics:
                taken.append(own)
            own.metrics.append(metric)
            room -= size
    if taken:
        yield taken


def ragged(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every i, with every j in [starts[i], stops[i])."""
    sizes = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - sizes.cumsum() + sizes)[owners]
