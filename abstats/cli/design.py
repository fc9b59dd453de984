"""The commands for designing experiments: plan and aa."""

from typing import Annotated

import typer

from abstats import limits
from abstats.cli import common
from abstats.cli.common import PARTLY_FAILED, Config, complain

Experiment = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Whose units to use. Default: the latest with exposures."),
]
MaxUnits = Annotated[
    int, typer.Option(min=1000, help="Past about this many units, read only a share of them.")
]


def plan(
    metric: Annotated[str, typer.Option(metavar="NAME", help="Any metric in the config.")],
    lift: Annotated[
        float | None, typer.Option(help="The lift to detect: 0.02 is +2%, and -0.02 is -2%.")
    ] = None,
    days: Annotated[
        int | None,
        typer.Option(min=1, max=limits.DAYS, help="Find the lift that so many days detect."),
    ] = None,
    experiment: Experiment = None,
    traffic: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Take this source's recent rows as the exposures."),
    ] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="Only the exposures, or --traffic rows, that meet this."),
    ] = None,
    traffic_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The test gets this share of them: 0.2 is 20%.")
    ] = 1,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Size a test that randomises this column's values."),
    ] = None,
    power: Annotated[float, typer.Option(help="The chance of detecting the lift.")] = 0.8,
    variants: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=limits.VARIANTS,
            help="Equal arms, counting control. Default: the experiment's split.",
        ),
    ] = None,
    max_units: MaxUnits = 1_000_000,
    config: Config = None,
) -> None:
    """Find the days and units that a lift needs, or the lift that some days detect.

    \b
    Examples:
      abstats plan --metric revenue --lift 0.02
      abstats plan --metric conversion --days 14 --variants 3
      abstats plan --metric revenue --lift 0.05 --traffic visits
      abstats plan --metric revenue --lift 0.05 --where "country = 'US'" --traffic-share 0.2
      abstats plan --metric revenue --days 28 --traffic visits --cluster city
    """
    from abstats.tools.sizing.question import Question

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
    project = common.project(config)

    from abstats.tools.sizing.printing import print_sizing
    from abstats.tools.sizing.sizes import size_experiment

    print_sizing(question, size_experiment(project, question))


def aa(
    experiment: Experiment = None,
    splits: Annotated[int, typer.Option(min=1, max=100_000, help="How many random splits.")] = 1000,
    max_units: MaxUnits = 25_000,
    config: Config = None,
) -> None:
    """Split real units again at random, and count each metric's false alarms.

    \b
    Examples:
      abstats aa
      abstats aa --experiment new_checkout --splits 200
    """
    project = common.project(config)

    from abstats.tools.aa.printing import print_trial
    from abstats.tools.aa.trial import run_aa

    with common.progress("Splits") as watch:
        trial = run_aa(project, experiment, splits, max_units, watch)
    print_trial(trial)
    for fault in trial.faults:
        complain(fault)
    if trial.faults:
        raise typer.Exit(PARTLY_FAILED)


COMMANDS = (plan, aa)
