"""What the codes in a reading's shards stand for, and one shard opened for work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abstats.arrays import Array, Floats, Ints, Rows
from abstats.config.calendar import Grain
from abstats.config.experiments import Experiment
from abstats.config.metrics import Column
from abstats.engine.clock import Clock
from abstats.engine.decay import Decayed, decay_weights
from abstats.engine.numbering import Numbering, scramble
from abstats.engine.totals import SKIPPED, previous_rows, running_sums
from abstats.naming import as_name
from abstats.stats.cluster_counts import MISSING
from abstats.warehouse.storage import Storage, array_of, bit_of

# Arrays by table and column. "units" has `key`. "entries" has a row for each unit and experiment
# that it entered, in order of experiment; `by_unit` and `starts` give their order by unit. For
# "met", see `EventFiles.met`, and for "strays", `stray_units`. If some units enter after exposure,
# "exposed" keeps the columns of "entries" that this replaced.
Shard = dict[str, Rows]


def arms_of(experiment: Experiment, variants: Sequence[str] = ()) -> list[str]:
    """`variants` are as the warehouse spells them."""
    return experiment.variants.arms(map(as_name, variants))


def strays_of(experiment: Experiment, variants: Sequence[str]) -> list[str]:
    """With the variants that are arms in only some phases."""
    by_phase = [replace(experiment.variants, split=phase.split) for phase in experiment.phases]
    return sorted(
        {name for own in by_phase for name in filter(own.is_stray, map(as_name, variants))}
    )


@dataclass(frozen=True)
class Layout:
    clock: Clock
    experiments: list[str]
    measured: int  # the first so many of them
    arms: list[list[str]]  # for each experiment
    strays: list[list[str]]  # likewise
    has_ramps: bool  # if so, entries have a `phase`
    clusters: dict[int, str | None]  # by experiment code: its column, or None for a switchback
    ignores: bool  # whether some rows may be neither
    variants: list[str]  # for all experiments, normalised
    dimensions: dict[str, list[str]]  # each coded trait's values, normalised; code 0 is NULL
    counted: list[str]  # those whose units are counted by value
    numbers: list[str]  # the traits that are read as numbers
    linked: list[str]  # the sources that reach units through links
    columns: Mapping[str, Storage]  # by source
    grains: Mapping[str, Grain]  # by source

    @cached_property
    def arm_of(self) -> Ints:
        """[experiment, variant code]: the position among the experiment's arms, or -1."""
        return self._positions(self.arms)

    @cached_property
    def stray_of(self) -> Ints:
        """The same, among its strays."""
        return self._positions(self.strays)

    def _positions(self, lists: list[list[str]]) -> Ints:
        positions = [{name: at for at, name in enumerate(names)} for names in lists]
        table = [[own.get(name, -1) for name in self.variants] for own in positions]
        return np.array(table, np.int64).reshape(len(lists), len(self.variants))

    def heeded(self, exposures: Rows) -> Rows:
        """The rows, less those in ignored variants."""
        if not self.ignores:
            return exposures
        heeded = (self.arm_of >= 0) | (self.stray_of >= 0)
        # Any row of a switchback's ends a period.
        heeded[[code for code, column in self.clusters.items() if column is None]] = True
        kept = np.flatnonzero(heeded[exposures["experiment"], exposures["variant"]])
        return {name: values.take(kept) for name, values in exposures.items()}

    @cached_property
    def first_cell(self) -> Ints:
        """With all experiments' arms in one list, where each experiment's begin."""
        return np.cumsum([0, *map(len, self.arms)])


