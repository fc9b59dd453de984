"""An experiment: its design, its metrics and its days."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from abstats.config.calendar import DAY, NEVER, SECOND, Calendar
from abstats.config.keys import ADAPTIVE, CupedMode, ExperimentKeys
from abstats.config.metrics import Metric
from abstats.config.phases import Phase
from abstats.config.traits import Trait
from abstats.variants import Variants

State = Literal["running", "settling", "final"]
NO_END = 2**30  # the last day of an experiment that is still running
USUAL_DAYS = 28  # the plan of an experiment that gives none
LOOK_BACK_DAYS = {"multi": 112, "classic": 28, "off": 28}  # unless `pre_period_days` is set


@dataclass(frozen=True)
class Experiment:
    name: str
    keys: ExperimentKeys
    variants: Variants  # of all phases
    phases: tuple[Phase, ...]  # one, unless it is a ramp
    metrics: dict[str, Metric]  # the primary first
    unit_type: str
    start: int  # instant, included
    stop: int  # instant, excluded
    first_day: int
    measured_day: int  # the first on which rows can count
    end_day: int
    last_day: int  # the last as-of day: when every window has closed
    final_day: int  # the first day on which it is final
    planned_days: int  # over which alpha is spent; a run takes them as they were recorded
    first_planned_days: int | None = None  # if they were changed after there were results
    traits: tuple[Trait, ...] = ()
    own_keys: frozenset[str] = field(default=frozenset(), compare=False)  # not from the defaults
    # Its own keys that name a metric group, as they are written.
    groups: Mapping[str, object] = field(default_factory=dict, compare=False)
    trigger: Metric | None = None
    measure_from: int | None = None  # instant

    @property
    def key(self) -> str:
        """Its name in the exposures."""
        return self.keys.key or self.name

    @property
    def is_holdout(self) -> bool:
        return self.keys.kind == "holdout"

    @property
    def enters_later(self) -> bool:
        """Whether a unit can enter after its exposure."""
        return self.trigger is not None or self.measure_from is not None

    @property
    def entry_sources(self) -> list[str]:
        """Those that decide who enters, and so bear on every metric."""
        return self.trigger.sources if self.trigger else []

    @property
    def sources(self) -> list[str]:
        measured = (source for metric in self.metrics.values() for source in metric.sources)
        return sorted({*self.entry_sources, *measured})

    @property
    def control(self) -> str:
        return self.variants.control

    @property
    def primary(self) -> Metric:
        return next(iter(self.metrics.values()))

    @property
    def cuped(self) -> CupedMode:
        return self.keys.cuped if self.look_back_days else "off"

    @property
    def look_back_days(self) -> int:
        days = self.keys.pre_period_days
        return LOOK_BACK_DAYS[self.keys.cuped] if days is None else days

    @property
    def days(self) -> int:
        """Those on which units enter."""
        return self.end_day - self.measured_day + 1

    @property
    def is_cut_short(self) -> bool:
        return self.days < self.planned_days

    @property
    def novelty_metrics(self) -> set[str]:
        """The metrics that are also measured by days since exposure."""
        names = {self.primary.name, *self.keys.novelty_metrics}
        daily = {name for name in names if self.metrics[name].has_daily_values}
        return set() if self.keys.switchback else daily

    @property
    def dimensions(self) -> list[str]:
        return [trait.name for trait in self.traits if trait.key == "dimensions"]

    @property
    def covariates(self) -> list[str]:
        return [trait.name for trait in self.traits if trait.key == "covariates"]

    @property
    def is_adaptive(self) -> bool:
        return self.keys.split == ADAPTIVE

    @property
    def is_clustered(self) -> bool:
        return bool(self.keys.cluster or self.keys.switchback)

    @property
    def washout(self) -> int:
        switchback = self.keys.switchback
        return round(switchback.washout_minutes * 60 * SECOND) if switchback else 0

    @property
    def moves_units(self) -> bool:
        """Whether a new phase may change a unit's variant, so that it counts only until then."""
        return len(self.phases) > 1 and not self.keys.sticky

    @property
    def declared(self) -> dict[str, int]:
        """Each variant with a share, and the first day on which it has one."""
        return {name: p.first_day for p in reversed(self.phases) for name in p.declared}

    def phases_by(self, day: int) -> tuple[Phase, ...]:
        return tuple(phase for phase in self.phases if phase.first_day <= day)

    def strata_by(self, day: int) -> Sequence[int]:
        """The first day of each stratum that has begun. Arms are compared within these."""
        if self.is_adaptive:
            return range(self.first_day, min(day, self.end_day) + 1)
        return [phase.first_day for phase in self.phases_by(day)]

    def supports(self, metric: Metric) -> bool:
        """A day's few units in a bandit's losing arm have no quantile worth averaging, and a
        window would reach past a switchback's period."""
        if self.keys.switchback:
            return metric.window is None
        return not (self.is_adaptive and metric.type == "quantile")

    def role(self, metric: str) -> str:
        if metric == self.primary.name:
            return "primary"
        return "guardrail" if metric in self.keys.guardrails else "secondary"

    def state(self, day: int) -> State:
        if day <= self.end_day:
            return "running"
        return "settling" if day < self.final_day else "final"

    def pre_period_days(self, metric: Metric) -> int:
        """How far before exposure this metric reads."""
        return 0 if self.cuped == "off" or metric.type == "quantile" else self.look_back_days

    def overlaps(self, other: "Experiment") -> bool:
        """Whether the two are tested for an interaction."""
        together = self.start < other.stop and other.start < self.stop
        rivals = other.key != self.key and not (self.is_holdout or other.is_holdout)
        rivals &= not (self.keys.switchback or other.keys.switchback)  # whose units are periods
        return together and rivals and other.unit_type == self.unit_type


def closing(metric: Metric, stop: int) -> int:
    """The instant from which the metric counts no row, in an experiment that stops at `stop`."""
    if metric.window is None or stop == NEVER:
        return stop
    return stop + round((metric.window.delay + metric.window.days) * DAY)


def day_before(stop: int, calendar: Calendar) -> int:
    """The last day that has any instant before `stop`."""
    return NO_END if stop == NEVER else calendar.day_of(stop - 1)
