"""A run or a backfill, as a series of named steps that a flow can show and retry."""

import contextlib
import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl

from abstats import limits
from abstats.config.calendar import to_date
from abstats.config.experiments import Experiment
from abstats.config.project import Project
from abstats.errors import AbstatsError, LockedError
from abstats.pipeline.history import History
from abstats.pipeline.journal import Journal
from abstats.pipeline.planning import plan_batch, select
from abstats.pipeline.state import State
from abstats.plan.planner import Plan
from abstats.plan.request import Request, batches
from abstats.warehouse.changes import Changes
from abstats.warehouse.reader import open_warehouse, require_warehouse, with_registry
from abstats.warehouse.store import Store

if TYPE_CHECKING:
    from abstats.pipeline.measuring import Pass

log = logging.getLogger("abstats")

# How much is measured between two commits: this many days of experiments, or cells of results.
_CHUNK_DAYS = 300
_CHUNK_CELLS = 60_000


class Step(NamedTuple):
    name: str
    work: Callable[[], None]  # may be called again after it raises


@dataclass(frozen=True)
class Summary:
    """What a run or backfill did or, for a dry run, would do."""

    run_id: str
    as_of: date
    status: str  # completed, partial (the rest was written) or failed
    work: pl.DataFrame  # its rows of `runs`
    seconds: float
    report: Path | None = None  # the folder that a nightly run drew its report in

    @property
    def failures(self) -> list[str]:
        """Each distinct error."""
        failed = self.work.filter(pl.col("status") == "failed")
        return failed["reason"].unique(maintain_order=True).to_list()

    @property
    def days(self) -> int:
        """How many days of experiments were computed, in whole or in part."""
        computed = self.work.filter(pl.col("status") == "computed")
        days = computed.select("experiment", day=pl.date_ranges("from_day", "to_day"))
        return days.explode("day").n_unique() if computed.height else 0


