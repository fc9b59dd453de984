"""Writing rows to files as they stream from the warehouse, each file in order of bucket."""

import json
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstats.arrays import Array, Ints, Rows
from abstats.cache.blocks import BLOCK_ROWS
from abstats.cache.files import ArrayFile
from abstats.engine.numbering import scramble
from abstats.engine.ordering import counting_order, grouped
from abstats.engine.repeats import without_repeats
from abstats.warehouse.names import Names
from abstats.warehouse.workers import local_threads, threads

BUCKETS = 1024
_STARTS, _NAMES = "bucket starts", "names of "
_HELD_SHARE, _FILE_SHARE = 1 / 4, 1 / 16  # of the memory limit


class Destination(NamedTuple):
    columns: Sequence[str]
    rows: int | None  # once so many have come, they are written without waiting for the end
    edges: list[int] | None = None  # for exposures whose repeats are left out: see `edges_of`


class Written(NamedTuple):
    files: list[ArrayFile]
    rows: int  # with those that could not be used


def partition(
    batches: Iterable[tuple[Rows, Ints | int]],
    destinations: Sequence[Destination],
    names: Names,
    folder: Path,
    memory: int,
) -> list[Written]:
    """Each batch comes with its rows' destinations, where one past the last stands for none."""
    count = len(destinations)
    held: list[list[Rows]] = [[] for _ in range(count)]
    files: list[list[Future[ArrayFile]]] = [[] for _ in range(count)]
    seen, lengths, sizes = np.zeros((3, count), np.int64)
    expected = np.array([destination.rows or -1 for destination in destinations])
    writing: deque[Future[ArrayFile]] = deque()

    def write(pieces: list[Rows], edges: list[int] | None) -> ArrayFile:
        for piece in pieces:
            piece["key"] = scramble(piece["key"])
        return write_rows(pieces, folder, names, edges)

    with threads(memory) as pool:

        def flush(places: Iterable[int]) -> None:
            for place in (place for place in places if held[place]):
                writing.append(pool.submit(write, held[place], destinations[place].edges))
                files[place].append(writing[-1])
                held[place], lengths[place], sizes[place] = [], 0, 0
                if len(writing) > local_threads(memory):
                    writing.popleft().result()

        for batch, places in batches:
            for place, rows, chosen in _split(batch, places, count):
                seen[place] += rows
                piece = {name: batch[name][chosen] for name in destinations[place].columns}
                if length := len(piece["key"]):
                    held[place].append(piece)
                    lengths[place] += length
                    sizes[place] += sum(values.nbytes for values in piece.values())
            large = (lengths > 2 * BLOCK_ROWS) | (sizes > memory * _FILE_SHARE)
            flush(np.flatnonzero(large | (seen == expected) & (lengths > 0)))
            while sizes.sum() > memory * _HELD_SHARE:
                flush([int(sizes.argmax())])
        flush(range(count))
        return [
            Written([file.result() for file in own], int(rows))
            for own, rows in zip(files, seen, strict=True)
        ]


def _split(batch: Rows, places: Ints | int, count: int) -> Iterable[tuple[int, int, Ints | slice]]:
    """For each destination, the number of its rows, and those that can be used."""
    usable = batch.get("usable")
    if isinstance(places, int):
        chosen = slice(None) if usable is None else np.flatnonzero(usable)
        return [(places, len(batch["key"]), chosen)] if places < count else []
    order, starts = counting_order(places, count + 1)
    present = np.flatnonzero(np.diff(starts[:-1])).tolist()
    found = ((place, order[starts[place] : starts[place + 1]]) for place in present)
    return [(p, len(own), own if usable is None else own[usable[own]]) for p, own in found]


def write_rows(
    pieces: Sequence[Rows], folder: Path, names: Names | None = None, edges: list[int] | None = None
) -> ArrayFile:
    """The keys are scrambled, and their highest bits are the bucket. Buckets are in keys' order."""
    if len(pieces) > 32:  # small ones cost more in Python than copying them does
        pieces = [{name: np.concatenate([p[name] for p in pieces]) for name in pieces[0]}]
    buckets = [(piece["key"] >> 54).astype(np.int32) + BUCKETS // 2 for piece in pieces]
    rows, starts = grouped(pieces, buckets, BUCKETS)
    if edges:
        rows, starts = without_repeats(rows, starts, edges)
    arrays = {name: _narrowed(values) for name, values in rows.items()}
    for column in rows:
        if names and column in names:
            arrays[column], own = names.compact(column, rows[column])
            arrays[_NAMES + column] = np.frombuffer(json.dumps(own).encode(), np.uint8)
    return ArrayFile.write(folder, arrays | {_STARTS: starts.astype(np.uint32)})


class Piece(NamedTuple):
    file: ArrayFile
    codes: Mapping[str, Ints]  # for each coded column, the layout's code for each of the file's
    times: tuple[int, int] | None = None  # the start and stop, if it has rows outside them

    def read(self, folder: Path, buckets: range) -> Rows:
        arrays = self.file.read(folder)
        starts = arrays.pop(_STARTS)
        own = slice(starts[buckets.start], starts[buckets.stop])
        rows = {name: a[own] for name, a in arrays.items() if not name.startswith(_NAMES)}
        if self.times:
            inside = (rows["time"] >= self.times[0]) & (rows["time"] < self.times[1])
            rows = {name: values[inside] for name, values in rows.items()}
        return rows | {name: codes.take(rows[name]) for name, codes in self.codes.items()}


def read_names(file: ArrayFile, folder: Path) -> dict[str, list[str | None]]:
    """What the codes of each coded column stand for."""
    return {
        name.removeprefix(_NAMES): json.loads(values.tobytes())
        for name, values in file.read(folder).items()
        if name.startswith(_NAMES)
    }


def _narrowed(values: Array) -> Array:
    """Numbers take fewer bytes, as counts can, unless one would lose a digit."""
    if values.dtype != np.float64:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        for kind in (np.uint8, np.float32):
            fits = (values[:1000].astype(kind) == values[:1000]).all()
            if fits and ((narrow := values.astype(kind)) == values).all():
                return narrow
    return values
