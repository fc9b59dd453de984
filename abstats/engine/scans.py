"""Extracting rows from the warehouse into files. Each worker scans a share of the days."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstats.arrays import Ints, Rows
from abstats.cache.files import ArrayFile
from abstats.engine.clock import Clock
from abstats.engine.partition import Destination, Written, partition
from abstats.warehouse import extract as reading
from abstats.warehouse.extract import Extract
from abstats.warehouse.memory import with_room
from abstats.warehouse.names import Names
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.streams import EXPOSURES, Stream
from abstats.warehouse.traits import trait_columns
from abstats.warehouse.workers import shares


class Run(NamedTuple):
    """Some consecutive days of a stream, which get files of their own."""

    stream: Stream
    days: range
    columns: list[str]
    edges: list[int] | None  # see Destination

    @property
    def rows(self) -> int:
        return self.stream.count(self.days.start, self.days.stop)

    def within(self, first: int, last: int) -> "Run":
        return self._replace(days=range(max(self.days.start, first), min(self.days.stop, last + 1)))


Scan = dict[int, Run]  # what one query reads of one table, by position among all runs


def extract_runs(
    warehouse: Warehouse, extract: Extract, folder: Path, runs: Sequence[Run]
) -> list[Written]:
    tasks: list[list[Scan]] = [[] for _ in range(warehouse.workers.scans)]
    for source in dict.fromkeys(run.stream.source for run in runs):
        own = {at: run for at, run in enumerate(runs) if run.stream.source == source}
        found = (run.stream.days[run.stream.within(run.days)].tolist() for run in own.values())
        for task, days in zip(tasks, shares(sorted(set(chain(*found))), len(tasks)), strict=False):
            parts = {at: run.within(days[0], days[-1]) for at, run in own.items()}
            task.append({at: run for at, run in parts.items() if run.days})
    written = [Written([], 0) for _ in runs]
    work = partial(_scan_all, extract=extract, folder=folder)
    for done in warehouse.workers.query(warehouse, work, list(filter(None, tasks))):
        for at, more in done.items():
            written[at] = Written(written[at].files + more.files, written[at].rows + more.rows)
    return written


def extract_attributes(
    warehouse: Warehouse, extract: Extract, folder: Path
) -> list[list[ArrayFile]]:
    """By experiment. They are never kept, since it costs as much to learn if they have changed."""
    own = [trait_columns(warehouse, [experiment]) for experiment in extract.experiments]

    def write(table: str) -> list[Written]:
        names = Names(warehouse, extract.experiments)
        batches = reading.read_attributes(warehouse, extract, table, names)
        placed = ((rows, rows["experiment"].astype(np.int32)) for rows in batches)
        columns = (["key", *(t.array for t in traits if t.table == table)] for traits in own)
        destinations = [Destination(arrays, None) for arrays in columns]
        return partition(placed, destinations, names, folder, warehouse.memory)

    tables = sorted({trait.table for trait in chain(*own) if trait.table})
    found = [with_room(warehouse.connection, partial(write, table)) for table in tables]
    return [[file for written in found for file in written[code].files] for code in range(len(own))]


def _scan_all(
    warehouse: Warehouse, scans: Sequence[Scan], extract: Extract, folder: Path
) -> dict[int, Written]:
    with_room(warehouse.connection, partial(reading.prepare, warehouse, extract))
    found: dict[int, Written] = {}
    for scan in scans:
        work = partial(_scan, warehouse, list(scan.values()), extract, folder)
        found |= zip(scan, with_room(warehouse.connection, work), strict=True)
    return found


def _scan(warehouse: Warehouse, runs: list[Run], extract: Extract, folder: Path) -> list[Written]:
    stream, names = runs[0].stream, Names(warehouse, extract.experiments)
    if stream.source == EXPOSURES:
        code_of = {experiment.name: code for code, experiment in enumerate(extract.experiments)}
        codes = [code_of[str(run.stream.experiment)] for run in runs]
        days: list[list[range]] = [[] for _ in code_of]
        for code, run in zip(codes, runs, strict=True):
            days[code].append(run.days)
        batches = reading.read_exposures(warehouse, extract, days, names)
    else:
        codes = [0] * len(runs)
        batches = reading.read_events(warehouse, extract, stream.source, [r.days for r in runs])
    span = range(min(run.days.start for run in runs), max(run.days.stop for run in runs))
    placed = _placed(batches, runs, codes, Clock(warehouse.project.calendar, span))
    destinations = [Destination(run.columns, run.rows, run.edges) for run in runs]
    return partition(placed, destinations, names, folder, warehouse.memory)


def _placed(
    batches: Iterable[Rows], runs: Sequence[Run], codes: Sequence[int], clock: Clock
) -> Iterator[tuple[Rows, Ints | int]]:
    """Each row's position among the runs, or one past the last. `codes` are their experiments'."""
    first, daily = clock.days.start, runs[0].stream.daily
    places = np.full((max(codes) + 1, len(clock.days)), len(runs), np.int32)
    for place, (code, run) in enumerate(zip(codes, runs, strict=True)):
        places[code, run.days.start - first : run.days.stop - first] = place
    for rows in (rows for rows in batches if len(rows["time"])):
        times = rows["time"]
        if "experiment" in rows:
            yield rows, places[rows["experiment"], clock.day_of(times, daily)]
            continue
        low, high = places[0, clock.day_of(np.array([times.min(), times.max()]), daily)]
        is_one_run = low == high < len(runs)  # as most batches of an append-only table are
        yield rows, int(low) if is_one_run else places[0].take(clock.day_of(times, daily))
