"""One reading of the warehouse for a batch of plans, and the jobs that are answered from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abstats import limits
from abstats.cache.folder import Cache
from abstats.config.metrics import Metric
from abstats.engine.cluster_counts import count_clusters
from abstats.engine.jobs import NOVELTY_WEIGHT, Job, View, cells_a_day, most_cells
from abstats.engine.loading import DAYS_PER_JOB, load_shards
from abstats.engine.passes import Measured, measure
from abstats.engine.shards import Shards
from abstats.engine.unit_counts import UnitCounter, count_units
from abstats.incremental.parts import INTERACTIONS, Part
from abstats.incremental.plan import Plan
from abstats.stats.bins import SAMPLE_UNITS
from abstats.stats.cluster_counts import ClusterCounts
from abstats.warehouse.reader import Warehouse


@dataclass(frozen=True)
class Reading:
    shards: Shards
    counter: UnitCounter
    clusters: Mapping[str, ClusterCounts]  # by experiment, for those that have them

    def measure(self, plans: Sequence[Plan]) -> list[Measured]:
        jobs = [job for plan in plans if plan.metrics_read for job in self._jobs(plan)]
        return measure(self.shards, jobs)

    def _cluster_rows(self, plan: Plan) -> int:
        counts = self.clusters.get(plan.experiment.name)
        return counts.size(1 + NOVELTY_WEIGHT) if counts else 0

    def _days_per_job(self, plan: Plan) -> int:
        dimensions = (self.shards.layout.dimensions[name] for name in plan.experiment.dimensions)
        cells = cells_a_day(
            len(plan.experiment.strata_by(plan.touched[-1])),
            len(self.counter.arms(plan.experiment.name)),
            1 + sum(min(len(values), limits.SEGMENTS) + 1 for values in dimensions),
            self._cluster_rows(plan),
        )
        return min(max(most_cells(self.shards.memory) // cells, 1), DAYS_PER_JOB)

    def _jobs(self, plan: Plan) -> Iterator[Job]:
        experiment, name = plan.experiment, plan.experiment.name
        together: dict[tuple[int, ...], list[Metric]] = {}
        step = self._days_per_job(plan)
        for metric in experiment.metrics.values():
            days = plan.days(Part.of(metric.name))
            for at in range(0, len(days), step):
                together.setdefault(tuple(days[at : at + step]), []).append(metric)
        overlap_days = plan.days(INTERACTIONS) if plan.partners else []
        for some, metrics in together.items():
            slots = np.array(some)
            views: list[View] = [
                self.counter.segmentation(name, dimension, slots, limits.SEGMENTS)
                for dimension in experiment.dimensions
            ]
            counts = self.counter.unit_counts(name, range(experiment.first_day, some[-1] + 1))
            units = counts.counted.sum(axis=0)[slots - experiment.first_day]
            job = Job(
                experiment,
                counts.arms,
                slots,
                metrics,
                views=[None, *views],
                categories=self.counter.categories(experiment),
                novelty=frozenset(experiment.novelty_metrics),
                # Single units could not show what a slope that was fitted to clusters does.
                sample_rates=None
                if experiment.is_clustered
                else SAMPLE_UNITS / np.maximum(units, 1),
                cluster_rows=self._cluster_rows(plan),
            )
            if metrics[0] is experiment.primary and overlap_days == [some[-1]]:
                job, overlap_days = replace(job, overlap=True), []
            yield job
        if overlap_days:
            arms, primary = self.counter.arms(name), [experiment.primary]
            yield Job(experiment, arms, np.array(overlap_days), primary, overlap=True)


def read_rows(warehouse: Warehouse, cache: Cache, plans: Sequence[Plan]) -> Reading | None:
    """None if the plans need no rows."""
    plans = [plan for plan in plans if plan.can_count_units and plan.touched]
    if not plans:
        return None
    needs = [(plan.inputs, plan.metrics_read, plan.touched[-1]) for plan in plans]
    partners = [partner for plan in plans for partner in plan.partners]
    shards = load_shards(warehouse, cache, needs, partners)
    counter = UnitCounter(shards.layout, shards.ask(count_units))
    return Reading(shards, counter, count_clusters(shards))
