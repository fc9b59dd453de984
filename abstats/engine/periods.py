"""A job's periods in one shard: which rows of each source they hold, and what those total."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from abstats.arrays import Array, Floats, Ints
from abstats.config.calendar import DAY, NEVER, Grain
from abstats.config.metrics import Column, Measure, Window
from abstats.engine.decay import decay_weights
from abstats.engine.jobs import Job
from abstats.engine.layout import OpenShard
from abstats.engine.ordering import seek
from abstats.engine.switchback import weeks_before, whole_steps
from abstats.engine.totals import MODES, period_totals, sums


class Period(NamedTuple):
    """The experiment period (with its window, if any), the pre-period, or the end of that."""

    name: str
    window: Window | None = None
    weeks: int = 0  # for a switchback's period, how many weeks before the start


PRE, LAST_MONTH, LAST_WEEK = Period("pre"), Period("last month"), Period("last week")


def _length(period: Period, look_back_days: int) -> int:
    """A short pre-period's last week is only its last quarter."""
    whole, month = look_back_days * DAY, min(look_back_days, 28) * DAY
    return {PRE: whole, LAST_MONTH: month, LAST_WEEK: month // 4}[period]


def same_time_of_week(look_back_days: int) -> list[Period]:
    return [Period("pre", weeks=weeks + 1) for weeks in range(max(look_back_days // 7, 1))]


def during(window: Window | None) -> Period:
    return Period("experiment", window)


class Periods:
    def __init__(self, shard: OpenShard, job: Job, entries: Ints) -> None:
        self.shard, self.job, self.clock, self._entries = shard, job, shard.layout.clock, entries
        self.units = self.trait("unit").astype(np.int64)
        self._rows: dict[tuple[str, Period], tuple[Ints, Ints]] = {}
        self._anchors: dict[tuple[str, Grain], Ints] = {}
        self._totals: dict[tuple[Measure, Period], Floats] = {}
        self._decayed: dict[tuple[Column, bool], Floats] = {}
        self._weights: dict[Grain, Floats] = {}
        self._trims = True

    @cached_property
    def untrimmed(self) -> Self:
        """The same entries, with their washouts and with the time after their phases."""
        other = copy.copy(self)
        other._rows, other._totals, other._trims = {}, {}, False
        return other

    def __len__(self) -> int:
        return len(self._entries)

    def trait(self, name: str) -> Array:
        return self.shard.entries(name).take(self._entries)

    def anchor(self, name: str, grain: Grain) -> Ints:
        """The entry `time` or the `earliest` exposure, as a table of this grain would have it."""
        if (name, grain) not in self._anchors:
            self._anchors[name, grain] = self.clock.cut(self.trait(name), grain)
        return self._anchors[name, grain]

    def window(self, window: Window, grain: Grain) -> tuple[Ints, Ints]:
        """When each entry's window opens and closes."""
        opens = self.anchor("time", grain) + round(window.delay * DAY)
        return opens, opens + round(window.days * DAY)

    def ends(self, grain: Grain) -> Ints | None:
        """When each entry's phase ends, if it counts only until then."""
        experiment = self.job.experiment
        if not (experiment.moves_units and self._trims):
            return None
        changes = np.array([phase.start for phase in experiment.phases[1:]])
        # An hour that holds the change may have begun on the day before, which must stand.
        midnights = self.clock.midnights(grain.daily)[self.clock.day_of(changes, False)]
        changes = np.maximum(self.clock.cut(changes, grain), midnights)
        return np.r_[changes, NEVER].take(self.trait("phase"))

    def scheduled(self, grain: Grain) -> tuple[Ints, Ints]:
        """When each of a switchback's periods begins and ends, for a table of this grain."""
        begin, until = self.trait("time"), self.trait("until")
        if self._trims:
            return whole_steps(begin, until, self.clock, grain)
        begin = begin - self.job.experiment.washout
        return self.clock.cut(begin, grain), self.clock.cut(until, grain)

    def rows(self, source: str, period: Period) -> tuple[Ints, Ints]:
        """Each entry's rows of the source in the period: the first, and the one after the last."""
        if (source, period) not in self._rows:
            self._rows[source, period] = self._find_rows(source, period)
        return self._rows[source, period]

    def total(self, measure: Measure, period: Period) -> Floats:
        """Each entry's value over the period."""
        if (measure, period) not in self._totals:
            self._totals[measure, period] = self._add_up(measure, period)
        return self._totals[measure, period]

    def decayed(self, column: Column, counting: bool = False) -> Floats:
        """Each entry's pre-period sum, or with `counting` its rows, weighted by their age."""
        counting = counting or column.distinct
        if counting and column.value and not self.shard.skips_rows(column):
            column = Column(column.source)  # one count then serves many metrics
        key = column, counting and column.value is not None
        if key not in self._decayed:
            grain = self.shard.layout.grains[column.source]
            if grain not in self._weights:
                now = self.clock.midnights(grain.daily)[-1]
                self._weights[grain] = decay_weights(self.anchor("earliest", grain), now)
            rows = self.rows(column.source, PRE)
            total = sums(*self.shard.decayed(*key), self.units, *rows, False)
            self._decayed[key] = total / self._weights[grain]
        return self._decayed[key]

    def _find_rows(self, source: str, period: Period) -> tuple[Ints, Ints]:
        grain, times = self.shard.layout.grains[source], self.shard.events(source, "time")
        starts, experiment = self.shard.events(source, "starts"), self.job.experiment
        lower, upper = starts.take(self.units), starts[1:].take(self.units)
        if experiment.keys.switchback:
            begin, end = self.scheduled(grain)
            if period.weeks:
                start = self.clock.midnights(grain.daily)[
                    experiment.first_day - self.clock.days.start
                ]
                reach = experiment.look_back_days * DAY
                begin, end = weeks_before(begin, end, start, period.weeks, reach)
            upper = seek(times, lower, upper, end)
            return seek(times, lower, upper, begin), upper
        if period in (PRE, LAST_MONTH, LAST_WEEK):
            end = self.anchor("earliest", grain)
            begin = end - _length(period, experiment.look_back_days)
            known = self._rows.get((source, during(None)))
            if period != PRE:
                lower, upper = self.rows(source, PRE)
            elif known and np.array_equal(end, self.anchor("time", grain)):
                upper = known[0]
            else:
                upper = seek(times, lower, upper, end)
            return seek(times, lower, upper, begin), upper
        day = self.job.days[-1] if period.window else min(self.job.days[-1], experiment.end_day)
        midnights = self.clock.midnights(grain.daily)
        cutoff = midnights[day + 1 - self.clock.days.start]
        if not (period.window or grain.daily):
            cutoff = min(cutoff, experiment.stop)
        begin, end = self.anchor("time", grain), np.full(len(self), cutoff)
        if period.window:
            begin, closes = self.window(period.window, grain)
            end = np.minimum(end, closes)
        if (ends := self.ends(grain)) is not None:
            end = np.minimum(end, ends)
        if period.window or ends is not None or cutoff < midnights[-1]:  # or no row is too late
            upper = seek(times, lower, upper, end)
        return seek(times, lower, upper, begin), upper

    def _add_up(self, measure: Measure, period: Period) -> Floats:
        column = measure.column
        if measure.aggregate == "any" and column.value is None:
            return np.minimum(self.total(Measure(column), period), 1)
        lower, upper = self.rows(column.source, period)
        if column.is_every_row:
            return (upper - lower).astype(np.float64)
        values = self.shard.values(column)
        if measure.aggregate != "sum":
            return period_totals(MODES[measure.aggregate], values, lower, upper)
        running, exact = self.shard.running(column), column.value is None
        return sums(values, running, self.units, lower, upper, exact)
