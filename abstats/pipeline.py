"""A run or a backfill: its stages in order. Each stage takes values and returns values."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from abstats.allocator import release_freed
from abstats.cache.folder import Cache, open_cache
from abstats.concealing import conceal
from abstats.config.experiments import Experiment
from abstats.config.project import Project
from abstats.errors import AbstatsError, LockedError
from abstats.incremental import planning
from abstats.incremental.history import History
from abstats.incremental.journal import Journal, Summary
from abstats.incremental.plan import Plan, chunks
from abstats.incremental.recorded import with_recorded_plans
from abstats.incremental.request import Request, batches
from abstats.incremental.selection import WATCHED_DAYS, choose
from abstats.incremental.state import State
from abstats.notify.messages import tell_of_run
from abstats.store.changes import Changes
from abstats.store.export import refuse_others_files
from abstats.store.store import Store
from abstats.warehouse.reader import Warehouse, open_warehouse, require_warehouse, with_registry
from abstats.warehouse.workers import Workers, open_workers

# The later stages import their modules as they start: a night with nothing to do needs neither
# Numba nor SciPy.
if TYPE_CHECKING:
    from abstats.engine.passes import Measured
    from abstats.engine.reading import Reading
    from abstats.health.matching import Matches

log = logging.getLogger("abstats")

Value = TypeVar("Value")
Watch = Callable[[int, int], None]  # told how many experiments are done, and how many there are


@dataclass(frozen=True)
class Runner:
    """Calls the stages. The flows have one that makes a task of each call."""

    watch: Watch = lambda done, total: None

    def call(self, stage: Callable[..., Value], *inputs: Any, on: Sequence[str] = ()) -> Value:
        """`on` names the experiments that the stage works on."""
        began = time.monotonic()
        value = stage(*inputs)
        log.debug("%s took %.2f s", stage.__name__, time.monotonic() - began)
        return value


class Selection(NamedTuple):
    project: Project  # with the registry's experiments
    state: State
    experiments: list[Experiment]
    rejected: dict[str, str]


class Means(NamedTuple):
    """What a run works with."""

    runner: Runner
    store: Store
    workers: Workers
    cache: Cache


class Progress(NamedTuple):
    """What the experiments that are done hand on to the next."""

    journal: Journal
    history: History


def execute(project: Project, request: Request, runner: Runner) -> Summary:
    require_warehouse(project)
    if not request.dry_run:
        project.require_environment("notify")
    request, store = request.dated(project.calendar), Store(project)
    if project.keys.registry is None:
        project.select(request.experiments)  # a wrong name need not wait for the lock
    journal = Journal(request)
    with contextlib.nullcontext() if request.dry_run else _sole_writer(project, store, journal):
        # The cache is opened first, so that erased rows leave it even if nothing else can be done.
        with open_cache(None if request.dry_run else project) as cache:
            selection = runner.call(select, project, request, store)
            history = History(selection.project, selection.state.lifts)
            progress = Progress(journal.with_rejected(selection.rejected), history)
            runner.watch(0, len(selection.experiments))
            local = contextlib.nullcontext(Workers())
            with local if request.dry_run else open_workers(project) as workers:
                means = Means(runner, store, workers, cache)
                for batch in batches(selection.experiments, request.day):
                    progress = _execute_batch(batch, selection, progress, means)
        if request.dry_run:
            return progress.journal.summary()

        locked = runner.call(record, progress.journal, selection, store)
        if project.keys.export:
            runner.call(export, project, store)
        folder = runner.call(report, project, store) if request.command == "run" else None
        summary = progress.journal.summary(folder)
        locked = locked and LockedError(
            f"{locked} The results are kept, and the next run publishes them without computing"
            " them again."
        )
        if project.keys.notify:
            runner.call(notify, project, request, summary, store, locked)
        if locked:
            raise locked
        return summary


def _execute_batch(
    batch: list[Experiment], selection: Selection, progress: Progress, means: Means
) -> Progress:
    """One reading of the warehouse serves the batch, which is published in chunks."""
    (journal, history), state = progress, selection.state
    request, total = journal.request, len(selection.experiments)
    runner, store, workers, cache = means
    with contextlib.ExitStack() as held:
        # No later night would use the rows of experiments that are long over.
        held.callback(
            cache.tidy, keep_new=any(request.day <= e.final_day + WATCHED_DAYS for e in batch)
        )
        # The warehouse stays open until it has been read, so that it cannot change in between.
        with open_warehouse(selection.project, workers) as warehouse:
            names = [experiment.name for experiment in batch]
            plans = runner.call(plan, warehouse, batch, request, state, history, on=names)
            cache.confirm(plans[0].inputs.survey)
            busy = [one for one in plans if one.has_work and not request.dry_run]
            journal = journal.with_plans([one for one in plans if one not in busy])
            runner.watch(len(journal.experiments), total)
            if not busy:
                return Progress(journal, history)
            reading, matches = runner.call(read, warehouse, cache, busy, on=_names(busy))
            if reading is not None:
                held.callback(reading.shards.close)
        for chunk in chunks(busy, warehouse.memory):
            names = _names(chunk)
            measured = runner.call(measure, reading, chunk, on=names)
            inputs = chunk, reading, matches, measured, store, Progress(journal, history)
            changes, history = runner.call(conclude, *inputs, on=names)
            del measured, inputs
            release_freed(warehouse.memory)
            journal = runner.call(publish, chunk, changes, journal, selection, store, on=names)
            del changes
            release_freed(warehouse.memory)
            runner.watch(len(journal.experiments), total)
    return Progress(journal, history)


def select(project: Project, request: Request, store: Store) -> Selection:
    """Choose the experiments, from the config, the registry and what is stored."""
    if project.keys.export:
        refuse_others_files(project.locate(project.keys.export))
    project, state = with_registry(project), State.load(store)
    project = with_recorded_plans(project, state)
    return Selection(project, state, *choose(project, request, state))


def plan(
    warehouse: Warehouse, batch: list[Experiment], request: Request, state: State, history: History
) -> list[Plan]:
    """Fingerprint the warehouse, and find the days that are missing or stale."""
    loader = Thread(target=_load_engine)
    if not request.dry_run and state.lacks_days(batch, request):
        loader.start()
    try:
        return planning.plan_batch(warehouse, batch, request, state, history)
    finally:
        if loader.is_alive():
            loader.join()


def read(
    warehouse: Warehouse, cache: Cache, plans: list[Plan]
) -> tuple["Reading | None", "Matches"]:
    """Extract the rows that the plans need, if any, and count the units."""
    from abstats.engine.reading import read_rows
    from abstats.health.matching import find_matches

    reading = read_rows(warehouse, cache, plans)
    return reading, find_matches(warehouse, reading.counter, plans) if reading else {}


def measure(reading: "Reading | None", plans: list[Plan]) -> list["Measured"]:
    """Reduce the rows to moments."""
    return reading.measure(plans) if reading else []


def conclude(
    plans: list[Plan],
    reading: "Reading | None",
    matches: "Matches",
    measured: list["Measured"],
    store: Store,
    progress: Progress,
) -> tuple[Changes, History]:
    """Estimate, check and decide."""
    from abstats.conclusions.assembly import assemble

    run_id = progress.journal.run_id
    return assemble(plans, reading, matches, measured, store, progress.history, run_id)


def publish(
    plans: list[Plan], changes: Changes, journal: Journal, selection: Selection, store: Store
) -> Journal:
    """Store the plans' results in one transaction."""
    journal = journal.with_plans(plans)
    changes = journal.record(changes, "running", selection.project, selection.state)
    store.publish(changes, wait=False)
    return journal.saved()


