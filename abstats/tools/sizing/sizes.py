"""`abstats plan`: the days and units that a lift needs, or the lift that some days can detect."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from abstats.arrays import Floats
from abstats.conclusions.terms import elapsed, wait
from abstats.config.calendar import to_date, to_day
from abstats.config.experiments import Experiment
from abstats.config.keys import CupedMode, is_binary
from abstats.config.metrics import LINKS, Metric
from abstats.config.project import Project
from abstats.errors import AbstatsError, suggest
from abstats.health.sample_ratio import expected_shares
from abstats.moments import Moments
from abstats.stats.clusters import Clustered
from abstats.tools import subjects
from abstats.tools.sample import Sample, Scope, read_sample
from abstats.tools.sizing import power
from abstats.tools.sizing.curve import Curve, clustered_curve, extended, measured_curve
from abstats.tools.sizing.power import Design
from abstats.tools.sizing.question import Question
from abstats.tools.subjects import NoExposuresError, Subject
from abstats.warehouse.reader import Warehouse, open_warehouse, with_registry

FURTHEST_DAYS = 365
_DRAWS = 20


@dataclass(frozen=True)
class Size:
    """None stands for out of reach."""

    cuped: str
    days: int | None
    planned_days: int | None  # less those while the first windows are open
    units: float | None
    lift: float | None


@dataclass(frozen=True)
class Sizing:
    scope: Scope
    experiment: Experiment  # as it was modelled, with the metric alone
    design: Design
    mean: float  # control's, on the last measured day
    variance_reduction: float  # on that day
    sizes: list[Size]


def size_experiment(project: Project, question: Question) -> Sizing:
    if question.metric not in project.metrics:
        hint = suggest(question.metric, project.metrics)
        raise AbstatsError(f"{project.path}: no metric is named {question.metric!r}. {hint}")
    with open_warehouse(with_registry(project)) as warehouse:
        subject = _subject(warehouse, question)
        experiment, metric = subject.experiment, subject.experiment.primary
        if not experiment.supports(metric):
            raise AbstatsError(
                f"{metric.name} cannot be measured under the design of {experiment.name!r}. Plan"
                " it from another experiment, or with --traffic."
            )
        if experiment.keys.switchback and question.traffic_share < 1:
            raise AbstatsError(
                "--traffic-share: a switchback takes all of a place's traffic. Choose its places"
                " with --where."
            )
        # A share of the units would make the clusters look smaller, not fewer.
        most_units = sys.maxsize if experiment.is_clustered else question.most_units
        with read_sample(subject, [metric], _last_day(subject), most_units) as sample:
            design, scope = _design(subject, sample, question), sample.scope
            if experiment.is_clustered:
                curves = _by_cluster(experiment, sample, warehouse.project)
            else:
                moments = sample.measure()[0].views[0][0]
                modes: tuple[CupedMode, ...] = ("off", experiment.cuped)
                curves = [measured_curve(moments, metric.type, m, scope.buckets) for m in modes]

    if np.isnan(curves[0].noise[-1]):
        noun = "clusters" if experiment.is_clustered else "units"
        raise AbstatsError(
            f"{metric.name} cannot be planned from {scope.name!r}: by {to_date(scope.days[-1])},"
            f" its control ({int(sample.randomised.counted[0, -1]):,} {noun}) has too few {noun} or"
            " events, a mean of 0, no variance, or a value that is not finite. Try other traffic."
        )
    if curves[1].cuped == "off" or np.isnan(curves[1].noise[-1]):
        del curves[1]
    horizon = experiment.first_day + np.arange(max(FURTHEST_DAYS, question.days or 0))
    time = elapsed(experiment, metric, horizon).astype(np.float64)
    cumulative = metric.window is None and metric.type != "quantile"
    if experiment.is_clustered:  # a cluster gathers units, and a period never grows
        cumulative = not experiment.keys.switchback
    shared = (replace(curve, units=curve.units * question.traffic_share) for curve in curves)
    whole = [extended(curve, time, cumulative) for curve in shared]
    is_benefit = question.lift is None or _sign(metric) * question.lift > 0
    critical = design.critical(time, is_benefit)
    return Sizing(
        scope,
        experiment,
        design,
        mean=float(curves[0].mean[-1]),
        variance_reduction=float(1 - curves[-1].noise[-1] / curves[0].noise[-1]),
        sizes=[_size(question, metric, design, curve, critical) for curve in whole],
    )


def _subject(warehouse: Warehouse, question: Question) -> Subject:
    if question.traffic is not None:
        return subjects.from_source(
            warehouse, question.traffic, question.metric, question.cluster, question.where
        )
    try:
        subject = subjects.from_experiment(
            warehouse, question.experiment, question.metric, question.cluster
        )
        if question.where is not None:
            subject = subjects.narrowed(subject, question.where)
        return subjects.as_a_new_test(subject, question.cluster)
    except NoExposuresError as error:
        sources = ", ".join(name for name in warehouse.project.keys.sources if name != LINKS)
        raise AbstatsError(
            f"{error} Name one that has with --experiment, or pass --traffic with the source"
            f" whose rows mark where units would be exposed ({sources})."
        ) from None


def _by_cluster(experiment: Experiment, sample: Sample, project: Project) -> list[Curve]:
    """From the arms' own clusters or, if those were not what was randomised, from random draws."""
    counts, own = sample.randomised, project.experiments.get(experiment.name)
    if own is not None and own.is_clustered and own.keys.cluster == experiment.keys.cluster:
        views, shares = (
            sample.measure()[0].views,
            counts.ever[:, -1] / max(counts.ever[:, -1].sum(), 1),
        )
    else:
        shares = (np.arange(len(counts.arms)) < 2) / 2
        views = sample.measure(sample.shuffles(range(_DRAWS), shares[None]))[0].views[1:]
    moments, clusters = Moments.concatenate(views), counts.ever.sum(axis=0)
    assert isinstance(moments, Clustered)
    return [clustered_curve(arms, clusters, shares) for arms in (moments.raw, moments.adjusted)]


