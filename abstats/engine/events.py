"""A shard's rows of each source, gathered from its buckets of every file when they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from abstats.arrays import Ints, Rows
from abstats.engine.entries import NEVER_DROPPED
from abstats.engine.layout import Layout
from abstats.engine.numbering import Numbering
from abstats.engine.ordering import grouped, in_time_order
from abstats.engine.partition import Piece
from abstats.warehouse.storage import array_of


@dataclass(frozen=True)
class EventFiles:
    layout: Layout
    folder: Path
    pieces: dict[str, list[Piece]]  # by source, in order of their days

    def table(self, source: str, buckets: range, numbering: Numbering) -> Rows:
        """In order of unit and time."""
        pieces = [self._no_rows(source), *self._read(source, buckets)]
        units = [numbering.find(piece.pop("key")) for piece in pieces]
        rows, starts = grouped(pieces, units, numbering.count)
        rows = in_time_order(rows, starts)
        return rows | {"starts": starts, "day": self._days(source, rows["time"])}

    def met(self, source: str, buckets: range, numbering: Numbering, entries: Rows) -> Ints:
        """For each measured experiment, the first day by which a unit had both entered and had a
        row. Mostly the first file settles it."""
        met = np.full(self.layout.measured, NEVER_DROPPED, np.int32)
        own = [slice(*entries["experiment_starts"][code:][:2]) for code in range(len(met))]
        soonest = [entries["entered"][one].min(initial=NEVER_DROPPED) for one in own]
        for rows in self._read(source, buckets):
            units, days = numbering.find(rows["key"]), self._days(source, rows["time"])
            seen = None
            for code in np.flatnonzero(met > soonest):
                if seen is None or source in self.layout.linked:  # then each has its own rows
                    takers = rows.get(f"takers{code // 8}")
                    taken = slice(None) if takers is None else takers >> code % 8 & 1 == 1
                    seen = np.full(numbering.count + 1, NEVER_DROPPED, np.int32)
                    np.minimum.at(seen, units[taken], days[taken].astype(np.int32))
                both = np.maximum(seen[entries["unit"][own[code]]], entries["entered"][own[code]])
                met[code] = both.min(initial=met[code])
            if (met == soonest).all():
                break
        return met

    def _read(self, source: str, buckets: range) -> Iterator[Rows]:
        return (piece.read(self.folder, buckets) for piece in self.pieces[source])

    def _days(self, source: str, times: Ints) -> Ints:
        return self.layout.clock.days_read(times, self.layout.grains[source].daily)

    def _no_rows(self, source: str) -> Rows:
        """The columns that are measured, each of the narrowest type that it can have."""
        layout, storage = self.layout, self.layout.columns[source]
        kinds: dict[str, type] = {"key": np.int64, "time": np.int64}
        for at in (at for place in storage.places.values() for at in place if at is not None):
            column = storage.stored[at]
            kinds |= {} if column.is_every_row else {array_of(at, column): np.uint8}
        if source in layout.linked:
            kinds |= {f"takers{at // 8}": np.uint8 for at in range(layout.measured)}
        return {name: np.empty(0, kind) for name, kind in kinds.items()}
