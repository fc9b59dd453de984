"""Building a shard from its buckets of every file: its units and their entries."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from abstats.arrays import Array, Bools, Ints, Rows
from abstats.config.experiments import Experiment
from abstats.engine.entries import entries_of, stray_units
from abstats.engine.events import EventFiles
from abstats.engine.later_entries import later_entries
from abstats.engine.layout import Layout, OpenShard, Shard
from abstats.engine.numbering import Numbering
from abstats.engine.partition import Piece
from abstats.engine.phases import in_an_arm, ramps_of
from abstats.engine.switchback import end_periods, periods_of, schedules_of


@dataclass(frozen=True)
class Builder:
    """Lists and arrays are by experiment code."""

    layout: Layout
    experiments: list[Experiment]
    folder: Path
    exposures: list[list[Piece]]
    attributes: list[list[Piece]]
    events: EventFiles
    traits: dict[str, str]  # each trait's name in a shard, by its name in files
    daily: bool  # whether exposures are dated rather than timed
    dates: Ints  # each one's start and stop, on the exposure table's clock
    restarts: Bools
    excluded: Mapping[int, Ints]  # scrambled keys, in order

    def build(self, buckets: range) -> Shard:
        rows = self.layout.heeded(self._exposure_rows(buckets))
        numbering, units = _in_order_of_key(rows.pop("key"))
        shard = self._enter(rows, units, numbering.keys)
        self._add_attributes(shard["entries"], numbering, buckets)
        met = partial(
            self.events.met, buckets=buckets, numbering=numbering, entries=shard["entries"]
        )
        shard["met"] = {source: met(source) for source in self.layout.columns}
        measured = self.experiments[: self.layout.measured]
        if any(experiment.enters_later for experiment in measured):
            gather = partial(self.events.table, buckets=buckets, numbering=numbering)
            moved = later_entries(OpenShard(shard, self.layout, cache(gather)), measured)
            shard["exposed"] = {name: shard["entries"][name] for name in moved}
            shard["entries"] |= moved
        return shard

    def _exposure_rows(self, buckets: range) -> Rows:
        """The columns from the traits on, in their order, settle which of simultaneous rows
        enters. A trait that a file lacks is missing."""
        blanks: dict[str, np.generic] = {"key": np.int64(0), "time": np.int64(0)}
        blanks["experiment"] = np.uint16(0)
        for name in self.traits:
            blanks[name] = np.float64(-np.inf) if name.startswith("number:") else np.int32(0)
        blanks |= {"excluded": np.False_, "variant": np.uint16(0)}
        pieces = [
            (code, piece.read(self.folder, buckets))
            for code, own in enumerate(self.exposures)
            for piece in own
        ]
        edges = np.cumsum([0, *(len(piece["key"]) for _, piece in pieces)])
        rows = {name: np.empty(edges[-1], blank.dtype) for name, blank in blanks.items()}
        for (code, piece), start, stop in zip(pieces, edges, edges[1:], strict=False):
            for name, blank in (blanks | {"experiment": np.uint16(code)}).items():
                rows[name][start:stop] = piece.get(name, blank)
        return {self.traits.get(name, name): values for name, values in rows.items()}

    def _enter(self, rows: Rows, units: Ints, keys: Ints) -> Shard:
        layout, clock, dates = self.layout, self.layout.clock, self.dates
        ramps = ramps_of(self.experiments, layout.variants, clock, self.daily)
        if schedules := schedules_of(self.experiments, layout.arm_of):
            rows |= periods_of(rows, units, len(keys), schedules)

        def enter(chosen: Bools | slice) -> Rows:
            some = {name: values[chosen] for name, values in rows.items()}
            entries = entries_of(some, units[chosen], len(keys), dates, clock, self.daily, ramps)
            for code, barred in self.excluded.items():
                own = slice(*entries["experiment_starts"][code:][:2])
                entries["excluded"][own] |= _among(keys[entries["unit"][own]], barred)
            return entries

        shard, is_stray = {"units": {"key": keys}}, layout.stray_of >= 0
        if is_stray.any() or ramps:
            stray = is_stray[rows["experiment"], rows["variant"]]
            exposed = in_an_arm(rows, stray, ramps)
            if self.restarts.any():  # a variant of the first try alone still ends the pre-period
                code = rows["experiment"]
                exposed |= self.restarts[code] & (rows["time"] < dates[code, 0])
            shard["entries"] = enter(exposed)
            shard["strays"] = stray_units(enter(stray & ~exposed), shard["entries"])
        else:
            shard["entries"] = enter(slice(None))
        if schedules:
            end_periods(shard["entries"], schedules, clock, self.daily)
        return shard

    def _add_attributes(self, entries: Rows, numbering: Numbering, buckets: range) -> None:
        for code, pieces in enumerate(self.attributes):
            own = slice(*entries["experiment_starts"][code:][:2])
            for rows in (piece.read(self.folder, buckets) for piece in pieces):
                units = numbering.find(rows.pop("key"))
                row_of = np.full(numbering.count + 1, -1)
                row_of[units] = np.arange(len(units))
                found = row_of[entries["unit"][own]]
                for name, values in rows.items():
                    entries[self.traits[name]][own][found >= 0] = values[found[found >= 0]]


def _in_order_of_key(keys: Ints) -> tuple[Numbering, Ints]:
    """Numbers for units that do not depend on how their rows were divided among files. It is the
    files' order too, so that a pass over one moves through a shard from end to end."""
    seen = Numbering()
    numbers = seen.add(keys)
    numbering = Numbering.of(np.sort(seen.keys))
    return numbering, numbering.find(seen.keys).take(numbers)


def _among(keys: Ints, sorted_keys: Ints) -> Array:
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys)
