"""Choosing whose units to study: an experiment's, or those that a source has seen lately."""

from dataclasses import dataclass, replace
from typing import Any

from abstats import limits
from abstats.config.calendar import NEVER, to_date, to_day
from abstats.config.experiments import USUAL_DAYS, Experiment
from abstats.config.id_types import id_columns, unit_column
from abstats.config.keys import ExperimentKeys, ExposureKeys
from abstats.config.metrics import Column, Measure, Metric
from abstats.config.project import Project
from abstats.config.resolving import resolve_experiment
from abstats.errors import AbstatsError, suggest
from abstats.incremental.fingerprints import Inputs
from abstats.incremental.history import History
from abstats.incremental.planning import plan_batch
from abstats.incremental.request import Request
from abstats.incremental.state import State
from abstats.warehouse.queries import identifier, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.survey import survey_source
from abstats.warehouse.tables import Table, condition


class NoExposuresError(AbstatsError):
    """There is no experiment with units to study."""


@dataclass(frozen=True)
class Subject:
    warehouse: Warehouse
    inputs: Inputs

    @property
    def experiment(self) -> Experiment:
        return self.inputs.experiment

    @property
    def exposure_days(self) -> list[int]:
        days = self.inputs.exposures.days.tolist()
        return [day for day in days if self.experiment.first_day <= day <= self.experiment.end_day]

    def latest_row(self, source: str) -> int:
        """The day of the source's latest row that the experiment could count, or else 0."""
        return int(self.inputs.survey.sources[source].days.max(initial=0))


def from_experiment(
    warehouse: Warehouse, name: str | None, metric: str | None = None, cluster: str | None = None
) -> Subject:
    """The named experiment, or the latest with exposures that is clustered as asked, if any is.

    `metric` replaces its own metrics.
    """
    project = warehouse.project
    if name in project.rejected:
        raise AbstatsError(project.rejected[str(name)])
    latest = reversed(project.select([name] if name else []))
    for experiment in sorted(latest, key=lambda e: (e.keys.cluster != cluster, e.is_clustered)):
        if experiment.first_day > _yesterday(project):
            continue
        if metric is not None:
            if not name and not _can_measure(project, experiment, metric):
                continue
            experiment = _measuring(project, experiment.name, experiment.keys, metric)
        subject = _survey(warehouse, project, experiment)
        if subject.exposure_days:
            return subject
    if name:
        raise NoExposuresError(f"{name!r} has no exposures within its dates.")
    raise NoExposuresError(
        f"No experiment{f' that can measure {metric}' if metric else ''} has exposures yet."
    )


def as_a_new_test(subject: Subject, cluster: str | None) -> Subject:
    """Its traffic, as a steady test that is measured from its start, and perhaps clustered."""
    experiment, project = subject.experiment, subject.warehouse.project
    own = _steadiest(subject) if experiment.phases[1:] else {}
    if experiment.measure_from is not None:
        own["measure_from"] = None
    if cluster and cluster != experiment.keys.cluster:  # which takes no bandit or trigger
        split = None if experiment.is_adaptive else experiment.phases[0].split
        own = {"split": split} | own | {"cluster": cluster, "phases": None, "trigger": None}
    if not own:
        return subject
    keys = experiment.keys.model_copy(update=own)
    new = resolve_experiment(experiment.name, keys, project.keys, project.metrics)
    return _survey(subject.warehouse, project, new)


def _steadiest(subject: Subject) -> dict[str, object]:
    """The dates and split of a ramp's most telling phase."""
    experiment, calendar = subject.experiment, subject.warehouse.project.calendar
    last = min(calendar.midnight(subject.exposure_days[-1] + 1), experiment.stop)
    stops = [*(phase.start for phase in experiment.phases[1:]), experiment.stop]

    def worth(at: int) -> float:
        [control] = experiment.phases[at].shares([experiment.control])
        return control * (1 - control) * (min(stops[at], last) - experiment.phases[at].start)

    best = max(range(len(stops)), key=worth)
    phase, stop = experiment.phases[best], stops[best]
    own = {"phases": None, "split": phase.split, "start_date": calendar.local(phase.start)}
    return {**own, **({} if stop == NEVER else {"end_date": calendar.local(stop - 1)})}


def narrowed(subject: Subject, where: str) -> Subject:
    """The units whose exposure at entry also meets this condition."""
    warehouse, experiment = subject.warehouse, subject.experiment

    def filtered(text: str) -> Experiment:
        return replace(experiment, keys=experiment.keys.model_copy(update={"where": text}))

    alone = _beside(warehouse, experiments={experiment.name: filtered(where)})
    _condition(alone, alone.exposures, where)
    own = experiment.keys.where
    both = where if own is None else f"({own}\n) and ({where}\n)"  # either may end in a comment
    return _survey(warehouse, warehouse.project, filtered(both))


