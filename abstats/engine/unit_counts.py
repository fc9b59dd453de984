"""Who entered each experiment, when, in which arm and segment, and who was dropped."""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Floats, Ints
from abstats.config.experiments import Experiment
from abstats.config.metrics import LINKS
from abstats.engine.entries import NEVER_DROPPED
from abstats.engine.layout import Layout, OpenShard
from abstats.engine.questions import Sums
from abstats.segments import ALL, NULL_SEGMENT, OTHER_SEGMENT, segment_names
from abstats.stats.unit_counts import Strays, UnitCounts

_EXPOSED = {"entered": "exposed", "dropped": "crossed"}  # the same days, by exposure alone
_STRAYS = ("experiment", "variant", "seen", "entered")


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
        self._layout = layout
        self._met = {source: np.min(days, axis=0) for source, days in entrants.met.items()}
        self._counts: dict[str, tuple[dict[Any, pl.DataFrame], pl.DataFrame]] = {}
        for name, frames in entrants.counts.items():
            frame = pl.concat(frames).group_by(pl.exclude("len")).agg(pl.sum("len"))
            self._counts[name] = frame.partition_by("experiment", as_dict=True), frame.clear()
        self._strays = pl.concat(entrants.strays) if entrants.strays else None
        self._linked = pl.concat(entrants.linked) if entrants.linked else None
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
        met = self._met[source][self._layout.experiments.index(experiment)]
        return int(met) + self._layout.clock.days.start

    def unit_counts(self, experiment: str, days: range, phase: int | None = None) -> UnitCounts:
        rows, arms = self._rows(experiment, ALL, phase), self.arms(experiment)
        # Arm -1, the last, holds the excluded; the last day holds whatever comes too late.
        entered, dropped = np.zeros((2, len(arms) + 1, len(days) + 1), np.int64)
        for counts, day in ((entered, rows["entered"]), (dropped, rows["dropped"])):
            np.add.at(counts, (rows["arm"], np.minimum(day - days.start, len(days))), rows["len"])
        return UnitCounts(arms, days.start, entered[:-1, :-1], dropped[:-1, :-1], entered[-1, :-1])

    def strays(self, experiment: str, days: Ints) -> Strays:
        code, first = self._layout.experiments.index(experiment), self._layout.clock.days.start
        names = self._layout.strays[code]
        steps = np.zeros((2, len(names), len(days) + 1), np.int64)
        if self._strays is not None:
            rows = self._strays.filter(experiment=code).cast(pl.Int64)
            _, variant, seen, entered, units = rows.to_numpy().T
            position = self._layout.stray_of[code, variant]
            for counts, day in zip(steps, (seen, np.maximum(seen, entered)), strict=True):
                np.add.at(counts, (position, np.searchsorted(days, day + first)), units)
        ever, in_an_arm = steps.cumsum(axis=2)[..., :-1]
        return Strays(names, ever.T, (ever - in_an_arm).sum(axis=0))

    def linked(self, experiment: Experiment, days: Ints) -> tuple[Ints, Floats]:
        """`_split` of the units that had a link by the day or the end, and then of the others."""
        assert self._linked is not None
        frame = self._linked.filter(experiment=self._layout.experiments.index(experiment.name))
        rows = self._arrays(frame)
        since = rows["since"] + self._layout.clock.days.start
        since = np.where(since > experiment.end_day, rows["dropped"], since)
        since = np.minimum(since, rows["dropped"])
        both = {name: np.tile(values, 2) for name, values in rows.items()}
        spells = np.r_[since, rows["entered"]], np.r_[rows["dropped"], since]
        return self._split(experiment, both, np.repeat([0, 1], len(since)), spells, days)

    def by_segment(self, experiment: Experiment, dimension: str, days: Ints) -> tuple[Ints, Floats]:
        """`_split` of each of the dimension's segments."""
        view = self.segmentation(experiment.name, dimension, days, limits.SEGMENTS)
        rows = self._rows(experiment.name, dimension)
        spells, groups = (rows["entered"], rows["dropped"]), view.classes[rows["code"]]
        _, by_class = self._split(experiment, rows, groups, spells, days, len(view.segments))
        expected = np.zeros(view.units.shape)
        arms, slots = np.arange(view.units.shape[1])[:, None], np.arange(len(days))
        np.add.at(expected, (view.segment_of[:, None], arms, slots), by_class)
        return view.units, expected

    def _split(
        self,
        experiment: Experiment,
        rows: dict[str, Ints],
        groups: Ints,
        spells: tuple[Ints, Ints],
        days: Ints,
        size: int = 2,
    ) -> tuple[Ints, Floats]:
        """units[group, arm, slot], and as many as there would be if each stratum's units were
        split alike in every group. `spells` has the days from and until which each row counts."""
        strata = rows["entered"] if experiment.is_adaptive else rows.get("phase", 0 * groups)
        units = np.zeros((size, len(self.arms(experiment.name)), len(days)), np.int64)
        expected = np.zeros(units.shape)
        for stratum in np.unique(strata):
            at = np.flatnonzero(strata == stratum)
            own = {"arm": rows["arm"][at], "len": rows["len"][at]}
            own |= {"entered": spells[0][at], "dropped": spells[1][at]}
            found = self._by_day(experiment.name, own, groups[at], size, days)
            shares = found.sum(axis=0) / np.maximum(found.sum(axis=(0, 1)), 1)
            units, expected = units + found, expected + found.sum(axis=1, keepdims=True) * shares
        return units, expected

    def categories(self, experiment: Experiment) -> dict[str, list[int]]:
        """For each covariate that is a category, the codes of the values that get a slope.

        They are the first to appear, and of one day's the largest. On an earlier day a later one is
        a column of zeros, so no day depends on a later one.
        """
        names = [name for name in experiment.covariates if name not in self._layout.numbers]
        found = {}
        for name in names:
            rows = pl.DataFrame(self.exposed._rows(experiment.name, name))
            sizes = rows.group_by("code", "entered").agg(-pl.sum("len"))
            codes = sizes.sort("entered", "len", "code")["code"].unique(maintain_order=True)
            found[name] = codes.head(limits.CATEGORIES // len(names)).to_list()
        return found

    def arms(self, experiment: str) -> list[str]:
        return self._layout.arms[self._layout.experiments.index(experiment)]

    def segmentation(self, experiment: str, dimension: str, days: Ints, most: int) -> Segmentation:
        """The `most` largest values are chosen day by day, so no day depends on a later one."""
        names, canonical = self._canonical[dimension]
        values, units = self._by_value(experiment, dimension, days)
        sizes = units.sum(axis=1)
        rank = np.argsort(-sizes, axis=0, kind="stable").argsort(axis=0)
        alone = (rank < most) & (sizes > 0)
        kept = np.flatnonzero(alone.any(axis=1))
        other = len(kept)
        class_of = np.full(len(names), other)
        class_of[values[kept]] = np.arange(other)
        segment_of = np.where(alone[kept], np.arange(other)[:, None], other)
        rest = (units * ~alone[:, None]).sum(axis=0, keepdims=True)
        return Segmentation(
            dimension,
            segments=[*(names[value] for value in values[kept]), OTHER_SEGMENT],
            classes=class_of[canonical],
            segment_of=np.vstack([segment_of, np.full(len(days), other)]),
            units=np.concatenate([units[kept] * alone[kept, None], rest]),
        )

    def in_phase(self, experiment: str, view: Segmentation, days: Ints, phase: int) -> Ints:
        """The view's units[segment, arm, slot] that entered in one phase of a ramp."""
        rows = self._rows(experiment, view.dimension, phase)
        by_class = self._by_day(
            experiment, rows, view.classes[rows["code"]], len(view.segments), days
        )
        units = np.zeros_like(view.units)
        arms, slots = np.arange(units.shape[1])[:, None], np.arange(len(days))
        np.add.at(units, (view.segment_of[:, None], arms, slots), by_class)
        return units

    def units_by_value(self, experiment: str, dimension: str, days: Ints) -> Ints:
        """[value, arm, slot], for all of the dimension's values. Units with none are left out."""
        values, units = self._by_value(experiment, dimension, days)
        return units[values != self._canonical[dimension][1][0]]

    def _by_value(self, experiment: str, dimension: str, days: Ints) -> tuple[Ints, Ints]:
        """The values that occur, as positions among the names, and units[value, arm, slot]."""
        rows, (_, canonical) = self._rows(experiment, dimension), self._canonical[dimension]
        values, position = np.unique(canonical[rows["code"]], return_inverse=True)
        return values, self._by_day(experiment, rows, position, len(values), days)

    def _by_day(
        self, experiment: str, rows: dict[str, Ints], position: Ints, size: int, days: Ints
    ) -> Ints:
        """units[position, arm, slot]"""
        steps = np.zeros((size, len(self.arms(experiment)), len(days) + 1), np.int64)
        for day, sign in ((rows["entered"], 1), (rows["dropped"], -1)):
            np.add.at(
                steps, (position, rows["arm"], np.searchsorted(days, day)), sign * rows["len"]
            )
        return steps.cumsum(axis=2)[..., :-1]

    def _rows(self, experiment: str, dimension: str, phase: int | None = None) -> dict[str, Ints]:
        by_experiment, empty = self._counts[dimension]
        frame = by_experiment.get((self._layout.experiments.index(experiment),), empty)
        return self._arrays(frame if phase is None else frame.filter(phase=phase))

    def _arrays(self, frame: pl.DataFrame) -> dict[str, Ints]:
        rows = {series.name: series.to_numpy().astype(np.int64) for series in frame}
        if self._by_exposure:
            rows |= {name: rows[kept] for name, kept in _EXPOSED.items() if kept in rows}
        first = self._layout.clock.days.start
        return rows | {name: rows[name] + first for name in ("entered", "dropped")}


def _canonical(values: list[str]) -> tuple[list[str], Ints]:
    """Segment names in order, and each code's position among them. Spellings of one name merge."""
    labels = [NULL_SEGMENT, *segment_names(values)]
    position = {name: index for index, name in enumerate(sorted(set(labels)))}
    return list(position), np.array([position[label] for label in labels])
