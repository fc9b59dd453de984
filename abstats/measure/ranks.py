"""Exact quantiles across shards, for every group and as-of day, without gathering every value.

Shards first count their values in coarse buckets. That shows which buckets hold the wanted ranks,
and shards then hand over the values in those alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from abstats.arrays import Bools, Floats, Ints

_BUCKETS = 2**16  # the sign, the exponent and four more bits: 16 buckets for each doubling


class Items(NamedTuple):
    """values[i] counts in groups[i] in slots [start[i], stop[i])."""

    groups: Ints
    start: Ints
    stop: Ints
    values: Floats
    shape: tuple[int, int]  # groups and slots


def _buckets(values: Floats) -> Ints:
    """A float's leading bits, rearranged so that they rise with it."""
    leading = (values + 0.0).view(np.int64) >> 48  # adding 0.0 turns -0.0 into 0.0
    return np.where(leading < 0, -1 - (leading & 0x7FFF), leading) + _BUCKETS // 2


def _positions(occupied: Ints, buckets: Ints) -> Ints:
    lookup = np.zeros(_BUCKETS, np.int32)
    lookup[occupied] = np.arange(len(occupied))
    return lookup[buckets]


@dataclass(frozen=True)
class Histogram:
    buckets: Ints  # those in use, ascending
    counts: Ints  # [group, slot, bucket]

    @classmethod
    def of(cls, items: Items) -> "Histogram":
        buckets = _buckets(items.values)
        occupied = np.flatnonzero(np.bincount(buckets))
        shape = (items.shape[0], items.shape[1] + 1, len(occupied))
        base = items.groups * shape[1] * shape[2] + _positions(occupied, buckets)
        opened, closed = (
            np.bincount(base + slot * shape[2], minlength=int(np.prod(shape)))
            for slot in (items.start, items.stop)
        )
        return cls(occupied, (opened - closed).reshape(shape).cumsum(axis=1)[:, :-1])

    def __add__(self, other: "Histogram") -> "Histogram":
        buckets = np.union1d(self.buckets, other.buckets)
        counts = np.zeros((*self.counts.shape[:2], len(buckets)), np.int64)
        for part in (self, other):
            counts[..., np.searchsorted(buckets, part.buckets)] += part.counts
        return Histogram(buckets, counts)

    @property
    def sizes(self) -> Ints:
        return self.counts.sum(axis=2)

    def covering(self, low: Floats | float, high: Floats | float) -> Bools:
        """[group, slot, bucket]: the buckets needed for every quantile from `low` to `high`."""
        top = np.maximum(self.sizes - 1, 0)
        first, last = np.floor(low * top)[..., None], np.ceil(high * top)[..., None]
        through = self.counts.cumsum(axis=2)
        return (through > first) & (through - self.counts <= last) & (self.counts > 0)


@dataclass(frozen=True)
class Wanted:
    buckets: Ints
    needed: Bools  # [group, slot, bucket]

    def pick(self, items: Items) -> list[pl.DataFrame]:
        """The items that fall in a needed bucket on one of their days, with ties counted once."""
        before = np.zeros((items.shape[0], items.shape[1] + 1, len(self.buckets)), np.int32)
        before[:, 1:] = self.needed.cumsum(axis=1)
        bucket = _positions(self.buckets, _buckets(items.values))
        hit = before[items.groups, items.stop, bucket] > before[items.groups, items.start, bucket]
        names = ("group", "start", "stop", "value")
        frame = pl.DataFrame({name: items[i][hit] for i, name in enumerate(names)})  # type: ignore[index]
        return [frame.cast({pl.Int64: pl.Int32}).group_by(names).len()]


class Ranked(NamedTuple):
    """One group's values on one day, around the wanted ranks."""

    values: Floats  # ascending
    through: Ints  # how many of all values are at or before each of these
    size: int

    def quantile(self, share: float) -> float:
        """Interpolated between the two nearest ranks, as NumPy does by default."""
        rank = share * (self.size - 1)
        around = np.searchsorted(self.through, [np.floor(rank), np.ceil(rank)], side="right")
        low, high = self.values[around]
        return float(low + (high - low) * (rank - np.floor(rank)))


def ranked(
    histogram: Histogram, wanted: Wanted, picked: list[pl.DataFrame]
) -> Iterator[tuple[tuple[int, int], Ranked]]:
    """Each group and slot that has values, with those values."""
    passed = (histogram.counts * ~wanted.needed).cumsum(axis=2)
    sizes = histogram.sizes
    for (group,), rows in pl.concat(picked).partition_by("group", as_dict=True).items():
        _, start, stop, values, weights = (series.to_numpy() for series in rows.sort("value"))
        bucket = _positions(histogram.buckets, _buckets(values))
        for slot in np.flatnonzero(sizes[group]).tolist():
            live = (start <= slot) & (slot < stop) & wanted.needed[group, slot][bucket]
            through = weights[live].cumsum(dtype=np.int64) + passed[group, slot][bucket[live]]
            yield (group, slot), Ranked(values[live], through, sizes[group, slot])
