"""Options and output that several commands share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from abstats.config.project import Project

PARTLY_FAILED, FAILED = 1, 2

Config = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="PATH", help="The config. Default: $ABSTATS_CONFIG, or ./abstats.toml."
    ),
]


@dataclass
class _Shared:
    config: Path | None = None  # --config, when it comes before the command


shared = _Shared()


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date such as 2026-03-01.") from None


def date_option(flag: str, help_text: str) -> Any:
    return typer.Option(flag, metavar="YYYY-MM-DD", parser=_parse_date, help=help_text)


def project(config: Path | None) -> "Project":
    from abstats.config.project import load_project

    return load_project(config or shared.config)


def complain(message: str, prefix: str = "error: ") -> None:
    from abstats.report.text import printable

    for line in message.split("\n"):
        print(f"{prefix}{printable(line)}", file=sys.stderr)


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar in a terminal, and otherwise a plain line for each step forward, on standard error."""
    if not sys.stderr.isatty():
        told = False

        def tell(done: int, total: int) -> None:
            nonlocal told
            if told := told or 0 < done < total:  # work that ends in one step needs no lines
                complain(f"{label}: {done} of {total}", "")

        yield tell
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        SpinnerColumn,
        TimeElapsedColumn,
    )

    columns = SpinnerColumn(), label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
