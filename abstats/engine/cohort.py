"""One experiment's units in one shard: when each counts, and in which group."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.config.calendar import DAY, EXACT
from abstats.config.metrics import Metric
from abstats.engine.accumulate import Spells
from abstats.engine.jobs import Job, Shuffle, View, ragged
from abstats.engine.layout import OpenShard
from abstats.engine.numbering import scramble
from abstats.engine.periods import Periods
from abstats.engine.unit_counts import Segmentation


class Label(NamedTuple):
    """What a column of unit values holds."""

    of: str  # a metric or a trait
    part: str = ""


class Cohort(Periods):
    def __init__(self, shard: OpenShard, job: Job) -> None:
        clock = shard.layout.clock
        self.days = job.days - clock.days.start
        self.slots = np.searchsorted(self.days, np.arange(len(clock.days) + 1))  # by day
        code = shard.layout.experiments.index(job.experiment.name)
        own = slice(*shard.entries("experiment_starts")[code:][:2])
        start = self.slots.take(shard.entries("entered")[own])
        stop = self.slots.take(shard.entries("dropped")[own], mode="clip")
        counted = np.flatnonzero((start < stop) & (shard.arms[own] >= 0))
        super().__init__(shard.of(job.experiment.name), job, counted + own.start)
        self.start, self.stop, self.arms = start[counted], stop[counted], shard.arms[own][counted]
        self.whole_shard = shard  # which has what all experiments share
        self._spells: dict[object, Spells] = {}

    @cached_property
    def entry_days(self) -> Ints:
        """Counted from the experiment's first day."""
        return self.trait("entered") + (self.clock.days.start - self.job.experiment.first_day)

    @cached_property
    def strata(self) -> Ints:
        if self.job.experiment.is_adaptive:
            return self.entry_days.astype(np.int64)
        ramped = self.job.strata > 1
        return self.trait("phase").astype(np.int64) if ramped else np.zeros(len(self), np.int64)

    @cached_property
    def groups(self) -> Ints:
        """Each unit's place among strata and arms. A view's segments go outside both."""
        return self.strata * len(self.job.arms) + self.arms if self.job.strata > 1 else self.arms

    @cached_property
    def clusters(self) -> Ints:
        return self.whole_shard.clusters.take(self._entries)

    def draw(self, seed: int) -> Floats:
        """A uniform number for each unit, which depends on its id and the seed alone."""
        keys = self.shard.array("units", "key")[self.units]
        return (scramble(keys + seed) >> 11 & 2**53 - 1) / 2**53

    @cached_property
    def lateness(self) -> Floats:
        """Days from the start to each unit's earliest exposure, which treatment cannot touch.

        Where units count only within their phase, the start is that phase's.
        """
        experiment = self.job.experiment
        starts = np.array([phase.start for phase in experiment.phases])
        start = starts[self.strata] if experiment.moves_units else experiment.start
        return np.maximum(self.anchor("earliest", EXACT) - start, 0) / DAY

    def coded(self, name: str) -> Ints:
        """Each unit's value of a trait, as a code: see `Layout.dimensions`."""
        return self.shard.coded(name).take(self._entries)

    @cached_property
    def numbers(self) -> dict[Label, Floats]:
        """Each numeric covariate, and whether it is missing. That makes its filling immaterial."""
        found = {}
        for name in self.job.experiment.covariates:
            if name in self.shard.layout.numbers:
                values = self.trait(f"number:{name}").astype(np.float64)
                found[Label(name, "or_zero")] = np.where(np.isinf(values), 0, values)
                found[Label(name, "missing")] = np.isinf(values) * 1.0
        return found

    @cached_property
    def indicators(self) -> dict[Label, Floats]:
        found = {}
        for name, codes in self.job.categories.items():
            values, names = self.coded(name), self.shard.layout.dimensions[name]
            for code in codes:
                part = f"is_{names[code - 1]}" if code else "missing"
                found[Label(name, part)] = (values == code) * 1.0
        return found

    def spells(self, metric: Metric, view_index: int) -> Spells:
        """When each unit counts towards the metric, and in which segment and arm of the view."""
        window = metric.window if metric.window and not metric.window.include_open else None
        timed = window or self.job.experiment.keys.switchback
        grains = {self.shard.layout.grains[m.column.source] for m in metric.measures if timed}
        view = self.job.views[view_index]
        key = (view_index, window, *sorted(grains))
        if key in self._spells:
            return self._spells[key]
        start = self.start
        for grain in grains:
            if window is None:  # a period must hold a whole step of the table's clock
                start = np.where(np.less(*self.scheduled(grain)), start, len(self.days))
                continue
            _, closes = self.window(window, grain)
            cutoffs = self.clock.midnights(grain.daily)[self.days + 1]
            start = np.maximum(start, np.searchsorted(cutoffs, closes))
            if (ends := self.ends(grain)) is not None:  # a window that is cut short never closes
                start[closes > ends] = len(self.days)
        spells = self._place(view, start)
        if not isinstance(view, Shuffle):
            self._spells[key] = spells
        return spells

    def _place(self, view: View, start: Ints) -> Spells:
        rows: Ints = np.arange(len(self))
        stop, groups = self.stop, self.groups
        size = self.job.strata * len(self.job.arms)
        if isinstance(view, Shuffle):
            draws = self.draw(view.seed) if view.among is None else view.draws(self.clusters)
            groups = self.strata * len(self.job.arms)
            for edges in view.shares.cumsum(axis=1).T[:-1]:
                groups += draws > edges.take(self.strata)
        elif isinstance(view, Segmentation):
            # A value that moves in and out of the largest gives each of its units several spells.
            changes = np.diff(view.segment_of, axis=1, prepend=-1) != 0
            owners, begins = np.nonzero(changes)
            ends = np.where(np.roll(begins, -1) == 0, len(self.days), np.roll(begins, -1))
            classes = view.classes[self.coded(view.dimension)]
            firsts = np.r_[0, changes.sum(axis=1).cumsum()]
            rows, runs = ragged(firsts[classes], firsts[classes + 1])
            groups = view.segment_of[owners, begins][runs] * size + groups[rows]
            start, stop = np.maximum(start[rows], begins[runs]), np.minimum(stop[rows], ends[runs])
            size *= len(view.segments)
        return Spells.of(rows, groups, start, stop, size)