def from_source(
    warehouse: Warehouse, source: str, metric: str, cluster: str | None, where: str | None
) -> Subject:
    """An experiment with control alone, which units enter at their first row in recent weeks."""
    project, exposures = warehouse.project, warehouse.project.keys.exposures
    if source not in project.keys.sources:
        hint = suggest(source, project.keys.sources)
        raise AbstatsError(f"{project.path}: no source is named {source!r}. {hint}")

    # Of a text file, only the columns that some metric names are read.
    named = Measure(Column(source, cluster and identifier(cluster), where, distinct=True))
    warehouse = _beside(warehouse, metrics=project.metrics | {"": Metric("", "mean", (named,))})
    project = warehouse.project
    end, table = _yesterday(project) + 1, warehouse.source(source)
    types = list(exposures.unit) if isinstance(exposures.unit, dict) else ["user"]
    for unit_type in (project.keys.defaults.unit_type or types[0], *types):
        if unit := unit_column(table.keys, unit_type, exposures):
            break
    else:
        raise AbstatsError(f"sources.{source}.unit: has none of the exposures' id types.")
    span = range(end - limits.DAYS, end)
    stream, faults = survey_source(warehouse, [Column(source)], unit_type, span)
    if stream is None or not len(stream.days):
        raise AbstatsError(next(iter(faults.values()), f"{source} has no rows before today."))
    first_day = int(stream.days[stream.days > stream.days[-1] - USUAL_DAYS][0])
    alias = str(unit_column(exposures, unit_type, exposures))
    folded = cluster and cluster.casefold()
    query = render(
        "sizing/traffic",
        table=table,
        unit=identifier(table.column(unit, "unit")[0]),
        alias=identifier(alias),
        kept=[identifier(name) for name in table.kinds if name.casefold() == folded],
        start=table.midnight(first_day, project.calendar),
        condition="true" if where is None else _condition(warehouse, table, where),
    )
    stand_in = ExposureKeys.model_validate(
        {
            "sql": query,
            "unit": {unit_type: alias} if isinstance(exposures.unit, dict) else alias,
            "variant": "_abstats_variant",
            "time": "_abstats_time",
            "daily": table.daily,
        }
    )
    keys = project.keys.model_copy(update={"exposures": stand_in})
    own = {"start_date": to_date(first_day), "control": "control", "unit_type": unit_type}
    traits: dict[str, list[str]] = {"dimensions": [], "covariates": []}
    split = {"control": 1, "treatment": 1} if cluster else None  # to draw the clusters into
    design = {"split": split, "where": None, "cluster": cluster}
    own_keys = ExperimentKeys.model_validate(own | design | traits)
    experiment = _measuring(project, source, own_keys, metric)
    subject = _survey(warehouse, replace(project, keys=keys), experiment)
    if not subject.exposure_days:
        raise AbstatsError(f"--where: no row of {source} since {to_date(first_day)} meets it.")
    return subject


def _condition(warehouse: Warehouse, table: Table, where: str) -> str:
    try:
        return condition(warehouse.connection, table, where)
    except AbstatsError as error:
        raise AbstatsError(f"--{error}") from None


def _beside(warehouse: Warehouse, **changes: Any) -> Warehouse:
    """The same session, with a changed project."""
    return Warehouse(replace(warehouse.project, **changes), warehouse.connection, warehouse.memory)


def _yesterday(project: Project) -> int:
    return to_day(project.calendar.yesterday())


def _can_measure(project: Project, experiment: Experiment, metric: str) -> bool:
    """Whether the metric's sources have the type of id that the experiment assigns."""
    sources = (project.keys.sources[source] for source in project.metrics[metric].sources)
    return all(any(id_columns(s, experiment.unit_type, project.keys)) for s in sources)


def _measuring(project: Project, name: str, keys: ExperimentKeys, metric: str) -> Experiment:
    """The experiment with this metric alone, and with CUPED even if it has that off."""
    alone = {"primary_metric": metric, "metrics": [], "guardrails": {}, "novelty_metrics": []}
    found = resolve_experiment(name, keys.model_copy(update=alone), project.keys, project.metrics)
    if found.cuped != "off":
        return found
    cuped = {"cuped": "multi", "pre_period_days": found.keys.pre_period_days or None}
    keys = found.keys.model_copy(update=cuped)
    return resolve_experiment(name, keys, project.keys, project.metrics)


def _survey(warehouse: Warehouse, project: Project, experiment: Experiment) -> Subject:
    traits = tuple(trait for trait in experiment.traits if trait.key != "dimensions")
    experiment = replace(experiment, traits=traits)
    alone = replace(project, experiments={experiment.name: experiment})
    own = Warehouse(alone, warehouse.connection, warehouse.memory)
    request = Request("backfill", final_only=True, dry_run=True).dated(project.calendar)
    state = State.empty()
    [plan] = plan_batch(own, [experiment], request, state, History(alone, state.lifts))
    if fault := plan.inputs.fault():
        raise AbstatsError(fault)
    return Subject(own, plan.inputs)
