"""Splitting the warehouse's rows by unit into shards, each sorted by unit and time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from abstats.arrays import Array, Ints
from abstats.config.calendar import DATES, Calendar
from abstats.measure import kernels
from abstats.measure.spill import Kept, Spill

Rows = dict[str, Array]
NEVER_DROPPED = 2**30
_RUN_BYTES = 24_000_000  # rows are gathered into runs of this size before they are dealt out


@dataclass(frozen=True)
class Clock:
    """The days that a pass can report on. In shards, a day counts from the first of them."""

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
        return np.searchsorted(self.midnights(daily), times, side="right") - 1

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


@dataclass
class Shard:
    """Arrays by table and column.

    "units" has `key`. "entries" has a row for each unit and experiment that it entered, in order
    of unit, with `starts` for each unit's first. A source has `starts`, `time`, `day` and values.
    """

    tables: dict[str, dict[str, Kept]] = field(default_factory=dict)


def source_table(name: str) -> str:
    return f"source:{name}"


class ShardBuilder:
    def __init__(self, count: int, clock: Clock, budget: int, pool: Executor) -> None:
        self.shards = [Shard() for _ in range(count)]
        self._clock, self._spill, self._pool = clock, Spill(budget), pool

    def add_exposures(
        self, batches: Iterable[Rows], dates: Ints, daily: bool, excluded: Mapping[int, Ints]
    ) -> None:
        """dates[experiment] is its start and stop, on the exposure table's clock."""
        barred = {
            code: np.sort(kernels.scramble(np.array(keys))) for code, keys in excluded.items()
        }

        def build(shard: Shard, rows: Rows) -> None:
            numbering = Numbering(len(rows["key"]))
            units = numbering.add(rows.pop("key"))
            keys = numbering.keys
            self._keep(shard, "units", {"key": keys})
            entries = self._entries(rows, units, len(keys), dates, daily)
            for code, sorted_keys in barred.items():
                own = np.flatnonzero(entries["experiment"] == code)
                entries["excluded"][own] |= _among(keys[entries["unit"][own]], sorted_keys)
            self._keep(shard, "entries", entries)

        self._deal(batches, build)

    def add_events(self, source: str, batches: Iterable[Rows], daily: bool) -> None:
        midnights = self._clock.midnights(daily)

        def build(shard: Shard, rows: Rows) -> None:
            keys = shard.tables["units"]["key"].get()
            numbering = Numbering(len(keys))
            numbering.add(keys)
            units = numbering.find(rows.pop("key"))
            times = rows["time"]
            by_time = _time_order(times)
            order, starts = _unit_order(units, len(keys), by_time)
            # Rows before the first day are only ever pre-period, so they can share its number.
            edges = np.searchsorted(times if by_time is None else times[by_time], midnights[1:-1])
            sizes = np.diff(edges, prepend=0, append=len(times))
            days = np.repeat(np.arange(len(sizes), dtype=np.uint16), sizes)
            columns = {"starts": starts, "day": days.take(order)}
            order = order if by_time is None else by_time.take(order)
            columns |= {name: values.take(order) for name, values in rows.items()}
            self._keep(shard, source_table(source), columns)

        self._deal(batches, build)

    def _entries(self, rows: Rows, units: Ints, count: int, dates: Ints, daily: bool) -> Rows:
        by_time = _time_order(rows["time"])
        order, starts = _unit_order(units, count, by_time)
        order = order if by_time is None else by_time.take(order)
        rows = {name: values.take(order) for name, values in rows.items()}
        times = rows.pop("time")
        traits = [rows[name] for name in sorted(rows) if name != "experiment"]
        unit, entry, earliest, crossed = kernels.find_entries(
            starts, times, rows["experiment"], rows["variant"], np.array(traits, np.int32), dates
        ).T
        clock = self._clock
        dropped = np.full(len(unit), NEVER_DROPPED, np.int32)
        dropped[crossed >= 0] = clock.day_of(times[crossed[crossed >= 0]], daily)
        entries = {name: values.take(entry) for name, values in rows.items()}
        by_experiment, bounds = kernels.counting_order(entries["experiment"], len(dates))
        return entries | {
            "unit": unit.copy(),
            "starts": np.r_[0, np.bincount(unit, minlength=count).cumsum()],
            "time": clock.convert(times.take(entry), daily, False),
            "earliest": clock.convert(times.take(earliest), daily, False),
            "entered": clock.day_of(times.take(entry), daily).astype(np.int32),
            "dropped": dropped,
            "by_experiment": by_experiment.astype(np.int32),
            "experiment_starts": bounds,
        }

    def _keep(self, shard: Shard, table: str, columns: Rows) -> None:
        shard.tables[table] = {name: self._spill.keep(values) for name, values in columns.items()}

    def _deal(self, batches: Iterable[Rows], build: Callable[[Shard, Rows], None]) -> None:
        """Deal rows to shards while the warehouse is still producing more, then build each."""
        futures: list[Future[_Run]] = []
        for gathered in _gather(batches):
            futures.append(self._pool.submit(self._sort_run, gathered))
            if len(futures) > 2:
                futures[-3].result()  # so that unsorted rows cannot pile up
        runs = [future.result() for future in futures]
        futures.clear()

        def finish(index: int) -> None:
            pieces = [run.take(index, self._spill) for run in runs]
            rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
            del pieces
            build(self.shards[index], rows)

        list(self._pool.map(finish, range(len(self.shards))))

    def _sort_run(self, batches: list[Rows]) -> "_Run":
        rows = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        batches.clear()
        keys = rows["key"] = kernels.scramble(rows["key"])
        # High bits pick the shard, and low bits later pick the slot in its table of units.
        shards = ((keys >> 40 & 0xFFFFFF) * len(self.shards) >> 24).astype(np.int32)
        order, starts = kernels.counting_order(shards, len(self.shards))
        return _Run(
            {name: values.take(order) for name, values in rows.items()}, starts, self._spill
        )


