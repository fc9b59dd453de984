"""The keys that make a unit enter after its exposure: `trigger` and `measure_from`."""

from collections.abc import Mapping
from dataclasses import replace

from abstats.config.calendar import Calendar
from abstats.config.errors import Fault
from abstats.config.keys import ADAPTIVE, ExperimentKeys
from abstats.config.metrics import Metric
from abstats.errors import suggest

_BY_ENTRY_DAY = (
    'cannot go with split = "adaptive", which compares units by the day of their exposure. Remove'
    " it, and every exposed unit counts from its exposure."
)


def trigger_of(keys: ExperimentKeys, metrics: Mapping[str, Metric], fault: Fault) -> Metric | None:
    if (name := keys.trigger) is None:
        return None
    if name not in metrics:
        raise fault("trigger", f"no metric is named {name!r}. {suggest(name, metrics)}")
    if not metrics[name].counts_rows:
        raise fault("trigger", f"{name!r} must be a mean or a proportion of a source.")
    if keys.split == ADAPTIVE:
        raise fault("trigger", _BY_ENTRY_DAY)
    return replace(metrics[name], covariates=())


def measure_from_of(
    keys: ExperimentKeys, calendar: Calendar, start: int, stop: int, fault: Fault
) -> int | None:
    if keys.measure_from is None:
        return None
    if keys.kind != "holdout":
        raise fault("measure_from", 'needs kind = "holdout" beside it.')
    if not start <= (instant := calendar.instant(keys.measure_from)) < stop:
        raise fault("measure_from", "must lie between start_date and end_date.")
    if keys.split == ADAPTIVE:
        raise fault("measure_from", _BY_ENTRY_DAY)
    if (keys.phases or [])[1:] and not keys.sticky:
        message = "needs sticky = true beside phases, or a unit counts only until its phase ends."
        raise fault("measure_from", message)
    return instant
