"""Running the health checks for the days that a plan touches."""

from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Ints
from abstats.config.metrics import LINKS
from abstats.engine.reading import Reading
from abstats.health.assignment import Assignment, PhaseCounts
from abstats.health.attributes import attribute_balance
from abstats.health.check import Check, as_table
from abstats.health.counts import by_segment, in_phase, linked, strays, units_by_value
from abstats.health.linking import linked_share
from abstats.health.matching import Matches
from abstats.health.period_length import period_length
from abstats.health.source_checks import check_sources
from abstats.health.trigger import triggered_ratio
from abstats.health.unit_checks import check_units
from abstats.incremental.plan import Plan
from abstats.stats.unit_counts import UnitCounts


def run_checks(plan: Plan, read: Reading, matches: Matches) -> pl.DataFrame:
    experiment, days = plan.experiment, np.array(plan.touched)
    on_units: list[Check] = []
    for some in read.counter.in_blocks(experiment.name, experiment.dimensions, days):
        assignment = _assignment(plan, read, some)
        on_units += check_units(assignment)
    checks = chain(on_units, check_sources(plan, assignment.counts, matches))
    if experiment.trigger:
        checks = chain(checks, triggered_ratio(experiment, plan.touched, read.counter))
    if experiment.keys.switchback:
        checks = chain(
            checks, period_length(experiment, plan.touched, read.clusters[experiment.name])
        )
    if LINKS in experiment.entry_sources or any(metric.linked for metric in plan.metrics_read):
        links = linked(read.counter.exposed, experiment, days)
        checks = chain(checks, linked_share(plan.touched, assignment.counts.arms, *links))
    for name in _untimed(plan):
        units = by_segment(read.counter, experiment, name, days)
        checks = chain(checks, attribute_balance(plan.touched, name, *units))
    return as_table(experiment.name, checks)


def _untimed(plan: Plan) -> list[str]:
    return [t.name for t in plan.experiment.traits if t.untimed and t.key == "dimensions"]


def _assignment(plan: Plan, read: Reading, days: Ints) -> Assignment:
    experiment, untimed = plan.experiment, _untimed(plan)
    counter, name = read.counter.exposed, experiment.name
    timed = (dimension for dimension in experiment.dimensions if dimension not in untimed)
    views = [counter.segmentation(name, dimension, days, limits.SEGMENTS) for dimension in timed]

    def count(phase: int | None) -> tuple[UnitCounts, dict[tuple[str, str], Ints]]:
        segments: dict[tuple[str, str], Ints] = {}
        for view in views:
            units = view.units if phase is None else in_phase(counter, name, view, days, phase)
            segments |= {
                (view.dimension, s): u.T for s, u in zip(view.segments, units, strict=True)
            }
        return counter.unit_counts(name, range(experiment.first_day, days[-1] + 1), phase), segments

    counts, segments = whole = count(None)
    if clusters := read.clusters.get(name):
        missing = clusters.missing(range(experiment.first_day, days[-1] + 1))
        counts = replace(counts, excluded=counts.excluded - missing)
    begun, calendar = experiment.phases_by(days[-1]), plan.inputs.project.calendar
    present = counts.present(days, experiment.declared)
    values = {d: units_by_value(counter, name, d, days) for d in experiment.dimensions}
    for units in (values[dimension] for dimension in untimed):
        # Treatment can sort units into a few values, but not into many clusters.
        units *= units.any(axis=1).sum(axis=0) > 2 * present.sum(axis=1)
    return Assignment(
        days.tolist(),
        counts,
        present,
        experiment.phases[0].split,
        segments,
        values,
        strays(counter, name, days),
        [_incomplete(plan, day) for day in days.tolist()],
        [
            PhaseCounts(phase, calendar.written(phase.start), *(count(at) if begun[1:] else whole))
            for at, phase in enumerate(begun)
        ],
        experiment.is_adaptive,
        clusters,
    )


def _incomplete(plan: Plan, day: int) -> tuple[int, int]:
    experiment = plan.experiment
    surveyed = plan.inputs.survey.exposures[experiment.name]
    stream, last = surveyed.stream, min(day, experiment.end_day)
    within = (stream.days >= experiment.first_day) & (stream.days <= last)
    ignored, rows = (int(a[within].sum()) for a in (surveyed.incomplete, stream.rows))
    return ignored + surveyed.untimed, rows + surveyed.untimed