class _Run:
    """Rows in order of shard. In memory each shard's rows stand alone, to be freed in turn."""

    def __init__(self, rows: Rows, starts: Ints, spill: Spill) -> None:
        self._starts = starts.tolist()
        self._columns = {name: spill.keep(values) for name, values in rows.items()}
        self._pieces: dict[tuple[str, int], Kept] = {}
        for name, kept in list(self._columns.items()):
            if isinstance(kept.place, np.ndarray):
                del self._columns[name]
                for shard, piece in enumerate(np.split(kept.place, starts[1:-1])):
                    self._pieces[name, shard] = Kept(spill, piece.dtype, len(piece), piece.copy())
        self._names = list(rows)

    def take(self, shard: int, spill: Spill) -> Rows:
        rows = {}
        for name in self._names:
            if piece := self._pieces.pop((name, shard), None):
                spill.release(piece)
                rows[name] = piece.get()
            else:
                rows[name] = self._columns[name].get(*self._starts[shard : shard + 2]).copy()
        return rows


class Numbering:
    """Dense numbers for scrambled keys, in order of first appearance."""

    def __init__(self, most: int) -> None:
        self._table = np.full(1 << (2 * most).bit_length(), -1, np.int32)
        self._known = np.empty(most, np.int64)
        self.count = 0

    @property
    def keys(self) -> Ints:
        return self._known[: self.count].copy()

    def add(self, keys: Ints) -> Ints:
        numbers, self.count = kernels.number_keys(keys, self._table, self._known, self.count, True)
        return numbers

    def find(self, keys: Ints) -> Ints:
        """An unknown key gets the number `count`."""
        return kernels.number_keys(keys, self._table, self._known, self.count, False)[0]


def _gather(batches: Iterable[Rows]) -> Iterator[list[Rows]]:
    run: list[Rows] = []
    size = 0
    for batch in batches:
        run.append(batch)
        size += sum(values.nbytes for values in batch.values())
        if size >= _RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def _time_order(times: Ints) -> Ints | None:
    """None if the rows are in time order already, as an append-only table's are."""
    return None if (times[1:] >= times[:-1]).all() else np.argsort(times)


def _unit_order(units: Ints, count: int, by_time: Ints | None) -> tuple[Ints, Ints]:
    """Positions in time order that sort rows by unit, without those of unknown units."""
    order, starts = kernels.counting_order(units if by_time is None else units[by_time], count + 1)
    return order[: starts[count]], starts[:-1]


def _among(keys: Ints, sorted_keys: Ints) -> Array:
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys)