class Run:
    def __init__(self, project: Project, request: Request) -> None:
        self.project, self.request = project, request.dated(project.calendar)
        self.watchers: list[Callable[[int, int], None]] = []  # told experiments done, and in all
        self.done: list[tuple[str, float]] = []  # steps, with their seconds
        self._journal = Journal(self.request)
        self._store = Store(project)
        self._held, self._open = contextlib.ExitStack(), contextlib.ExitStack()
        self._holds_lock = False
        self._steps = self._all_steps()
        self._step: Step | None = None
        self._report: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._held:
            self._steps.close()
            self._open.close()
            if error is not None and self._holds_lock and not isinstance(error, LockedError):
                self._record_failure(str(error) or type(error).__name__)

    def advance(self, call: Callable[[Step], None] = lambda step: step.work()) -> bool:
        """Take the next step, or return False if there is none."""
        self._step = self._step or next(self._steps, None)
        if self._step is None:
            return False
        began = time.monotonic()
        call(self._step)
        self.done.append((self._step.name, time.monotonic() - began))
        log.debug("%s took %.2f s", *self.done[-1])
        self._step = None
        return True

    def finish(self, call: Callable[[Step], None] = lambda step: step.work()) -> Summary:
        while self.advance(call):
            pass
        journal, day = self._journal, to_date(self.request.day)
        return Summary(
            journal.run_id, day, journal.outcome, journal.rows(), journal.seconds, self._report
        )

    def _all_steps(self) -> Generator[Step, None, None]:
        yield Step("select experiments", self._select)
        self._finished = 0
        for batch in batches(self._selected, self.request.day):
            yield Step("plan", partial(self._plan, batch))
            busy = [] if self.request.dry_run else [plan for plan in self._plans if plan.has_work]
            idle = [plan for plan in self._plans if self.request.dry_run or not plan.has_work]
            self._journal = self._journal.with_plans(idle, self._state)
            self._tell(idle)
            if busy:
                yield from self._compute(busy)
            self._open.close()
        if self.request.dry_run:
            return
        yield Step("record the run", self._record)
        if folder := self.project.keys.export:
            yield Step("export", partial(self._store.export, self.project.locate(folder)))
        if self.request.command == "run":
            yield Step("report", self._write_report)
        if self._locked:
            yield Step("publish", self._give_up)

    def _compute(self, plans: list[Plan]) -> Iterator[Step]:
        yield Step("read", partial(self._read, plans))
        try:
            for chunk in _chunks(plans, len(self.project.keys.exposures.dimensions)):
                yield Step("measure", partial(self._measure, chunk))
                yield Step("estimate", partial(self._estimate, chunk))
                yield Step("publish", partial(self._publish, chunk))
                self._tell(chunk)
        finally:
            if self._pass is not None:
                self._pass.shards.close()

    def _select(self) -> None:
        require_warehouse(self.project)
        self.project = with_registry(self.project)
        self.project.select(self.request.experiments)  # a wrong name need not wait for the lock
        if not self.request.dry_run and not self._holds_lock:
            self._held.enter_context(self._store.exclusive())
            self._holds_lock = True
        self._state = State.load(self._store)
        self._history = History(self.project, self._state.lifts)
        self._selected, rejected = select(self.project, self.request, self._state)
        self._journal = self._journal.with_rejected(rejected)

    def _plan(self, batch: list[Experiment]) -> None:
        # The warehouse stays open until it has been read, so that it cannot change in between.
        self._open.close()
        self._warehouse = self._open.enter_context(open_warehouse(self.project))
        if not self.request.dry_run and self._state.lacks_days(batch, self.request):
            loader = Thread(target=_load_engine)
            loader.start()
            self._open.callback(loader.join)
        self._plans = plan_batch(self._warehouse, batch, self.request, self._state, self._history)

    def _read(self, plans: list[Plan]) -> None:
        from abstats.pipeline import measuring  # a run with nothing to do never loads Numba

        self._pass: Pass | None = measuring.read(self._warehouse, plans)
        self._open.close()

    def _measure(self, plans: list[Plan]) -> None:
        busy = [plan for plan in plans if plan.touched]
        self._measured = self._pass.measure(busy) if self._pass else []

    def _estimate(self, plans: list[Plan]) -> None:
        from abstats.pipeline.assembly import assemble

        self._changes = assemble(
            plans, self._pass, self._measured, self._store, self._history, self._journal.run_id
        )
        self._measured = []

    def _publish(self, plans: list[Plan]) -> None:
        journal = self._journal.with_plans(plans, self._state)
        changes = journal.record(self._changes, "running", self.project, self._state)
        self._store.publish(changes, wait=False)
        self._journal = journal

    def _tell(self, plans: Sequence[Plan]) -> None:
        self._finished += len(plans)
        for watcher in self.watchers if plans or not self._finished else ():
            watcher(self._finished, len(self._selected))

    def _record(self) -> None:
        changes = self._journal.record(Changes(), self._journal.outcome, self.project, self._state)
        self._locked = self._store.publish(changes, wait=True)

    def _record_failure(self, reason: str) -> None:
        """Leave a trace in `runs`, if results are there already and can be written."""
        with contextlib.suppress(AbstatsError, OSError):
            store = Store(self.project, patient=False)
            if store.read("runs").height:
                changes = self._journal.record_run(Changes(), "failed", reason)
                store.publish(changes, wait=False)

    def _write_report(self) -> None:
        from abstats.report.site import write_report

        folder = self.project.locate(self.project.keys.report)
        if self._store.read("latest_decisions").height:
            self._report = write_report(self._store, folder)

    def _give_up(self) -> None:
        raise LockedError(
            f"{self._locked} The results are kept, and the next run publishes them without"
            " computing them again."
        )


def _load_engine() -> None:
    """Numba and SciPy take a second to load, which can pass while DuckDB surveys."""
    import_module("abstats.measure.kernels").scramble(np.zeros(1, np.int64))
    import_module("abstats.pipeline.assembly")
    import_module("abstats.report.site")


def _chunks(plans: list[Plan], dimensions: int) -> Iterator[list[Plan]]:
    chunk: list[Plan] = []
    days = cells = 0
    for plan in plans:
        own = len(plan.touched)
        size = own * len(plan.experiment.metrics) * (1 + limits.SEGMENTS * dimensions)
        if chunk and (days + own > _CHUNK_DAYS or cells + size > _CHUNK_CELLS):
            yield chunk
            chunk, days, cells = [], 0, 0
        chunk.append(plan)
        days, cells = days + own, cells + size
    yield chunk
