"""Running a project, and reading its results and its units, from Python."""

import logging
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

import polars as pl

from abstats.concealing import concealed_errors
from abstats.config.project import load_project
from abstats.errors import AbstatsError, RunFailedError, suggest
from abstats.incremental.journal import Summary
from abstats.incremental.request import Request
from abstats.notify.failures import telling_of_failure
from abstats.pipeline import Runner, execute
from abstats.store import schema
from abstats.store.store import Store


def run(
    config: str | Path | None = None,
    *,
    as_of: date | str | None = None,
    experiments: Sequence[str] = (),
    dry_run: bool = False,
    accept_deletions: bool = False,
) -> Summary:
    """Do what `abstats run --no-prefect` does. Raises RunFailedError if some of it failed."""
    options = {"dry_run": dry_run, "accept_deletions": accept_deletions}
    return _execute(config, Request("run", _date(as_of), None, _names(experiments), **options))


def backfill(
    config: str | Path | None = None,
    *,
    from_date: date | str | None = None,
    to_date: date | str | None = None,
    experiments: Sequence[str] = (),
    final_only: bool = False,
    force: bool = False,
    dry_run: bool = False,
    accept_deletions: bool = False,
) -> Summary:
    """Do what `abstats backfill --no-prefect` does. Raises RunFailedError if some of it failed."""
    days = _date(to_date), _date(from_date)
    options = final_only, force, dry_run, accept_deletions
    return _execute(config, Request("backfill", *days, _names(experiments), *options))


def results(
    config: str | Path | None = None,
    table: str = "latest_results",
    *,
    experiment: str | None = None,
) -> pl.DataFrame:
    """A result table or view, for all experiments or for one."""
    if table not in schema.names():
        raise AbstatsError(f"There is no table named {table!r}. {suggest(table, schema.names())}")
    store = Store(load_project(config))
    if experiment is None:
        return store.read(table)
    if "experiment" not in store.read(table, "false").columns:
        raise AbstatsError(f"{table} has no experiment column. Leave out experiment.")
    if experiment not in (names := store.read("experiments")["experiment"]):
        raise AbstatsError(f"There are no results for {experiment!r}. {suggest(experiment, names)}")
    return store.read(table, "experiment = ?", experiment)


def units(
    config: str | Path | None = None,
    experiment: str | None = None,
    *,
    as_of: date | str | None = None,
) -> pl.DataFrame:
    """The rows that `abstats units` writes. What that command warns of is logged."""
    from abstats.tools.units.reading import read_units

    if experiment is None:
        raise AbstatsError('Name the experiment, as in units("abstats.toml", "new_checkout").')
    with concealed_errors(), read_units(load_project(config), experiment, _date(as_of)) as table:
        for line in (*table.warnings, *table.faults):
            logging.getLogger("abstats").warning("%s", line)
        return table.rows.collect()


def plan(
    config: str | Path | None = None,
    *,
    metric: str,
    lift: float | None = None,
    days: int | None = None,
    experiment: str | None = None,
    traffic: str | None = None,
    where: str | None = None,
    traffic_share: float = 1,
    cluster: str | None = None,
    power: float = 0.8,
    variants: int | None = None,
    max_units: int = 1_000_000,
) -> pl.DataFrame:
    """The table of `abstats plan`, after a column that says whose traffic it models."""
    from abstats.tools.sizing import printing
    from abstats.tools.sizing.question import Question
    from abstats.tools.sizing.sizes import size_experiment

    question = Question(
        metric,
        lift,
        days,
        experiment,
        traffic,
        power,
        variants,
        max_units,
        cluster,
        where,
        traffic_share,
    )
    with concealed_errors():
        sizing = size_experiment(load_project(config), question)
    whose = {"traffic": printing.traffic(question, sizing)}
    counts = dict.fromkeys(["days", "planned_days"], pl.Int64)
    types = counts | dict.fromkeys(["units", "lift"], pl.Float64)
    return pl.DataFrame([whose | vars(size) for size in sizing.sizes], schema_overrides=types)


def _execute(config: str | Path | None, request: Request) -> Summary:
    with telling_of_failure(config, request.command, request.dry_run):
        summary = execute(load_project(config), request, Runner())
    if summary.failures and not request.dry_run:
        raise RunFailedError(summary)
    return summary


def _names(experiments: Sequence[str]) -> Sequence[str]:
    return [experiments] if isinstance(experiments, str) else experiments


def _date(value: date | str | None) -> date | None:
    if not isinstance(value, str):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value)
    except ValueError:
        raise AbstatsError(f"{value!r} is not a date such as 2026-03-01.") from None
