"""A run or a backfill, as a series of named steps that a flow can show and retry."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl

from abstats import limits
from abstats.config.experiments import Experiment
from abstats.config.project import Project
from abstats.errors import AbstatsError, LockedError
from abstats.pipeline import records
from abstats.pipeline.history import History
from abstats.pipeline.planning import plan_batch
from abstats.pipeline.state import State
from abstats.plan.planner import Plan
from abstats.plan.request import Request, batches
from abstats.warehouse import schema
from abstats.warehouse.changes import Changes
from abstats.warehouse.reader import open_warehouse, with_registry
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
    work: pl.DataFrame  # its rows of `runs`
    seconds: float
    report: Path | None = None
    all_failed: bool = False

    @property
    def failures(self) -> list[str]:
        """Each distinct error. The rest of the work was written."""
        failed = self.work.filter(pl.col("status") == "failed")
        return failed["reason"].unique(maintain_order=True).to_list()


class Run:
    def __init__(
        self, project: Project, request: Request, progress: Callable[[int, int], None] | None = None
    ) -> None:
        """`progress` is told how many experiments are done, and how many there are."""
        self.project, self.request = project, request.dated(project.calendar)
        self.progress = progress
        self.done: list[tuple[str, float]] = []  # steps, with their seconds
        self._started, self._clock = datetime.now(UTC).replace(tzinfo=None), time.monotonic()
        self.run_id = f"{self._started:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
        self._store = Store(project)
        self._steps = self._all_steps()
        self._step: Step | None = None
        self._work: list[records.Row] = []
        self._experiments: dict[str, records.Row] = {}  # rows of `experiments` from this run
        self._any_sound = False
        self._holds_lock = False
        self._report: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with contextlib.closing(self._steps):
            if error is not None and self._holds_lock and not isinstance(error, LockedError):
                self._open.close()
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
        assert self.request.to_date is not None
        work = self._run_rows(self._work)
        all_failed = "failed" in work["status"] and not self._any_sound
        seconds = time.monotonic() - self._clock
        return Summary(self.run_id, self.request.to_date, work, seconds, self._report, all_failed)

    def _all_steps(self) -> Generator[Step, None, None]:
        with contextlib.ExitStack() as held, contextlib.ExitStack() as self._open:
            yield Step("select experiments", partial(self._select, held))
            for batch in batches(self._selected, self.request.day):
                yield Step("plan", partial(self._plan, batch))
                if not self.request.dry_run:
                    yield from self._batch_steps()
                self._open.close()
            if not self.request.dry_run:
                yield Step("record the run", self._record)
                if self.project.keys.export:
                    yield Step("export", self._export)
                if self.request.command == "run":
                    yield Step("report", self._write_report)
                if self._locked:
                    raise LockedError(
                        f"{self._locked} The results are kept, and the next run publishes them"
                        " without computing them again."
                    )

    def _batch_steps(self) -> Iterator[Step]:
        busy = [plan for plan in self._plans if plan.touched or plan.drop_days]
        self._advance_progress([plan for plan in self._plans if not (plan.touched or plan.drop_days)])
        if not busy:
            return
        yield Step("read", partial(self._read, busy))
        try:
            for chunk in self._chunks(busy):
                yield Step("measure", partial(self._measure, chunk))
                yield Step("estimate", partial(self._estimate, chunk))
                yield Step("publish", partial(self._publish, chunk))
                self._advance_progress(chunk)
        finally:
            if self._pass is not None:
                self._pass.shards.close()

    def _select(self, held: contextlib.ExitStack) -> None:
        request = self.request
        self.project = project = with_registry(self.project)
        candidates = project.select(request.experiments)
        if not candidates and not project.rejected:
            raise AbstatsError(f"{project.path}: defines no experiments. Add [experiments.NAME].")
        if not project.warehouse.is_file():
            raise AbstatsError(f"{project.path}: warehouse: no file at {project.warehouse}.")
        if not request.dry_run and not self._holds_lock:
            held.enter_context(self._store.exclusive())
            self._holds_lock = True
        self._state = state = State.load(self._store)
        self._history = History(project, state.lifts)
        self._stored = {row["experiment"]: row for row in state.experiments.iter_rows(named=True)}
        closed = state.closed
        taken = [e for e in candidates if request.takes(e, closed, state.last_run)]
        rejected = {
            name: reason
            for name, reason in project.rejected.items()
            if not request.experiments or name in request.experiments
        } | {
            e.name: f"experiments.{e.name}: runs for more than {limits.DAYS:,} days, which is the"
            " limit. Check start_date, or set end_date."
            for e in taken
            if request.days(e).stop - e.first_day > limits.DAYS
        }
        self._selected = [experiment for experiment in taken if experiment.name not in rejected]
        self._work = [{"experiment": n, "status": "failed", "reason": r} for n, r in rejected.items()]
        self._finished = 0
        left = [e for e in candidates if request.days(e) and e.name not in closed and e not in taken]
        if left:
            log.warning(
                "%d ended experiments have no results, such as %r. `abstats backfill` computes them.",
                len(left),
                left[0].name,
            )

    def _plan(self, batch: list[Experiment]) -> None:
        # The warehouse stays open until it has been read, so that it cannot change in between.
        self._open.close()
        self._warehouse = self._open.enter_context(open_warehouse(self.project))
        self._plans = plan_batch(self._warehouse, batch, self.request, self._state, self._history)
        for plan in self._plans:
            inputs = plan.inputs
            self._any_sound |= not all(map(inputs.fault, plan.experiment.metrics.values()))
            if self.request.dry_run or not (plan.touched or plan.drop_days):
                self._note(plan)

    def _read(self, plans: list[Plan]) -> None:
        from abstats.pipeline import measuring

        self._pass: Pass | None = None
        if address := self.project.keys.dask_scheduler:
            from abstats.pipeline.cluster import ClusterShards

            self._pass = measuring.read(self._warehouse, plans, partial(ClusterShards, address))
        else:
            self._pass = measuring.read(self._warehouse, plans)
        self._open.close()

    def _chunks(self, plans: list[Plan]) -> Iterator[list[Plan]]:
        segments = 1 + limits.SEGMENTS * len(self.project.keys.exposures.dimensions)
        chunk: list[Plan] = []
        days = cells = 0
        for plan in plans:
            own = len(plan.touched)
            size = own * len(plan.experiment.metrics) * segments
            if chunk and (days + own > _CHUNK_DAYS or cells + size > _CHUNK_CELLS):
                yield chunk
                chunk, days, cells = [], 0, 0
            chunk.append(plan)
            days, cells = days + own, cells + size
        yield chunk

    def _measure(self, plans: list[Plan]) -> None:
        busy = [plan for plan in plans if plan.touched]
        self._measured = self._pass.measure(busy) if self._pass else []

    def _estimate(self, plans: list[Plan]) -> None:
        from abstats.pipeline.assembly import assemble

        self._changes = assemble(
            plans, self._pass, self._measured, self._store, self._history, self.run_id
        )
        self._measured = []

    def _publish(self, plans: list[Plan]) -> None:
        work, experiments = list(self._work), dict(self._experiments)
        try:
            for plan in plans:
                self._note(plan)
            self._store.publish(self._with_records(self._changes, "running"), wait=False)
        except BaseException:
            self._work, self._experiments = work, experiments
            raise

    def _note(self, plan: Plan) -> None:
        experiment, day = plan.experiment, self.request.day
        self._work += records.work_rows(plan)
        self._experiments[experiment.name] = records.experiment_row(
            experiment, day, records.is_complete(plan, day), self._stored.get(experiment.name)
        )

    def _advance_progress(self, plans: Sequence[Plan]) -> None:
        self._finished += len(plans)
        if plans:
            log.info("%d of %d experiments done.", self._finished, len(self._selected))
        if self.progress:
            self.progress(self._finished, len(self._selected))

    def _record(self) -> None:
        failed = any(row["status"] == "failed" for row in self._work)
        status = "completed" if not failed else "partial" if self._any_sound else "failed"
        self._changes = self._with_records(Changes(), status)
        self._locked = self._store.publish(self._changes, wait=True)

    def _record_failure(self, reason: str) -> None:
        """Leave a trace in `runs`, if results are there already and can be written."""
        with contextlib.suppress(AbstatsError, OSError):
            if self._store.read("runs").height:
                self._store.publish(self._with_runs(Changes(), "failed", reason), wait=False)

    def _with_records(self, changes: Changes, status: str) -> Changes:
        fresh = schema.frame("experiments", self._experiments.values())
        others = self._state.experiments.join(fresh, on="experiment", how="anti")
        experiments = pl.concat([fresh, records.relabelled(self.project, others)])
        changes.replace("experiments", experiments.select("experiment"), experiments)
        metrics = records.metric_rows(self.project)
        changes.replace("metrics", metrics.select("metric"), metrics)
        streams, days = (schema.frame("source_days", rows) for rows in self._state.ledger.updated())
        changes.replace("source_days", streams.select("source", "experiment"), days)
        return self._with_runs(changes, status)

    def _with_runs(self, changes: Changes, status: str, reason: str | None = None) -> Changes:
        request = self.request
        whole: dict[str, Any] = {
            "from_day": request.from_date and (request.from_date - date(1970, 1, 1)).days,
            "to_day": request.day,
            "status": status,
            "reason": reason,
            "part": "selected experiments" if request.experiments else None,
        }
        rows = self._run_rows([whole, *self._work])
        changes.replace("runs", rows.select("run_id"), rows)
        return changes

    def _run_rows(self, rows: list[records.Row]) -> pl.DataFrame:
        return schema.frame("runs", rows).with_columns(
            run_id=pl.lit(self.run_id),
            command=pl.lit(self.request.command),
            started_at=pl.lit(self._started),
            seconds=pl.lit(time.monotonic() - self._clock),
        )

    def _export(self) -> None:
        self._store.export(self.project.locate(str(self.project.keys.export)))

    def _write_report(self) -> None:
        pass