class OpenShard:
    """A shard, with what is derived from its arrays kept while its jobs run."""

    def __init__(
        self,
        shard: Shard,
        layout: Layout,
        source: Callable[[str], Rows],
        experiment: int | None = None,
    ) -> None:
        """`source` gives one's rows: `starts` for each unit's first, `time`, `day` and values."""
        self._source = source
        self.layout, self._shard, self._experiment = layout, shard, experiment
        self._taken: dict[str, Ints | None] = {}
        self._arrays: dict[tuple[str, str], Array] = {}
        self._values: dict[tuple[Column, bool], Floats] = {}
        self._running: dict[Column, Floats] = {}
        self._skips: dict[Column, bool] = {}
        self._weights: dict[str, Floats] = {}
        self._decayed: dict[tuple[Column, bool], Decayed] = {}
        self._cells: tuple[int, Ints] | None = None

    def of(self, experiment: str) -> "OpenShard":
        """The shard with only those rows of linked ids that the experiment's units take."""
        if not self.layout.linked:
            return self
        return OpenShard(
            self._shard, self.layout, self._source, self.layout.experiments.index(experiment)
        )

    def array(self, table: str, name: str) -> Array:
        return self._shard[table][name]

    def entries(self, name: str) -> Array:
        return self.array("entries", name)

    @property
    def has_later_entries(self) -> bool:
        return "exposed" in self._shard

    def exposed(self, name: str) -> Array:
        """`time`, `entered` or `dropped`, as it would be if every unit entered at its exposure."""
        return self.array("exposed" if self.has_later_entries else "entries", name)

    def events(self, source: str, name: str) -> Array:
        values = self._source(source)[name]
        if source not in self.layout.linked or (taken := self._rows_taken(source)) is None:
            return values
        if (key := (source, name)) not in self._arrays:
            own = taken.searchsorted(values) if name == "starts" else values.take(taken)
            self._arrays[key] = own
        return self._arrays[key]

    def _rows_taken(self, source: str) -> Ints | None:
        """None if all are."""
        assert self._experiment is not None, "a linked source is read through `of`"
        if source not in self._taken:
            byte, bit = divmod(self._experiment, 8)
            bits = self._source(source)[f"takers{byte}"] & 1 << bit != 0
            self._taken[source] = None if bits.all() else np.flatnonzero(bits)
        return self._taken[source]

    def coded(self, name: str) -> Array:
        return self.entries(f"dimension{list(self.layout.dimensions).index(name)}")

    @cached_property
    def clusters(self) -> Ints:
        """Each entry's cluster, in the experiments that have them."""
        found = np.zeros(len(self.entries("unit")), np.int64)
        for code, column in self.layout.clusters.items():
            own = slice(*self.entries("experiment_starts")[code:][:2])
            if column is None:
                found[own] = self.entries("minute")[own]
            else:
                found[own] = self.coded(column)[own] - 1  # so that no value is MISSING
        return found

    @cached_property
    def arms(self) -> Ints:
        """Each entry's arm, or -1 if the unit is excluded or lacks its cluster."""
        if not self.layout.clusters:
            return self.assigned_arms
        return np.where(self.clusters == MISSING, -1, self.assigned_arms)

    @cached_property
    def assigned_arms(self) -> Ints:
        arms = self.layout.arm_of[self.entries("experiment"), self.entries("variant")]
        return np.where(self.entries("excluded"), -1, arms)

    def cells(self, day: int) -> Ints:
        """In order of unit, each entry's place among all arms; past them if it does not count."""
        if self._cells is None or self._cells[0] != day:
            first = self.layout.first_cell[self.entries("experiment")]
            counts = (self.exposed("entered") <= day) & (self.exposed("dropped") > day)
            cells = np.where(
                counts & (self.arms >= 0), first + self.arms, self.layout.first_cell[-1]
            )
            self._cells = day, cells.astype(np.int32).take(self.entries("by_unit"))
        return self._cells[1]

    def running(self, column: Column) -> Floats:
        """`running_sums` of the column's values."""
        if column not in self._running:
            starts = self.events(column.source, "starts")
            self._running[column] = running_sums(self.values(column), starts)
        return self._running[column]

    def decayed(self, column: Column, counting: bool) -> Decayed:
        """The column's `values`, each weighted by its age at the end of the reading."""
        source = column.source
        if source not in self._weights:
            now = self.layout.clock.midnights(self.layout.grains[source].daily)[-1]
            self._weights[source] = decay_weights(self.events(source, "time"), now)
        if (column, counting) not in self._decayed:
            values, starts = self.values(column, counting), self.events(source, "starts")
            self._decayed[column, counting] = Decayed.of(values, self._weights[source], starts)
        return self._decayed[column, counting]

    def skips_rows(self, column: Column) -> bool:
        if column not in self._skips:
            self._skips[column] = SKIPPED in self.values(column)
        return self._skips[column]

    def values(self, column: Column, counting: bool = False) -> Floats:
        """The column as kernels take it. With `counting`, 1 for each row that it counts."""
        counting = counting and column.value is not None
        if (column, counting) not in self._values:
            if counting:
                values = (self.values(column) != SKIPPED).astype(np.float64)
            else:
                values = self._load(column)
            self._values[column, counting] = values
        return self._values[column, counting]

    def _load(self, column: Column) -> Floats:
        if column.is_every_row:
            return np.ones(len(self.events(column.source, "time")))
        position, flag = self.layout.columns[column.source].places[column]
        stored = self._stored(column.source, position)
        if flag is not None:
            stored = np.where(self._stored(column.source, flag), stored, SKIPPED)
        stored = stored.astype(np.float64, copy=False)
        if not column.distinct:
            return stored
        numbering = Numbering()
        numbers = numbering.add(scramble(stored.view(np.int64)))
        return previous_rows(numbers, numbering.count, stored)

    def _stored(self, source: str, position: int) -> Array:
        column = self.layout.columns[source].stored[position]
        values = self.events(source, array_of(position, column))
        return values & bit_of(position) != 0 if column.value is None else values
