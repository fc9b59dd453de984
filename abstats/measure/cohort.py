"""One experiment's units in one shard: when each counts, in which group, and its periods' rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.config.calendar import DAY
from abstats.config.metrics import Metric, Window
from abstats.measure import kernels
from abstats.measure.accumulate import Spells
from abstats.measure.census import Segmentation
from abstats.measure.jobs import Job, Shuffle, View, ragged
from abstats.measure.layout import OpenShard


class Period(NamedTuple):
    """The experiment period (with its window, if any), the pre-period, or its last quarter."""

    name: str
    window: Window | None = None


PRE, QUARTER = Period("pre"), Period("quarter")


def during(window: Window | None) -> Period:
    return Period("experiment", window)


class Cohort:
    def __init__(self, shard: OpenShard, job: Job) -> None:
        self.shard, self.job, self.clock = shard, job, shard.layout.clock
        self.days = job.days - self.clock.days.start
        self.slots = np.searchsorted(self.days, np.arange(len(self.clock.days) + 1))  # by day
        code = shard.layout.experiments.index(job.experiment.name)
        own = slice(*shard.entries("experiment_starts")[code:][:2])
        start = self.slots.take(shard.entries("entered")[own])
        stop = self.slots.take(shard.entries("dropped")[own], mode="clip")
        counted = np.flatnonzero((start < stop) & (shard.arms[own] >= 0))
        self._entries = counted + own.start
        self.start, self.stop = start[counted], stop[counted]
        self.units, self.arms = self.trait("unit").astype(np.int64), shard.arms[self._entries]
        self._rows: dict[tuple[str, Period], tuple[Ints, Ints]] = {}
        self._anchors: dict[tuple[str, bool], Ints] = {}
        self._spells: dict[object, Spells] = {}

    def __len__(self) -> int:
        return len(self.units)

    def trait(self, name: str) -> Ints:
        return self.shard.entries(name)[self._entries]

    def draw(self, seed: int) -> Floats:
        """A uniform number for each unit, which depends on its id and the seed alone."""
        keys = self.shard.array("units", "key")[self.units]
        return (kernels.scramble(keys + seed) >> 11 & 2**53 - 1) / 2**53

    @cached_property
    def lateness(self) -> Floats:
        """Days from the start to each unit's earliest exposure, which treatment cannot touch."""
        return np.maximum(self.anchor("earliest", False) - self.job.experiment.start, 0) / DAY

    def anchor(self, name: str, daily: bool) -> Ints:
        """The entry `time` or the `earliest` exposure, on a daily or a timed table's clock."""
        if (name, daily) not in self._anchors:
            self._anchors[name, daily] = self.clock.convert(self.trait(name), False, daily)
        return self._anchors[name, daily]

    def instants(self, source: str, period: Period) -> tuple[Ints, Ints]:
        """Each unit's period on the source's clock: its first instant, and the first after it."""
        daily, experiment = self.shard.layout.daily[source], self.job.experiment
        if period in (PRE, QUARTER):
            length = experiment.keys.pre_period_days * DAY // (4 if period == QUARTER else 1)
            return self.anchor("earliest", daily) - length, self.anchor("earliest", daily)
        begin, midnights = self.anchor("time", daily), self.clock.midnights(daily)
        if period.window is None:
            last = min(self.days[-1], experiment.end_day - self.clock.days.start)
            return begin, np.full(len(self), midnights[last + 1])
        begin = begin + round(period.window.delay * DAY)
        end = begin + round(period.window.days * DAY)
        return begin, np.minimum(end, midnights[self.days[-1] + 1])

    def rows(self, source: str, period: Period) -> tuple[Ints, Ints]:
        """Each unit's rows of the source in the period: the first, and the one after the last."""
        if (source, period) not in self._rows:
            times, (begin, end) = self.shard.events(source, "time"), self.instants(source, period)
            starts = self.shard.events(source, "starts")
            lower, upper = starts[self.units], starts[self.units + 1]
            if period == QUARTER:
                lower, upper = self.rows(source, PRE)
            elif period == PRE and (source, during(None)) in self._rows and self._none_early:
                upper = self._rows[source, during(None)][0]
            elif (
                len(self) and end.min() < self.clock.midnights(self.shard.layout.daily[source])[-1]
            ):
                upper = kernels.seek(times, lower, upper, end)
            self._rows[source, period] = kernels.seek(times, lower, upper, begin), upper
        return self._rows[source, period]

    @cached_property
    def _none_early(self) -> bool:
        """Whether every pre-period ends just where the experiment period begins."""
        return np.array_equal(self.anchor("earliest", False), self.anchor("time", False))

    def spells(self, metric: Metric, view_index: int) -> Spells:
        """When each unit counts towards the metric, and in which segment and arm of the view."""
        window = metric.window if metric.window and not metric.window.include_open else None
        clocks = {self.shard.layout.daily[m.column.source] for m in metric.measures if window}
        view = self.job.views[view_index]
        key = (view_index, window, *sorted(clocks))
        if key in self._spells:
            return self._spells[key]
        start = self.start
        for daily in clocks:
            assert window is not None
            closes = (
                self.anchor("time", daily) + round(window.delay * DAY) + round(window.days * DAY)
            )
            cutoffs = self.clock.midnights(daily)[self.days + 1]
            start = np.maximum(start, np.searchsorted(cutoffs, closes))
        spells = self._place(view, start)
        if not isinstance(view, Shuffle):
            self._spells[key] = spells
        return spells

    def _place(self, view: View, start: Ints) -> Spells:
        rows: Ints = np.arange(len(self))
        stop, groups = self.stop, self.arms
        size = len(self.job.arms)
        if isinstance(view, Shuffle):
            groups = np.searchsorted(np.cumsum(view.shares)[:-1], self.draw(view.seed))
        elif isinstance(view, Segmentation):
            # A value that moves in and out of the largest gives each of its units several spells.
            changes = np.diff(view.segment_of, axis=1, prepend=-1) != 0
            owners, begins = np.nonzero(changes)
            ends = np.where(np.roll(begins, -1) == 0, len(self.days), np.roll(begins, -1))
            index = list(self.shard.layout.dimensions).index(view.dimension)
            classes = view.classes[self.trait(f"dimension{index}")]
            firsts = np.r_[0, changes.sum(axis=1).cumsum()]
            rows, runs = ragged(firsts[classes], firsts[classes + 1])
            groups = view.segment_of[owners, begins][runs] * size + self.arms[rows]
            start, stop = np.maximum(start[rows], begins[runs]), np.minimum(stop[rows], ends[runs])
            size *= len(view.segments)
        return Spells.of(rows, groups, start, stop, size)
