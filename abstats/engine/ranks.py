"""Exact quantiles across shards, for every group and as-of day, without gathering every value.

Shards first count their values in coarse bins. That shows which bins hold the wanted ranks,
and shards then hand over the values in those alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from abstats.arrays import Array, Bools, Floats, Ints
from abstats.engine.jit import index, kernel
from abstats.stats.quantiles import Ranked

_BINS = 2**16  # the sign, the exponent and four more bits: 16 bins for each doubling


class Items(NamedTuple):
    """values[i] counts in groups[i] in slots [start[i], stop[i])."""

    groups: Ints
    start: Ints
    stop: Ints
    values: Floats
    shape: tuple[int, int]  # groups and slots


@kernel
def _bins_of(values: Floats) -> Array:
    """A float's leading bits, rearranged so that they rise with it."""
    bins = np.empty(len(values), np.uint16)
    for i in range(len(values)):
        leading = np.float64(values[i] + 0.0).view(np.int64) >> 48  # adding 0.0 turns -0.0 into 0.0
        bins[i] = (-1 - (leading & 0x7FFF) if leading < 0 else leading) + _BINS // 2
    return bins


def _positions(occupied: Ints) -> Ints:
    """By bin, its position among the occupied ones."""
    positions = np.zeros(_BINS, np.uint16)
    positions[occupied] = np.arange(len(occupied))
    return positions


@kernel
def _occupied(bins: Array) -> Bools:
    occupied = np.zeros(_BINS, np.bool_)
    for one in bins:
        occupied[one] = True
    return occupied


@kernel
def _tally(
    groups: Ints, start: Ints, stop: Ints, bins: Array, positions: Ints, steps: Ints
) -> None:
    for i in range(len(groups)):
        steps[index(groups[i]), index(start[i]), positions[bins[i]]] += 1
        steps[index(groups[i]), index(stop[i]), positions[bins[i]]] -= 1


@kernel
def _hits(
    groups: Ints, start: Ints, stop: Ints, bins: Array, positions: Ints, before: Ints
) -> Bools:
    hits = np.empty(len(groups), np.bool_)
    for i in range(len(groups)):
        group, at = index(groups[i]), positions[bins[i]]
        hits[i] = before[group, index(stop[i]), at] > before[group, index(start[i]), at]
    return hits


@dataclass(frozen=True)
class Histogram:
    bins: Ints  # those in use, ascending
    counts: Ints  # [group, slot, bin]

    @classmethod
    def of(cls, items: Items) -> "Histogram":
        bins = _bins_of(items.values)
        occupied = np.flatnonzero(_occupied(bins))
        steps = np.zeros((items.shape[0], items.shape[1] + 1, len(occupied)), np.int64)
        _tally(*items[:3], bins, _positions(occupied), steps)
        return cls(occupied, steps.cumsum(axis=1)[:, :-1])

    def __add__(self, other: "Histogram") -> "Histogram":
        bins = np.union1d(self.bins, other.bins)
        counts = np.zeros((*self.counts.shape[:2], len(bins)), np.int64)
        for one in (self, other):
            counts[..., np.searchsorted(bins, one.bins)] += one.counts
        return Histogram(bins, counts)

    @property
    def sizes(self) -> Ints:
        return self.counts.sum(axis=2)

    def covering(self, low: Floats | float, high: Floats | float) -> Bools:
        """[group, slot, bin]: the bins needed for every quantile from `low` to `high`."""
        top = np.maximum(self.sizes - 1, 0)
        first, last = np.floor(low * top)[..., None], np.ceil(high * top)[..., None]
        through = self.counts.cumsum(axis=2)
        return (through > first) & (through - self.counts <= last) & (self.counts > 0)

    def widened(self, needed: Bools) -> Bools:
        """A run of bins, with the next that has values on each side."""
        through = self.counts.cumsum(axis=2)
        before = through - self.counts
        first = before.min(axis=2, keepdims=True, where=needed, initial=np.iinfo(np.int64).max)
        last = through.max(axis=2, keepdims=True, where=needed, initial=0)
        return (through >= first) & (before <= last) & (self.counts > 0)


@dataclass(frozen=True)
class Wanted:
    bins: Ints
    needed: Bools  # [group, slot, bin]

    def pick(self, items: Items) -> list[pl.DataFrame]:
        """The items that fall in a needed bin on one of their days, with ties counted once."""
        before = np.zeros((items.shape[0], items.shape[1] + 1, len(self.bins)), np.int32)
        before[:, 1:] = self.needed.cumsum(axis=1)
        hits = np.flatnonzero(
            _hits(*items[:3], _bins_of(items.values), _positions(self.bins), before)
        )
        names = ("group", "start", "stop", "value")
        frame = pl.DataFrame([column.take(hits) for column in items[:4]], names, orient="col")
        return [frame.group_by(names).len()]


def ranked(
    histogram: Histogram, wanted: Wanted, picked: list[pl.DataFrame]
) -> Iterator[tuple[tuple[int, int], Ranked]]:
    """Each group and slot that has values, with those values."""
    passed = (histogram.counts * ~wanted.needed).cumsum(axis=2)
    sizes = histogram.sizes
    for (group,), rows in pl.concat(picked).partition_by("group", as_dict=True).items():
        _, start, stop, values, weights = (series.to_numpy() for series in rows.sort("value"))
        bin_of = _positions(histogram.bins)[_bins_of(np.array(values))]
        for slot in np.flatnonzero(sizes[group]).tolist():
            live = (start <= slot) & (slot < stop) & wanted.needed[group, slot][bin_of]
            through = weights[live].cumsum(dtype=np.int64) + passed[group, slot][bin_of[live]]
            yield (group, slot), Ranked(values[live], through, sizes[group, slot])
