"""`abstats check`: everything that can be found wrong before any work starts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from abstats.config.calendar import to_day
from abstats.config.experiments import Experiment, closing
from abstats.config.metrics import LINKS
from abstats.config.project import Project
from abstats.errors import AbstatsError, suggest
from abstats.health.matching import check_links
from abstats.incremental.history import History
from abstats.incremental.plan import Plan
from abstats.incremental.planning import plan_batch
from abstats.incremental.request import Request, batches
from abstats.incremental.selection import choose
from abstats.incremental.state import State
from abstats.naming import as_name, by_name, some_of
from abstats.notify import delivery
from abstats.warehouse.attributes import crowded
from abstats.warehouse.matches import first_matches
from abstats.warehouse.reader import Warehouse, open_warehouse, with_registry
from abstats.warehouse.syntax import syntax_faults
from abstats.warehouse.traits import trait_columns
from abstats.warehouse.unmatched import empty_traits, missed_experiments


@dataclass
class Findings:
    """Each starts with the key that it concerns."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    experiments: int = 0
    metrics: int = 0


def check_offline(project: Project) -> Findings:
    """What loading the config has not found already. Nothing is read from the environment."""
    found = Findings(experiments=len(project.experiments), metrics=len(project.metrics))
    found.errors += syntax_faults(project) + delivery.faults(project.keys.notify, offline=True)
    return found


def check_project(project: Project) -> Findings:
    project.require_environment()
    project = with_registry(project)
    found = Findings(experiments=len(project.experiments), metrics=len(project.metrics))
    found.errors += delivery.faults(project.keys.notify)
    request, state = Request("backfill", dry_run=True).dated(project.calendar), State.empty()
    with open_warehouse(project) as warehouse:
        if _bind(warehouse, found) and found.experiments + len(project.rejected):
            experiments, rejected = choose(project, request, state)
            found.errors += rejected.values()
            found.warnings += missed_experiments(warehouse)
            history = History(project, state.lifts)
            for batch in batches(experiments, request.day):
                _inspect(warehouse, plan_batch(warehouse, batch, request, state, history), found)
    if not project.experiments:
        found.warnings.append("experiments: none is defined, so a run has nothing to do.")
    found.warnings += _restarts(project)
    found.errors = list(dict.fromkeys(found.errors))
    found.warnings = list(dict.fromkeys(found.warnings))
    return found


def _restarts(project: Project) -> Iterator[str]:
    for name, earlier in project.earlier_tries.items():
        later = project.experiments[name]
        if later.is_holdout and earlier.is_holdout:  # one holdout, read for several periods
            continue
        place, shares = f"experiments.{earlier.name}", f"{name!r}, which shares its key,"
        if earlier.stop > later.start:
            yield (
                f"{place}.end_date: {shares} starts before this ends. If that is a restart, end"
                " this try first, or it counts the next one's exposures and rows."
            )
        elif any(closing(m, earlier.stop) > later.start for m in earlier.metrics.values()):
            yield (
                f"{place}: {shares} starts while windows are open here, so the last of them"
                " include days of that try."
            )


def _bind(warehouse: Warehouse, found: Findings) -> bool:
    """Bind every table and expression, used or not. False if exposures cannot be read."""
    project = warehouse.project
    columns = [column for metric in project.metrics.values() for column in metric.columns]
    experiments = list(project.experiments.values())

    def attempt(action: Callable[..., object], *arguments: object) -> bool:
        try:
            action(*arguments)
        except AbstatsError as error:
            found.errors.append(str(error))
            return False
        return True

    readable = attempt(lambda: warehouse.exposures)
    for name in project.keys.sources:
        attempt(warehouse.source, name)
    for name in project.keys.attributes:
        attempt(warehouse.attributes, name)
    for column in columns:
        attempt(warehouse.column, column)
    for experiment in experiments if readable else ():
        attempt(warehouse.eligibility, experiment)
        attempt(warehouse.excluded, experiment)
        attempt(trait_columns, warehouse, [experiment])
    return readable


def _inspect(warehouse: Warehouse, plans: list[Plan], found: Findings) -> None:
    survey = plans[0].inputs.survey
    found.errors += [*survey.experiment_faults.values(), *survey.column_faults.values()]
    exposed: list[Experiment] = []
    for experiment in (plan.experiment for plan in plans if not plan.inputs.fault()):
        place, surveyed = f"experiments.{experiment.name}", survey.exposures[experiment.name]
        days, variants = surveyed.stream.days, sorted(set(map(as_name, surveyed.variants)))
        if not ((days >= experiment.first_day) & (days <= experiment.end_day)).any():
            why = "within its dates. Check them" if len(days) else "at all. Check its name or key"
            found.warnings.append(f"{place}: has no exposures {why}.")
            continue
        exposed.append(experiment)
        if experiment.control not in variants:
            section, control = warehouse.project.section(experiment, "control"), experiment.control
            found.errors.append(
                f"{section}.control: {control!r} is not among the variants of"
                f" {experiment.name!r}. {suggest(control, variants)}"
            )
        place += ".phases" if experiment.keys.phases else ".split"
        begun = {name for name, day in experiment.declared.items() if day <= days[-1]}
        for variant in sorted(begun - set(variants)):
            found.warnings.append(f"{place}: no unit has been exposed to {variant!r}.")
        if strays := list(map(repr, filter(experiment.variants.is_stray, variants))):
            found.warnings.append(
                f"{place}: has no share for {some_of(strays)}, whose rows are not exposures."
                " If they mean that a unit was not in the test, set exposures.ignore_variants."
            )

    yesterday = to_day(warehouse.project.calendar.yesterday())
    if exposed:
        found.warnings += empty_traits(warehouse, exposed)
        spelt = by_name(v for e in exposed for v in survey.exposures[e.name].variants)
        found.errors += dict.fromkeys(
            why for _, why in crowded(warehouse, exposed, spelt, yesterday)
        )
    for experiment in exposed:
        surveyed = survey.exposures[experiment.name]
        for key, _ in surveyed.attributes:
            if not surveyed.stream.fingerprints[key].any():
                found.warnings.append(
                    f"{key}: no unit of {experiment.name!r} has a value from before its entry."
                    " Check the table's unit and time."
                )
    for source, stream in survey.sources.items():
        table = warehouse.source(source)
        users = [e for e in exposed if source in e.sources]
        if users and not len(stream.days):
            found.warnings.append(
                f"{table.place}: has no rows in or just before {users[0].name!r}."
                " Check its load and its time column."
            )
            continue
        is_linked = bool(warehouse.ids(table, plans[0].experiment.unit_type).linked)
        if source == LINKS or (is_linked and LINKS not in survey.sources):
            continue
        matched = first_matches(warehouse, survey, users, source, yesterday) if users else {}
        advice = "Check that it holds the same ids as exposures.unit, written the same way."
        if is_linked:
            advice = check_links(source)
        if unmatched := [e.name for e in users if e.name not in matched]:
            (found.warnings if matched else found.errors).append(
                f"sources.{source}.unit: no id exposed to {unmatched[0]!r} appears in this source."
                f" {advice}"
            )
