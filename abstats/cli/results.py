"""The commands that read stored results, and the units behind them."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from abstats.cli import common
from abstats.cli.common import PARTLY_FAILED, Config, complain, date_option
from abstats.concealing import conceal

Day = Annotated[date | None, date_option("--date", "As of this day. Default: the newest.")]


def show(
    experiment: Annotated[str | None, typer.Argument(help="Default: all, in brief.")] = None,
    day: Day = None,
    config: Config = None,
) -> None:
    """Print stored results.

    \b
    Examples:
      abstats show
      abstats show new_checkout --date 2026-03-14
    """
    from abstats.report.show import show
    from abstats.store.store import Store

    show(Store(common.project(config)), experiment, day)


def changes(
    experiment: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    first: Annotated[
        date | None,
        date_option("--from", "The first night. Default: a week ago, or all of one experiment's."),
    ] = None,
    config: Config = None,
) -> None:
    """Print what readers saw each night, what moved, and why.

    \b
    Examples:
      abstats changes
      abstats changes new_checkout --from 2026-03-14
    """
    from abstats.report.changes_table import print_changes
    from abstats.store.store import Store

    print_changes(Store(common.project(config)), experiment, first)


def report(
    day: Day = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder to write. Default: the config's `report`."),
    ] = None,
    config: Config = None,
) -> None:
    """Write the HTML report and the digest from stored results.

    \b
    Examples:
      abstats report
      abstats report --date 2026-03-14 --out march-14
    """
    from abstats.report.site import write_report
    from abstats.report.text import printable
    from abstats.store.store import Store

    project = common.project(config)
    url = None if out else project.keys.report_url
    folder = write_report(Store(project), out or project.locate(project.keys.report), day, url)
    print(f"Report: {printable(conceal(str(folder / 'index.html')))}")
    print(f"Digest: {printable(conceal(str(folder / 'digest.md')))}")


def units(
    experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ending in .parquet or .csv.")],
    day: Day = None,
    config: Config = None,
) -> None:
    """Write the units behind an experiment's results, a row each.

    It prints the analyze commands that give the same estimates from that file.

    \b
    Examples:
      abstats units new_checkout --out units.parquet
      abstats units new_checkout --date 2026-03-14 --out units.csv
    """
    project, out = common.project(config), out.expanduser()

    from abstats.config.calendar import to_date
    from abstats.report.summary import counted
    from abstats.report.text import printable
    from abstats.tools.units.commands import analyze_commands
    from abstats.tools.units.output import refuse_target, write_units
    from abstats.tools.units.reading import read_units

    refuse_target(project, out)
    with read_units(project, experiment, day) as table:
        write_units(table, out)
        commands, notes = analyze_commands(table, out)
    lines = [f"{out}: {counted(table.units, 'unit')} of {experiment}, as of {to_date(table.day)}."]
    if not table.is_stored:
        lines.append("No results are stored for that day.")
    elif not (table.warnings or table.faults):
        lines.append("The stored results were computed from the same rows and definitions.")
    if commands:
        lines.append(
            "analyze gives each estimate, interval, p-value and posterior. It has no plan or"
            " history, so not the corrected, sequential, shrunk and total columns, or the decision."
        )
    # As comments, so that the whole output is a script.
    for line in (*lines, *notes):
        print(f"# {printable(line)}")
    for command in commands:
        print(printable(command))
    for warning in table.warnings:
        complain(warning, prefix="warning: ")
    for fault in table.faults:
        complain(fault)
    if table.faults:
        raise typer.Exit(PARTLY_FAILED)


COMMANDS = (show, changes, report, units)
