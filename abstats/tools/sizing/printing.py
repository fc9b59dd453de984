"""What `abstats plan` prints."""

from abstats.percent import percent
from abstats.report import text
from abstats.report.summary import counted
from abstats.report.terminal import print_table, say
from abstats.tools.sizing.question import Question
from abstats.tools.sizing.sizes import FURTHEST_DAYS, Size, Sizing


def print_sizing(question: Question, sizing: Sizing) -> None:
    design, metric, scope = sizing.design, sizing.experiment.primary, sizing.scope
    noun = "clusters" if design.clustered else "units"
    say(traffic(question, sizing))
    if question.experiment is None and question.traffic is None:
        say("If your test will reach other units, choose --experiment, --traffic or --where.")
    say("")
    goal = (
        f"What a lift of {percent(question.lift)} in {metric.name} needs"
        if question.lift is not None
        else f"The lift in {metric.name} that {counted(question.days or 0, 'day')} can detect"
    )
    say(
        f"{goal}, with power {design.power * 100:g}% at alpha {design.alpha:g}, for"
        f" {design.comparisons + 1} variants ({design.control_share:.0%} of {noun} in control,"
        f" {design.treated_share:.0%} in the smallest other):"
    )
    say("")
    rows = [_size_row(size, len(scope.days), noun) for size in sizing.sizes]
    numbers = ["days", "planned_days", noun, "lift"]
    print_table(["CUPED", *numbers, "note"], rows, numbers)
    say("")
    mean = text.number(sizing.mean, metric.format, metric.type)
    cuped = (
        f"CUPED removed {sizing.variance_reduction:.0%} of the variance"
        if any(size.cuped != "off" for size in sizing.sizes)
        else "CUPED does not apply"
    )
    say(f"By day {len(scope.days)} the mean was {mean}, and {cuped}.")
    if design.clustered:
        cluster = sizing.experiment.keys.cluster
        one = f"a value of {cluster}" if cluster else "a period, in all of its places"
        say(f"A cluster is {one}. Errors measured on a few dozen can be a third out.")
    say(
        "Set planned_days before the experiment starts, since the bar is lowest on the plan's last"
        " day. Without it the plan runs to end_date, or for 28 days."
    )
    if any((size.days or FURTHEST_DAYS) > len(scope.days) for size in sizing.sizes):
        say(f"Past day {len(scope.days)}, new {noun} and variance are extrapolated: a rough guide.")


def traffic(question: Question, sizing: Sizing) -> str:
    """Whose traffic is modelled."""
    scope, experiment = sizing.scope, sizing.experiment
    if question.traffic is not None:
        origin, where = f"each unit's first row in {scope.name}", question.where
    else:
        origin, where = f"the experiment {scope.name}", experiment.keys.where
    origin += f" where {' '.join(where.split())}" if where else ""
    origin += f", once triggered by {experiment.trigger.name}" if experiment.trigger else ""
    found = f"Traffic is from {origin}: {scope.extent}."
    if scope.buckets > 1:
        found += f" One unit in {scope.buckets:,} was read, and the traffic scaled up."
    if question.traffic_share < 1:
        noun = "clusters" if experiment.is_clustered else "units"
        found += f" The test gets {question.traffic_share * 100:g}% of the {noun}."
    return found


def _size_row(size: Size, measured_days: int, noun: str) -> list[str]:
    note = ""
    if size.units is None or size.lift is None:
        note = "out of reach"
    elif size.days is None:
        note = f"the {noun} that {FURTHEST_DAYS} days would need; this traffic brings fewer"
    elif size.days > measured_days:
        note = "extrapolated"
    return [
        size.cuped,
        f"over {FURTHEST_DAYS}" if size.days is None else f"{size.days:,}",
        text.MISSING if size.planned_days is None else f"{size.planned_days:,}",
        text.MISSING if size.units is None else f"{float(f'{size.units:.3g}'):,.0f}",
        text.MISSING if size.lift is None else f"{float(f'{size.lift * 100:.3g}'):+,g}%",
        note,
    ]
