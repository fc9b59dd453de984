"""One pass over the warehouse for a batch of plans, and the jobs that are answered from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abstats import limits
from abstats.config.metrics import Metric
from abstats.measure.census import Census, count_units
from abstats.measure.jobs import Job, View
from abstats.measure.layout import Layout
from abstats.measure.rounds import Measured, Shards, measure
from abstats.pipeline.matching import Match, find_matches
from abstats.pipeline.shards import DAYS_PER_JOB, LocalShards, describe_pass
from abstats.plan.planner import Plan
from abstats.plan.stamps import INTERACTIONS, metric_part
from abstats.stats.bins import SAMPLE_UNITS
from abstats.warehouse.extract import Extract
from abstats.warehouse.reader import Warehouse


@dataclass(frozen=True)
class Pass:
    shards: Shards
    census: Census
    met: Mapping[str, Mapping[str, Match]]  # by source and experiment

    def measure(self, plans: Sequence[Plan]) -> list[Measured]:
        jobs = [job for plan in plans if plan.can_count_units for job in self._jobs(plan)]
        return measure(self.shards, jobs)

    def _jobs(self, plan: Plan) -> Iterator[Job]:
        experiment, name = plan.experiment, plan.experiment.name
        together: dict[tuple[int, ...], list[Metric]] = {}
        for metric in experiment.metrics.values():
            days = plan.days(metric_part(metric.name))
            for at in range(0, len(days), DAYS_PER_JOB):
                together.setdefault(tuple(days[at : at + DAYS_PER_JOB]), []).append(metric)
        overlap_days = plan.days(INTERACTIONS) if plan.partners else []
        for some, metrics in together.items():
            planned = experiment.planned_day
            extra = [planned] if planned is not None and planned < some[-1] else []
            slots = np.unique([*some, *extra])
            views: list[View] = [
                self.census.segmentation(name, dimension, slots, limits.SEGMENTS)
                for dimension in self.shards.layout.dimensions
            ]
            counts = self.census.unit_counts(name, range(experiment.first_day, some[-1] + 1))
            units = counts.counted.sum(axis=0)[slots - experiment.first_day]
            job = Job(
                experiment,
                counts.arms,
                slots,
                metrics,
                views=[None, *views],
                novelty=frozenset(experiment.novelty_metrics),
                sample_rates=SAMPLE_UNITS / np.maximum(units, 1),
            )
            if metrics[0] is experiment.primary and overlap_days == [some[-1]]:
                job, overlap_days = replace(job, overlap=True), []
            yield job
        if overlap_days:
            arms, primary = self.census.arms(name), [experiment.primary]
            yield Job(experiment, arms, np.array(overlap_days), primary, overlap=True)


def open_shards(warehouse: Warehouse, extract: Extract, layout: Layout) -> Shards:
    if warehouse.project.keys.dask_scheduler is None:
        return LocalShards(warehouse, extract, layout)
    from abstats.pipeline.cluster import ClusterShards

    return ClusterShards(warehouse.project, extract, layout)


def read(warehouse: Warehouse, plans: Sequence[Plan]) -> Pass | None:
    """None if the plans need no rows."""
    plans = [plan for plan in plans if plan.can_count_units and plan.touched]
    if not plans:
        return None
    needs = [(plan.inputs, _metrics(plan), plan.touched[-1]) for plan in plans]
    partners = [partner for plan in plans for partner in plan.partners]
    extract, layout = describe_pass(warehouse, needs, partners)
    shards = open_shards(warehouse, extract, layout)
    census = Census(layout, shards.ask(count_units))

    met = {}
    for source in layout.columns:
        users = [plan for plan in plans if any(source in m.sources for m in _metrics(plan))]
        met[source] = find_matches(warehouse, census, source, users)
    return Pass(shards, census, met)


def _metrics(plan: Plan) -> list[Metric]:
    experiment = plan.experiment
    return [
        metric
        for metric in experiment.metrics.values()
        if plan.days(metric_part(metric.name)) or (metric is experiment.primary and plan.partners)
    ]