def _last_day(subject: Subject) -> int:
    """The last day whose row would be the same had the experiment and its sources gone on."""
    experiment, metric = subject.experiment, subject.experiment.primary
    if fault := subject.inputs.fault(metric):
        raise AbstatsError(fault)
    last = to_day(subject.warehouse.project.calendar.yesterday())
    for source in {measure.column.source for measure in metric.measures}:
        last = min(last, subject.latest_row(source))
        if last < subject.exposure_days[0]:
            raise AbstatsError(
                f"{source} has no rows since {experiment.name!r} began, so {metric.name} cannot be"
                " planned from it. Check the source's load, or try other traffic."
            )
    gathered = elapsed(experiment, metric, np.arange(experiment.first_day, last + 1))
    ran = experiment.end_day - experiment.first_day + 1
    return experiment.first_day + int((gathered <= ran).sum()) - 1


def _design(subject: Subject, sample: Sample, question: Question) -> Design:
    keys, counts, kind = subject.experiment.keys, sample.counts, subject.experiment.primary.type
    shares = expected_shares(
        counts.arms, subject.experiment.variants.split, counts.ever.T[-1:] > 0
    )[0]
    shares = shares[shares > 0]
    if question.variants or len(shares) < 2:
        shares = np.full(question.variants or 2, 1 / (question.variants or 2))
    return Design(
        control_share=float(shares[0]),
        treated_share=float(shares[1:].min()),
        comparisons=len(shares) - 1,
        alpha=keys.alpha,
        power=question.power,
        binary=is_binary(kind),
        needs_events=kind != "mean",
        clusters=sample.clusters.sizes(sample.scope.days[-1]) if sample.clusters else None,
    )


def _sign(metric: Metric) -> int:
    return 1 if metric.better == "higher" else -1


def _size(
    question: Question, metric: Metric, design: Design, curve: Curve, critical: Floats
) -> Size:
    lift, days = question.lift, question.days
    if days is not None:
        lift = power.detectable(design, curve, critical, days - 1, _sign(metric))
    else:
        assert lift is not None
        if (found := power.first_day(design, curve, critical, lift)) is None:
            units = power.units_needed(design, curve, critical, lift)
            return Size(curve.cuped, None, None, units, lift)
        days = found + 1
    return Size(curve.cuped, days, max(days - wait(metric), 1), float(curve.units[days - 1]), lift)
