"""The commands that compute: demo, check, run, backfill and serve."""

import os
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abstats.cli import common
from abstats.cli.common import FAILED, PARTLY_FAILED, Config, complain, date_option
from abstats.concealing import conceal
from abstats.errors import RunFailedError

if TYPE_CHECKING:
    from abstats.config.project import Project
    from abstats.incremental.journal import Summary
    from abstats.incremental.request import Request

_PLANNED = {"computed": "compute", "kept": "keep", "dropped": "drop", "failed": "fail"}

Experiments = Annotated[
    list[str] | None,
    typer.Option("--experiment", metavar="NAME", help="Only this experiment. May be repeated."),
]
AcceptDeletions = Annotated[
    bool,
    typer.Option("--accept-deletions", help="After a large loss, restate from the rows left."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan, and write nothing.")]
NoPrefect = Annotated[
    bool, typer.Option("--no-prefect", help="Run the same stages without Prefect.")
]


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(
        "abstats-demo"
    ),
    no_prefect: NoPrefect = False,
) -> None:
    """Make a demo shop, run the nightly flow on it, and write the report.

    \b
    Example:
      abstats demo && cd abstats-demo && abstats show one_page_checkout
    """
    from abstats.incremental.request import Request
    from abstats.report.show import print_overview
    from abstats.report.terminal import say
    from abstats.store.store import Store
    from abstats.tools.demo.project import make_demo

    config, truths = make_demo(folder)
    project = common.project(config)
    say(f"Made a shop with {len(project.experiments)} experiments in {project.warehouse}.")
    _execute(project, Request("run"), no_prefect)
    say("")
    print_overview(Store(project).newest(("decisions", "results", "checks")), truths)
    say("")
    say(f"Next: abstats show one_page_checkout --config {folder / config.name}")


def check(
    offline: Annotated[
        bool, typer.Option("--offline", help="The config alone: no warehouse, and no secrets.")
    ] = False,
    config: Config = None,
) -> None:
    """Check the config against the warehouse.

    \b
    Examples:
      abstats check
      abstats check --offline --config analytics/abstats.toml
    """
    project = common.project(config)

    from abstats.report.summary import counted
    from abstats.tools.validate import check_offline, check_project

    found = check_offline(project) if offline else check_project(project)
    for prefix, messages in (("warning: ", found.warnings), ("error: ", found.errors)):
        for message in messages:
            named = message.startswith(conceal(str(project.path)))
            complain(
                message if named else conceal(f"{project.files.of(message)}: {message}"), prefix
            )
    if found.errors:
        raise typer.Exit(FAILED)
    size = f"{counted(found.experiments, 'experiment')} and {counted(found.metrics, 'metric')}"
    fit = ". The warehouse was not read" if offline else " fit the warehouse"
    print(f"{project.path.name} is ok: {size}{fit}.")


def run(
    day: Annotated[date | None, date_option("--date", "The last day. Default: yesterday.")] = None,
    experiments: Experiments = None,
    accept_deletions: AcceptDeletions = False,
    dry_run: DryRun = False,
    no_prefect: NoPrefect = False,
    config: Config = None,
) -> None:
    """Bring live experiments up to date, and write the report.

    \b
    Examples:
      abstats run
      abstats run --date 2026-03-14 --experiment new_checkout --dry-run
    """
    project = _project(config, "run", dry_run)

    from abstats.incremental.request import Request

    options = {"dry_run": dry_run, "accept_deletions": accept_deletions}
    _execute(project, Request("run", day, None, experiments or (), **options), no_prefect)


def backfill(
    first: Annotated[
        date | None, date_option("--from", "The first day. Default: the start.")
    ] = None,
    last: Annotated[date | None, date_option("--to", "The last day. Default: yesterday.")] = None,
    experiments: Experiments = None,
    final_only: Annotated[
        bool, typer.Option("--final-only", help="Only each experiment's last day in the range.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Recompute what looks fresh.")] = False,
    accept_deletions: AcceptDeletions = False,
    dry_run: DryRun = False,
    no_prefect: NoPrefect = False,
    config: Config = None,
) -> None:
    """Compute the missing and stale days of all experiments, past ones too.

    \b
    Examples:
      abstats backfill --final-only
      abstats backfill --from 2026-03-01 --to 2026-03-31 --force
    """
    project = _project(config, "backfill", dry_run)

    from abstats.incremental.request import Request

    options = final_only, force, dry_run, accept_deletions
    _execute(project, Request("backfill", last, first, experiments or (), *options), no_prefect)


def serve(
    cron: Annotated[
        str, typer.Option(help="When to run, in the config's time zone.")
    ] = "0 4 * * *",
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The server's port, without PREFECT_API_URL.")
    ] = 4200,
    name: Annotated[str, typer.Option(help="The deployments' name.")] = "abstats",
    config: Config = None,
) -> None:
    """Run the nightly flow on a schedule, until stopped. Needs no work pool or server.

    \b
    Example:
      abstats serve --cron "30 5 * * *"
    """
    project = common.project(config)

    from abstats.flows.serve import serve_project

    serve_project(project, cron, port, name)


def _project(config: Path | None, command: str, dry_run: bool) -> "Project":
    from abstats.notify.failures import telling_of_failure

    with telling_of_failure(config or common.shared.config, command, dry_run):
        return common.project(config)


def _execute(project: "Project", request: "Request", no_prefect: bool) -> None:
    from abstats.allocator import reuse_freed
    from abstats.notify.failures import telling_of_failure
    from abstats.pipeline import Runner, execute

    reuse_freed(project.keys.memory_limit)
    with (
        telling_of_failure(project.path, request.command, request.dry_run),
        common.progress("Experiments") as watch,
    ):
        if no_prefect or request.dry_run:
            summary = execute(project, request, Runner(watch))
        else:
            # The flow run keeps its full log. Here, errors are messages rather than tracebacks.
            os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
            from abstats.flows.launch import launch

            try:
                summary = launch(project, request, watch)
            except RunFailedError as error:
                summary = error.summary
    _print_summary(summary, request.dry_run)
    if summary.status != "completed":
        raise typer.Exit(PARTLY_FAILED if summary.status == "partial" else FAILED)


def _print_summary(summary: "Summary", dry_run: bool) -> None:
    from abstats.report.summary import headline, work_lines
    from abstats.report.terminal import print_table, say

    lines = work_lines(summary.work)
    if not dry_run:
        lines = [line for line in lines if line[3] != "computed"]
    else:
        lines = [(*line[:3], _PLANNED.get(line[3], line[3]), line[4]) for line in lines]
    if lines:
        print_table(["experiment", "days", "what", "outcome", "reason"], lines)
    say(headline(summary, planned=dry_run))
    if summary.report:
        say(conceal(f"Report: {summary.report / 'index.html'}"))
    for failure in summary.failures:
        complain(failure)


COMMANDS = (demo, check, run, backfill, serve)
