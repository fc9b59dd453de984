"""Giving the rows of linked ids to the units that take them.

A row is copied once for each span that holds it, so never more often than there are experiments.
Each copy has a bit for the experiments in which it counts: see `OpenShard.of`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from abstats.arrays import Array, Ints, Rows
from abstats.cache.files import ArrayFile
from abstats.config.calendar import HOUR, NEVER, Grain
from abstats.engine.clock import Clock
from abstats.engine.events import EventFiles
from abstats.engine.jobs import ragged
from abstats.engine.layout import Layout
from abstats.engine.numbering import Numbering, scramble
from abstats.engine.ordering import counting_order, seek
from abstats.engine.partition import BUCKETS, Piece, write_rows
from abstats.warehouse.extract import Extract, read_spans
from abstats.warehouse.memory import with_room
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.workers import shares

_EVERY_EXPERIMENT = 0xFF


def routed(events: EventFiles, warehouse: Warehouse, extract: Extract) -> EventFiles:
    """With the linked sources' rows in new files, by the buckets of their units. The cache keeps
    rows under their own ids, so that a new link changes none of its files."""
    spans = with_room(warehouse.connection, partial(read_spans, warehouse, extract))
    spans |= {name: scramble(spans[name]) for name in ("key", "linked")}
    task = partial(_route, ArrayFile.write(events.folder, spans), events.layout, events.folder)
    workers, memory = warehouse.workers, warehouse.memory
    listed = [(source, piece) for source in extract.linked for piece in events.pieces[source]]
    files = chain(*workers.map(task, shares(listed, workers.threads(memory)), memory))
    pieces: dict[str, list[Piece]] = {source: [] for source in extract.linked}
    for (source, _), file in zip(listed, files, strict=True):
        pieces[source].append(Piece(file, {}))
    return replace(events, pieces=events.pieces | pieces)


def _route(
    spans: ArrayFile, layout: Layout, folder: Path, pieces: Sequence[tuple[str, Piece]]
) -> list[ArrayFile]:
    grains = {layout.grains[source] for source, _ in pieces}
    routes = {grain: Routes(spans.read(folder), layout.clock, grain) for grain in grains}
    found = (
        routes[layout.grains[s]].follow(piece.read(folder, range(BUCKETS))) for s, piece in pieces
    )
    return [write_rows([rows], folder) for rows in found]


class Routes:
    """Each id's time, cut into intervals at every end of one of its spans."""

    def __init__(self, spans: Rows, clock: Clock, grain: Grain) -> None:
        """`grain` is the source's."""
        self._ids = Numbering()
        ids = np.tile(self._ids.add(spans["linked"]).astype(np.int64), 2)
        ends = _cut(np.r_[spans["from"], spans["until"]], clock, grain)
        times, ranks = np.unique(ends, return_inverse=True)
        size = max(len(times), 1)
        edges, places = np.unique(ids * size + ranks, return_inverse=True)
        self._times = times[edges % size]
        self._edges = np.searchsorted(edges // size, np.arange(self._ids.count + 2))  # by id
        held, intervals = ragged(*places.reshape(2, -1))
        # An interval goes by the edge that ends it. Before an id's first edge there are no takers.
        order, self._starts = counting_order(intervals + 1, len(edges) + 1)
        names = (name for name in spans if name == "key" or name.startswith("takers"))
        self._takers = {name: spans[name][held[order]] for name in names}

    def follow(self, rows: Rows) -> Rows:
        """The rows, each with the key of a unit in place of a linked id."""
        linked = rows.pop("linked")
        own, others = np.flatnonzero(~linked), np.flatnonzero(linked)
        ids = self._ids.find(rows["key"][others])
        bounds = self._edges[ids], self._edges[ids + 1]
        intervals = seek(self._times, *bounds, rows["time"][others] + 1)
        copied, takers = ragged(self._starts[intervals], self._starts[intervals + 1])
        chosen = np.r_[own, others[copied]]

        def merged(name: str, values: Array) -> Array:
            bits = np.full(len(own), _EVERY_EXPERIMENT, np.uint8)
            return np.r_[rows["key"][own] if name == "key" else bits, values.take(takers)]

        found = {name: values.take(chosen) for name, values in rows.items()}
        return found | {name: merged(name, values) for name, values in self._takers.items()}


def _cut(instants: Ints, clock: Clock, grain: Grain) -> Ints:
    """On the source's clock. A link reaches the row of the step that it is in, within its day."""
    out, finite = instants.copy(), np.flatnonzero(np.abs(instants) < NEVER)
    out[finite] = clock.cut(instants[finite], grain)
    if grain.step == HOUR:  # where days begin at half past, it may have begun on the day before
        dates = clock.convert(instants[finite], False, True)
        out[finite] = np.maximum(out[finite], clock.convert(dates, True, False))
    return out
