"""Placing instants on the days that are reported."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abstats.arrays import Ints
from abstats.config.calendar import DATES, DAY, Calendar, Grain
from abstats.engine.jit import kernel


@dataclass(frozen=True)
class Clock:
    """The days that a reading can report on. In shards, a day counts from the first of them."""

    calendar: Calendar
    days: range

    @cached_property
    def _midnights(self) -> dict[bool, Ints]:
        edges = range(self.days.start, self.days.stop + 1)
        return {
            daily: np.array([calendar.midnight(day) for day in edges])
            for daily, calendar in ((False, self.calendar), (True, DATES))
        }

    def midnights(self, daily: bool) -> Ints:
        """Where each day begins, and the last one ends, on a daily or a timed table's clock."""
        return self._midnights[daily]

    def day_of(self, times: Ints, daily: bool) -> Ints:
        """-1 before the first day, and one past the last after it."""
        return _days_of(times, self.midnights(daily), -1, np.empty(len(times), np.int64))

    def days_read(self, times: Ints, daily: bool) -> Ints:
        """For sources' rows. Those before the first day are only ever pre-period, so they can share
        its number."""
        return _days_of(times, self.midnights(daily), 0, np.empty(len(times), np.uint16))

    def cut(self, instants: Ints, grain: Grain) -> Ints:
        """The time that a table of this grain would give a row at each instant."""
        if grain.daily or grain.step == 1:
            return self.convert(instants, False, grain.daily)
        return (instants - grain.phase) // grain.step * grain.step + grain.phase

    def convert(self, times: Ints, from_daily: bool, to_daily: bool) -> Ints:
        """Times on the other kind of clock: a date's first instant, or an instant's date."""
        if from_daily == to_daily:
            return times
        days = self.day_of(times, from_daily)
        out = self.midnights(to_daily)[np.maximum(days, 0)]
        before = np.flatnonzero(days < 0)
        if len(before):
            # Only exposures before every start come here. No zone splits a quarter of an hour.
            quarter = 900_000_000
            unique, inverse = np.unique(times[before] // quarter * quarter, return_inverse=True)
            source, target = (DATES, self.calendar) if from_daily else (self.calendar, DATES)
            out[before] = np.array([target.midnight(source.day_of(t)) for t in unique])[inverse]
        return out


@kernel
def _days_of(times: Ints, midnights: Ints, least: int, days: Ints) -> Ints:
    """The last of `midnights` at or before each time. Days are near equal, so a guess is close."""
    last = len(midnights) - 1
    for i in range(len(times)):
        day = min(max((times[i] - midnights[0]) // DAY, 0), last)
        while day < last and times[i] >= midnights[day + 1]:
            day += 1
        while day > least and times[i] < midnights[day]:
            day -= 1
        days[i] = day
    return days
