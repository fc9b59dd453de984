"""Who entered each experiment, when, in which arm and segment, and who was dropped."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Array, Ints
from abstats.config.experiments import Experiment
from abstats.config.metrics import LINKS
from abstats.engine.entries import NEVER_DROPPED
from abstats.engine.layout import Layout, OpenShard
from abstats.engine.questions import Sums
from abstats.segments import ALL, NULL_SEGMENT, OTHER_SEGMENT, segment_names
from abstats.stats.unit_counts import UnitCounts

_EXPOSED = {"entered": "exposed", "dropped": "crossed"}  # the same days, by exposure alone
_STRAYS = ("experiment", "variant", "seen", "entered")
_MOST_COUNTS = 2_000_000  # by value, arm and day at once: 16 MB


@dataclass
class Entrants:
    """Each list has an item for each shard."""

    # For all units and for each dimension, the entries by experiment, arm, days and value.
    counts: Sums[str, list[pl.DataFrame]]
    # By source, the day by which it had met each experiment.
    met: Sums[str, list[Ints]]
    # The units with stray rows, by experiment, variant and days. Empty if no variant is a stray.
    strays: list[pl.DataFrame]
    # Like the counts of all units, and by the day, `since`, on which they also had a link.
    linked: list[pl.DataFrame] = field(default_factory=list)

    def __iadd__(self, other: Self) -> Self:
        self.counts += other.counts
        self.met += other.met
        self.strays += other.strays
        self.linked += other.linked
        return self


def count_units(shard: OpenShard) -> Entrants:
    layout = shard.layout
    names = ("experiment", "entered", "dropped", *(["phase"] if layout.has_ramps else []))
    entries = pl.DataFrame({name: shard.entries(name) for name in names} | {"arm": shard.arms})
    if shard.has_later_entries:
        entries = entries.with_columns(**{to: shard.exposed(name) for name, to in _EXPOSED.items()})
    found = Entrants(Sums({ALL: [entries.group_by(pl.all()).len()]}), Sums(), [])
    if any(layout.strays):
        strays = pl.DataFrame({name: shard.array("strays", name) for name in _STRAYS})
        found.strays = [strays.group_by(pl.all()).len()]
    for dimension in layout.counted:
        index = list(layout.dimensions).index(dimension)
        coded = entries.with_columns(code=shard.entries(f"dimension{index}"))
        found.counts[dimension] = [coded.filter(pl.col("arm") >= 0).group_by(pl.all()).len()]
    found.met |= {source: [shard.array("met", source)] for source in layout.columns}
    if LINKS in layout.columns:
        linked = entries.with_columns(since=_linked_since(shard)).filter(pl.col("arm") >= 0)
        found.linked = [linked.group_by(pl.all()).len()]
    return found


def _linked_since(shard: OpenShard) -> Ints:
    """For each entry, the day by which the unit had both entered and had a link."""
    starts, days = shard.events(LINKS, "starts"), shard.events(LINKS, "day")
    seen = np.full(len(starts) - 1, NEVER_DROPPED, np.int32)
    active = starts[1:] > starts[:-1]
    seen[active] = days[starts[:-1][active]]
    return np.maximum(seen[shard.entries("unit")], shard.exposed("entered"))


@dataclass(frozen=True)
class Segmentation:
    """A dimension's segments on some as-of days: its largest values, and the rest pooled."""

    dimension: str
    segments: list[str]
    classes: Ints  # by value code: its row in `segment_of`
    segment_of: Ints  # [class, slot]
    units: Ints  # [segment, arm, slot]


