"""The commands that read stored results."""

from datetime import date
from typing import Annotated

import typer

from abstats.cli import common
from abstats.cli.common import Config, date_option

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
    from abstats.warehouse.store import Store

    show(Store(common.project(config)), experiment, day)


COMMANDS = (show,)
