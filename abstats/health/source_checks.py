"""Health checks on the tables that are read: whether they are fresh, and hold the exposed ids."""

from collections.abc import Iterator, Sequence

import numpy as np

from abstats.config.calendar import DAY, Calendar, to_date
from abstats.config.experiments import closing, day_before
from abstats.config.metrics import LINKS
from abstats.health.check import Check
from abstats.health.matching import Match, Matches, check_links
from abstats.incremental.fingerprints import earliest_day
from abstats.incremental.plan import Plan
from abstats.stats.freshness import Silence, silence
from abstats.stats.unit_counts import UnitCounts
from abstats.statuses import EXPOSURES_SUBJECT
from abstats.warehouse.streams import GAP_HISTORY_DAYS, Stream

_EMPTY_DAYS = 3  # a source that has no rows at all is given this long
# A rare event takes a while to reach its first exposed unit. Ids that look alike get this long.
_UNMATCHED_UNITS, _UNMATCHED_DAYS = 1000, 7


def check_sources(plan: Plan, counts: UnitCounts, matches: Matches) -> Iterator[Check]:
    experiment, days = plan.experiment, plan.touched
    yield from _exposures(plan, days)
    usable = [m for m in experiment.metrics.values() if not plan.inputs.fault(m)]
    usable = [metric for metric in usable if not plan.inputs.loss(metric)]
    calendar = plan.inputs.project.calendar
    read = {source for metric in usable for source in metric.sources}
    for source in sorted(read.union(experiment.entry_sources)):
        users = (metric for metric in usable if source in metric.sources)
        stop = max((closing(metric, experiment.stop) for metric in users), default=experiment.stop)
        last = day_before(stop, calendar)
        fresh = list(_freshness(plan, source, days, stop, counts))
        if source == LINKS:  # a test's links dry up by themselves, as its units sign in
            fresh = [check._replace(status=check.status.replace("fail", "warn")) for check in fresh]
        yield from fresh
        if match := matches.get(source, {}).get(experiment.name):
            for day, source_check in zip(days, fresh, strict=True):
                # With no rows in the source, there is nothing that a unit could have matched.
                units = counts.ever[:, day - counts.first_day].sum() * (
                    source_check.statistic is not None
                )
                yield _unit_match(source, day, min(day, last), match, units, counts.first_day)


def _silence(stream: Stream, days: range, stop: int, calendar: Calendar) -> Silence:
    """No rows are due from the instant `stop` on."""
    rows, quiet = np.zeros(len(days), np.int64), np.zeros(len(days))
    within = np.flatnonzero((stream.days >= days.start) & (stream.days < days.stop))
    at = stream.days[within] - days.start
    rows[at] = stream.rows[within]
    if not stream.daily:
        ends = np.array([calendar.midnight(day + 1) for day in stream.days[within]], np.int64)
        quiet[at] = (ends - stream.last[within]) / DAY
    return silence(rows, quiet, max(calendar.midnight(days.stop) - stop, 0) / DAY)


def _exposures(plan: Plan, days: Sequence[int]) -> Iterator[Check]:
    experiment = plan.experiment
    span = range(experiment.first_day, min(days[-1], experiment.end_day) + 1)
    quiet = _silence(plan.inputs.exposures, span, experiment.stop, plan.inputs.project.calendar)
    for day in days:
        at = min(day, experiment.end_day) - span.start
        lag, latest = float(quiet.days[at]), to_date(span.start + quiet.latest[at])
        if plan.inputs.cut is not None and day >= plan.inputs.cut:
            status, cut = "fail", to_date(plan.inputs.cut)
            message = (
                f"The exposure table and a source both begin on {cut}, well after the start, so"
                " older rows look purged and units would seem to enter late. Restore them or, if"
                f" the experiment really began then, set start_date = {cut}."
            )
        elif np.isnan(lag):
            status = "warn"
            message = (
                f"No exposure to {experiment.key!r} has been logged since its start. Check its"
                " name and dates against the exposure table."
            )
        elif quiet.overdue[at] and quiet.came_daily[at] and lag >= 1:
            status = "warn"
            message = (
                f"Exposures came daily but stopped on {latest}. Check their load, or set end_date"
                " if the experiment is over."
            )
        else:
            status, message = "ok", f"The latest exposure was on {latest}."
        yield Check(day, "source_freshness", EXPOSURES_SUBJECT, status, message, lag)


def _freshness(
    plan: Plan, source: str, days: Sequence[int], stop: int, counts: UnitCounts
) -> Iterator[Check]:
    first = earliest_day(plan.experiment, plan.inputs.exposures) - GAP_HISTORY_DAYS
    calendar = plan.inputs.project.calendar
    span = range(first, min(days[-1], day_before(stop, calendar)) + 1)
    quiet = _silence(plan.inputs.survey.sources[source], span, stop, calendar)
    first_entry = counts.first_day + int(counts.entered.any(axis=0).argmax())
    begins = first + int((quiet.latest >= 0).argmax())
    for day in days:
        needed = min(day, span[-1])
        at = needed - first
        lag, latest = float(quiet.days[at]), to_date(first + quiet.latest[at])
        if np.isnan(lag):
            status = "fail" if needed - counts.first_day + 1 >= _EMPTY_DAYS else "warn"
            message = (
                f"{source} has no rows from {to_date(first)} to {to_date(needed)}. Check its load,"
                " its time column, and whether old rows were purged."
            )
            yield Check(day, "source_freshness", source, status, message)
            continue
        if quiet.overdue[at]:
            status = "fail"
            message = (
                f"{source} has not reached {to_date(needed)}: its latest row is from {latest},"
                f" {lag:.1f} days before that day's end, and its usual gap is at most"
                f" {quiet.usual[at]:.1f}. Load the missing rows; the next run restates these days."
            )
        elif quiet.came_daily[at] and begins > first_entry + 2 + 2 * quiet.usual[at]:
            status = "warn"
            message = (
                f"{source} begins on {to_date(begins)}, after the first exposure. If older rows"
                " were purged or never logged, its metrics cover only part of the experiment."
            )
        else:
            status, message = "ok", f"The latest row of {source} was on {latest}."
        yield Check(day, "source_freshness", source, status, message, lag)


def _unit_match(source: str, day: int, read_to: int, match: Match, units: int, start: int) -> Check:
    if match.shared <= read_to:
        return Check(day, "unit_match", source, "ok", f"Exposed ids appear in {source}.")
    if not units:
        return Check(day, "unit_match", source, "ok", f"There is nothing to match in {source} yet.")
    if match.alike <= read_to and units < _UNMATCHED_UNITS and day - start < _UNMATCHED_DAYS:
        message = f"No exposed id appears in {source} yet, which can be chance with so few units."
        return Check(day, "unit_match", source, "warn", message)
    message = (
        f"No exposed id appears in {source}. Check that sources.{source}.unit holds the same ids"
        " as exposures.unit, written the same way."
    )
    if match.is_linked:
        message = f"No exposed id appears in {source}. {check_links(source)}"
    return Check(day, "unit_match", source, "fail", message)