class UnitCounter:
    """Unit counts and segments, for any experiment and days of a reading."""

    def __init__(self, layout: Layout, entrants: Entrants) -> None:
        self.layout = layout
        self._met = {source: np.min(days, axis=0) for source, days in entrants.met.items()}
        self._counts: dict[str, tuple[dict[Any, pl.DataFrame], pl.DataFrame]] = {}
        for name, frames in entrants.counts.items():
            frame = pl.concat(frames).group_by(pl.exclude("len")).agg(pl.sum("len"))
            self._counts[name] = frame.partition_by("experiment", as_dict=True), frame.clear()
        self.strays = pl.concat(entrants.strays) if entrants.strays else None
        self.linked = pl.concat(entrants.linked) if entrants.linked else None
        self._canonical = {name: _canonical(layout.dimensions[name]) for name in layout.counted}
        self._by_exposure = False

    @property
    def exposed(self) -> Self:
        """The same counts as if every unit entered at its exposure."""
        counter = copy.copy(self)
        counter._by_exposure = True
        return counter

    def met_by(self, experiment: str, source: str) -> int:
        """A day by which one of the experiment's units is known to have appeared in the source."""
        met = self._met[source][self.layout.experiments.index(experiment)]
        return int(met) + self.layout.clock.days.start

    def unit_counts(self, experiment: str, days: range, phase: int | None = None) -> UnitCounts:
        rows, arms = self.rows(experiment, ALL, phase), self.arms(experiment)
        # Arm -1, the last, holds the excluded; the last day holds whatever comes too late.
        entered, dropped = np.zeros((2, len(arms) + 1, len(days) + 1), np.int64)
        for counts, day in ((entered, rows["entered"]), (dropped, rows["dropped"])):
            np.add.at(counts, (rows["arm"], np.minimum(day - days.start, len(days))), rows["len"])
        return UnitCounts(arms, days.start, entered[:-1, :-1], dropped[:-1, :-1], entered[-1, :-1])

    def categories(self, experiment: Experiment) -> dict[str, list[int]]:
        """For each covariate that is a category, the codes of the values that get a slope.

        They are the first to appear, and of one day's the largest. On an earlier day a later one is
        a column of zeros, so no day depends on a later one.
        """
        names = [name for name in experiment.covariates if name not in self.layout.numbers]
        found = {}
        for name in names:
            rows = pl.DataFrame(self.exposed.rows(experiment.name, name))
            sizes = rows.group_by("code", "entered").agg(-pl.sum("len"))
            codes = sizes.sort("entered", "len", "code")["code"].unique(maintain_order=True)
            found[name] = codes.head(limits.CATEGORIES // len(names)).to_list()
        return found

    def arms(self, experiment: str) -> list[str]:
        return self.layout.arms[self.layout.experiments.index(experiment)]

    def segmentation(self, experiment: str, dimension: str, days: Ints, most: int) -> Segmentation:
        """The `most` largest values are chosen day by day, so no day depends on a later one."""
        names, canonical = self._canonical[dimension]
        rows = self.rows(experiment, dimension)
        values, position = _occurring(canonical[rows["code"]])
        largest = []
        for some in self.in_blocks(experiment, [dimension], days):
            sizes = self.by_day(experiment, rows, position, len(values), some).sum(axis=1)
            largest += [values[_largest(on_day, most)] for on_day in sizes.T]
        kept = np.unique(np.concatenate(largest))
        other = len(kept)
        class_of = np.full(len(names), other)
        class_of[kept] = np.arange(other)
        segment_of = np.full((other + 1, len(days)), other)
        for slot, alone in enumerate(largest):
            segment_of[class_of[alone], slot] = class_of[alone]
        classes = class_of[canonical]
        by_class = self.by_day(experiment, rows, classes[rows["code"]], other + 1, days)
        segments = [*(names[value] for value in kept), OTHER_SEGMENT]
        return Segmentation(dimension, segments, classes, segment_of, pooled(by_class, segment_of))

    def in_blocks(self, experiment: str, dimensions: Iterable[str], days: Ints) -> list[Ints]:
        """The days, so few at a time that counts by value, arm and day stay small."""
        values = sum(len(self._canonical[dimension][0]) for dimension in dimensions)
        step = max(_MOST_COUNTS // max(values * len(self.arms(experiment)), 1), 1)
        return [days[at : at + step] for at in range(0, len(days), step)]

    def blank(self, dimension: str) -> int:
        """The position, among the dimension's names, of having no value."""
        return int(self._canonical[dimension][1][0])

    def by_value(self, experiment: str, dimension: str, days: Ints) -> tuple[Ints, Ints]:
        """The values that occur, as positions among the names, and units[value, arm, slot]."""
        rows, (_, canonical) = self.rows(experiment, dimension), self._canonical[dimension]
        values, position = _occurring(canonical[rows["code"]])
        return values, self.by_day(experiment, rows, position, len(values), days)

    def by_day(
        self, experiment: str, rows: dict[str, Ints], position: Ints, size: int, days: Ints
    ) -> Ints:
        """units[position, arm, slot]"""
        arms = len(self.arms(experiment))
        steps = np.zeros((len(days) + 1, size * arms), np.int64)
        cells = position * arms + rows["arm"]
        for day, sign in ((rows["entered"], 1), (rows["dropped"], -1)):
            at = np.searchsorted(days, day) * size * arms + cells
            np.add.at(steps.reshape(-1), at, sign * rows["len"])
        return steps[:-1].cumsum(axis=0).T.reshape(size, arms, len(days))

    def rows(self, experiment: str, dimension: str, phase: int | None = None) -> dict[str, Ints]:
        """The columns of the experiment's `Entrants.counts`."""
        by_experiment, empty = self._counts[dimension]
        frame = by_experiment.get((self.layout.experiments.index(experiment),), empty)
        return self.arrays(frame if phase is None else frame.filter(phase=phase))

    def arrays(self, frame: pl.DataFrame) -> dict[str, Ints]:
        rows = {series.name: series.to_numpy().astype(np.int64) for series in frame}
        if self._by_exposure:
            rows |= {name: rows[kept] for name, kept in _EXPOSED.items() if kept in rows}
        first = self.layout.clock.days.start
        return rows | {name: rows[name] + first for name in ("entered", "dropped")}


def pooled(by_class: Array, segment_of: Ints) -> Array:
    """[segment, arm, slot] from [class, arm, slot]."""
    found = np.zeros_like(by_class)
    arms, slots = np.arange(found.shape[1])[:, None], np.arange(found.shape[2])
    np.add.at(found, (segment_of[:, None], arms, slots), by_class)
    return found


def _occurring(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes, and each one's position among them, without sorting."""
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), occurs.cumsum()[codes] - 1


def _largest(sizes: Ints, most: int) -> Ints:
    """The positions of the `most` largest sizes that are not zero. Of equals, the first."""
    least = np.partition(sizes, -most)[-most] if len(sizes) > most else 0
    large = np.flatnonzero(sizes >= max(least, 1))
    return large[np.argsort(-sizes[large], kind="stable")[:most]]


def _canonical(values: list[str]) -> tuple[list[str], Ints]:
    """Segment names in order, and each code's position among them. Spellings of one name merge."""
    labels = [NULL_SEGMENT, *segment_names(values)]
    position = {name: index for index, name in enumerate(sorted(set(labels)))}
    return list(position), np.array([position[label] for label in labels])
