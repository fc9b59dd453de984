"""Reading a subject's units, or a share of them, with the engine that computes results."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.cache.folder import open_cache
from abstats.config.calendar import to_date
from abstats.config.metrics import Metric
from abstats.engine.cluster_counts import count_clusters
from abstats.engine.jobs import Job, Shuffle
from abstats.engine.loading import DAYS_PER_JOB, load_shards
from abstats.engine.passes import Measured, measure
from abstats.engine.shards import Shards
from abstats.engine.unit_counts import UnitCounter, count_units
from abstats.errors import AbstatsError
from abstats.report.summary import counted
from abstats.stats.cluster_counts import ClusterCounts
from abstats.stats.unit_counts import UnitCounts
from abstats.tools.subjects import Subject


@dataclass(frozen=True)
class Scope:
    """What was read."""

    name: str
    days: range
    units: int
    buckets: int  # of units, of which one was read

    @property
    def extent(self) -> str:
        units, days = counted(self.units, "unit"), counted(len(self.days), "day")
        return f"{units} over {days}, {to_date(self.days[0])} to {to_date(self.days[-1])}"


@dataclass(frozen=True)
class Sample:
    scope: Scope
    counts: UnitCounts
    clusters: ClusterCounts | None
    _job: Job
    _shards: Shards

    @cached_property
    def randomised(self) -> UnitCounts:
        """The units or, in a clustered test, the clusters."""
        return self.clusters.as_units(self.scope.days) if self.clusters else self.counts

    def shuffles(self, seeds: range, shares: Floats) -> list[Shuffle]:
        """Of whatever was randomised."""
        among = self.clusters.counted(self.scope.days[-1]) if self.clusters else None
        return [Shuffle(seed, shares, among) for seed in seeds]

    def measure(self, shuffles: Sequence[Shuffle] = ()) -> list[Measured]:
        """Each metric on every day: by the real arms, and then by each shuffle."""
        rows = self.clusters.size(1 + len(shuffles)) if self.clusters else 0
        job = replace(self._job, views=[None, *shuffles], cluster_rows=rows)
        return measure(self._shards, [job])


@contextlib.contextmanager
def read_sample(
    subject: Subject, metrics: Sequence[Metric], last_day: int, most_units: int
) -> Iterator[Sample]:
    experiment = subject.experiment
    days = range(experiment.first_day, last_day + 1)[:DAYS_PER_JOB]
    buckets = math.ceil(subject.inputs.exposures.rows.sum() / most_units)
    if buckets > 1:  # units may have many exposure rows each, so count some before choosing a share
        with _read(subject, [], days, buckets) as pilot:
            buckets = max(math.ceil(pilot.scope.units * buckets / most_units), 1)
    with _read(subject, metrics, days, buckets) as sample:
        if not sample.scope.units:
            raise AbstatsError(
                f"{experiment.name!r} counts no units up to {to_date(days[-1])}. Check its dates,"
                " split, where and exclude_units."
            )
        yield sample


@contextlib.contextmanager
def _read(
    subject: Subject, metrics: Sequence[Metric], days: range, buckets: int
) -> Iterator[Sample]:
    experiment = subject.experiment
    with open_cache(None) as cache:
        needs = [(subject.inputs, metrics, days[-1])]
        shards = load_shards(subject.warehouse, cache, needs, one_in=buckets)
        counter = UnitCounter(shards.layout, shards.ask(count_units))
        counts = counter.unit_counts(experiment.name, days)
        scope = Scope(experiment.name, days, int(counts.counted[:, -1].sum()), buckets)
        slots: Ints = np.array(days)
        categories = counter.categories(experiment)
        job = Job(experiment, counts.arms, slots, list(metrics), categories=categories)
        yield Sample(scope, counts, count_clusters(shards).get(experiment.name), job, shards)
