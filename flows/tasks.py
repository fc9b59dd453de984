"""Showing a run's steps as Prefect tasks, with retries, logs, progress and a summary."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from prefect import get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE

from abstats.config.project import Project
from abstats.errors import AbstatsError, RunFailedError, TransientError
from abstats.pipeline.run import Run, Step, Summary
from abstats.plan.request import Request
from abstats.report.summary import summary_markdown

RETRY_DELAYS = [2.0, 10.0]


class HeadStart(NamedTuple):
    """A run that began while Prefect was starting, and the error that stopped it, if one did."""

    run: Run
    error: Exception | None


head_start: ContextVar[HeadStart | None] = ContextVar("head_start", default=None)


def execute(project: Project, request: Request) -> Summary:
    """Carry out the request within a flow. Raises after writing the rest if any of it failed."""
    with contextlib.ExitStack() as stack:
        run, error = head_start.get() or (stack.enter_context(Run(project, request)), None)
        logger = stack.enter_context(_forwarded_logs())
        for name, seconds in run.done:
            _as_task(Step(name, lambda: None))
            logger.info("%s took %.1f s, while Prefect was starting.", name, seconds)
        if error is not None and not _may_pass(error):
            raise error
        bar: Any = create_progress_artifact(0.0, description="Experiments done")

        def show_progress(done: int, total: int) -> None:
            logger.info("%d of %d experiments done.", done, total)
            if done < total:
                update_progress_artifact(bar, 100 * done / total)

        run.watchers.append(show_progress)
        summary = run.finish(_as_task)
    update_progress_artifact(bar, 100.0)
    create_markdown_artifact(summary_markdown(summary), key=f"abstats-{request.command}-summary")
    if summary.report is not None:
        digest = (summary.report / "digest.md").read_text(encoding="utf-8")
        create_markdown_artifact(digest, key="abstats-digest")
    if summary.failures:
        raise RunFailedError(summary)
    return summary


def _may_pass(error: object) -> bool:
    """Bad input fails the same way every time, and a lock has already been waited for."""
    return isinstance(error, TransientError) or not isinstance(error, AbstatsError)


def _as_task(step: Step) -> None:
    # The work is a closure, so that Prefect neither hashes nor walks its arguments.
    @task(
        name=step.name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda task, task_run, state: _may_pass(state.data),
    )
    def stage() -> None:
        step.work()

    stage()


@contextlib.contextmanager
def _forwarded_logs() -> Iterator[Any]:
    """Copy abstats's own log into the flow run's."""
    logger = get_run_logger()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            logger.log(record.levelno, "%s", record.getMessage())

    handler, source = Forward(logging.INFO), logging.getLogger("abstats")
    source.addHandler(handler)
    try:
        yield logger
    finally:
        source.removeHandler(handler)