def record(journal: Journal, selection: Selection, store: Store) -> LockedError | None:
    """Store how the run ended, waiting for the file if a reader holds it."""
    changes = journal.record(Changes(), journal.outcome, selection.project, selection.state)
    return store.publish(changes, wait=True)


def export(project: Project, store: Store) -> None:
    """Copy the tables and views to Parquet."""
    store.export(project.locate(str(project.keys.export)))


def report(project: Project, store: Store) -> Path | None:
    """Draw the report and the digest, if there are any results."""
    from abstats.report.site import write_any_report

    return write_any_report(store, project.locate(project.keys.report), url=project.keys.report_url)


def notify(
    project: Project, request: Request, summary: Summary, store: Store, locked: LockedError | None
) -> None:
    """Send the failures, and the digest if anything changed."""
    tell_of_run(project, request.command, summary, store, locked)


@contextlib.contextmanager
def _sole_writer(project: Project, store: Store, journal: Journal) -> Iterator[None]:
    """Keep other runs out. A failure leaves a trace in `runs`, if that can be written at once."""
    with store.exclusive():
        try:
            yield
        except LockedError:
            raise
        except BaseException as error:
            with contextlib.suppress(AbstatsError, OSError):
                impatient = Store(project, patient=False)
                if impatient.read("runs").height:
                    failure = journal.record_failure(conceal(str(error)) or type(error).__name__)
                    impatient.publish(failure, wait=False)
            raise


def _names(plans: list[Plan]) -> list[str]:
    return [one.experiment.name for one in plans]


def _load_engine() -> None:
    """Numba and SciPy take a second to load, which can pass while DuckDB fingerprints."""
    import_module("abstats.engine.numbering").scramble(np.zeros(1, np.int64))
    import_module("abstats.conclusions.assembly")
    import_module("abstats.report.site")
