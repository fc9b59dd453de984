"""Each experiment's unit, control, dates and metrics, from its exposures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from abstats import limits
from abstats.naming import as_name
from abstats.tools.init import names
from abstats.tools.init.metrics import SuggestedMetric
from abstats.tools.init.sources import Source
from abstats.warehouse.entrants import Arm, IdUse

_QUIET_DAYS = 3  # without exposures, after which an experiment has stopped
_ONE_OFF_DAYS = 2  # exposures within this span are one send, whose effects come later
_FOLLOW_UP_DAYS = 28
_MOST_ROWS = 0.9


@dataclass
class Experiment:
    name: str
    variants: list[str]
    unassigned: list[str]  # the variants that seem to mean "not in the test"
    last: date
    unit_type: str = ""
    start: date = date.max
    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)  # each with a remark
    hints: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # for the terminal
    fault: str | None = None  # why it is commented out

    @property
    def control(self) -> str:
        best = min(self.variants, key=lambda n: (names.rank(n, names.CONTROL), len(n), n))
        return best if names.has(best, names.CONTROL) else min(self.variants)


def group_arms(arms: Sequence[Arm]) -> Iterator[Experiment]:
    lasts: dict[str, dict[str, date]] = {}
    for name, spelling, last in sorted(arms, key=lambda arm: arm.last):
        lasts.setdefault(name, {})[as_name(spelling)] = last
    for name, own in sorted(lasts.items()):
        unassigned = _unassigned(list(own))
        variants = sorted(set(own) - set(unassigned))
        yield Experiment(name, variants, unassigned, max(own[variant] for variant in variants))


def variants_to_ignore(experiments: Sequence[Experiment]) -> list[str]:
    """The list holds for every experiment, so it spares any name that one has as a treatment."""
    treatments = {name for e in experiments for name in e.variants if name != e.control}
    return sorted({name for e in experiments for name in e.unassigned} - treatments)


def _unassigned(variants: list[str]) -> list[str]:
    words = [*names.UNASSIGNED, *names.SWITCHED_OFF]
    if not any(names.has(name, names.SURE_CONTROL) for name in variants):
        words = names.UNASSIGNED
        if "true" in map(str.lower, variants):
            words = [word for word in words if word != "false"]
    found = [name for name in variants if name.lower() in words]
    return found if len(variants) - len(found) >= 2 else []


def randomised_type(uses: Mapping[str, IdUse], people: Sequence[str]) -> str:
    """The likeliest type of id that nearly all rows have, unless another keeps its variant better.

    A test on devices gives both variants to users who have two, and a test on users does the same
    to shared devices. `people` are the types that name a person or a device.
    """
    most = max(use.rows for use in uses.values())
    own = [kind for kind in uses if kind in people and uses[kind].rows >= most / 2] or list(uses)
    most = max(uses[kind].rows for kind in own)
    mixed = {k: uses[k].mixed / uses[k].units for k in own if uses[k].rows >= _MOST_ROWS * most}
    if not set(mixed) & set(people):
        return next(iter(mixed))
    return next(kind for kind in mixed if mixed[kind] <= 2 * min(mixed.values()) + 0.001)


def describe(
    experiment: Experiment,
    sources: Sequence[Source],
    metrics: Sequence[SuggestedMetric],
    yesterday: date,
) -> None:
    """Fill in the keys that its design has not."""
    met = {s.name: activity for s in sources if (activity := s.reach.met.get(experiment.name))}
    start, last, keys = experiment.start, experiment.last, experiment.keys
    end, why = last, "guess: exposures stopped"
    if (last - start).days < _ONE_OFF_DAYS:
        newest = max((activity.last for activity in met.values()), default=last)
        end = max(last, min(start + timedelta(_FOLLOW_UP_DAYS - 1), newest))
        why = f"guess: one send, followed for up to {_FOLLOW_UP_DAYS} days"
    if (yesterday - end).days >= _QUIET_DAYS:
        keys.setdefault("end_date", (end, why))
    remark = "guess: by its name"
    if not names.has(experiment.control, names.CONTROL):
        remark = "guess: CHECK THIS, since no variant is named like a control"
        if len(experiment.variants) > 1:
            experiment.warnings.append("no variant is named like a control. Check which it is.")
    keys["control"] = experiment.control, remark
    met = {name: activity for name, activity in met.items() if activity.first <= end}
    if usable := [metric for metric in metrics if metric.source in met]:
        newest = max(activity.last for activity in met.values())
        stale = [n for n, own in met.items() if (min(newest, last) - own.last).days > _QUIET_DAYS]
        primary = max(usable, key=lambda m: (m.worth >= 0, m.source not in stale, m.worth))
        remark = "guess: the decision rests on this one"
        if primary.worth <= 1:
            remark = "guess: CHECK THIS, since no table is named like purchases"
        keys["primary_metric"] = primary.name, remark
        keys["metrics"] = [metric.name for metric in usable if metric is not primary], ""

    if not 2 <= len(experiment.variants) <= limits.VARIANTS:
        experiment.fault = (
            f"it needs 2 to {limits.VARIANTS} variants and has {len(experiment.variants)}"
        )
    elif (end - start).days + _QUIET_DAYS >= limits.DAYS:
        experiment.fault = f"its exposures span over {limits.DAYS:,} days; set its real dates"
    elif not usable:
        experiment.fault = "none of its units has a row in a source while it ran"
