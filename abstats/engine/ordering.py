"""Sorting rows by group, and searching each unit's rows by time."""

from collections.abc import Sequence

import numpy as np

from abstats.arrays import Array, Ints, Rows
from abstats.engine.jit import index, kernel


def grouped(pieces: Sequence[Rows], groups: Sequence[Ints], count: int) -> tuple[Rows, Ints]:
    """The pieces' rows as one table in stable order of group, and where each group starts in it.

    There is at least one piece. Rows in the group `count` are left out.
    """
    starts = np.zeros(count + 2, np.int64)
    for own in groups:
        _count(own, starts[1:])
    starts = starts.cumsum()[:-1]
    filled, total = starts.copy(), starts[-1]
    places = [_places(own, filled) for own in groups]
    rows = {}
    for name in pieces[0]:
        out = np.empty(total + 1, np.result_type(*{piece[name].dtype for piece in pieces}))
        # Copied as bits, so that one compiled loop serves all types of one size.
        bits = f"i{out.itemsize}"
        for piece, own in zip(pieces, places, strict=True):
            values = np.require(piece[name], out.dtype, "C").view(bits)
            _scatter(values, own, out.view(bits))
        rows[name] = out[:-1]
    return rows, starts


@kernel
def _count(groups: Ints, sizes: Ints) -> None:
    for group in groups:
        sizes[index(group)] += 1


@kernel
def _places(groups: Ints, filled: Ints) -> Ints:
    """The rows that are left out share one place, after the last."""
    places = np.empty(len(groups), np.uint32)
    for i in range(len(groups)):
        group = index(groups[i])
        places[i] = filled[group]
        filled[group] += groups[i] < len(filled) - 1
    return places


@kernel
def _scatter(values: Array, places: Ints, out: Array) -> None:
    for i in range(len(places)):
        out[places[i]] = values[i]


def in_time_order(rows: Rows, starts: Ints) -> Rows:
    """The rows with each group's own in order of time, as an append-only table's are already."""
    times = rows["time"]
    early = np.flatnonzero(times[1:] < times[:-1]) + 1
    is_first = np.zeros(len(times) + 1, np.bool_)
    is_first[starts] = True
    if is_first[early].all():
        return rows
    order = _sort_groups(times, starts)
    return {name: values if name == "time" else values[order] for name, values in rows.items()}


@kernel
def _sort_groups(times: Ints, starts: Ints) -> Ints:
    """Shell's sort, in place: quick for the few rows of most units. Returns the rows' order."""
    order = np.arange(len(times))
    for group in range(len(starts) - 1):
        lower, upper, gap = starts[group], starts[group + 1], 1
        while 9 * gap < upper - lower:
            gap = 3 * gap + 1
        while gap:
            for row in range(lower + gap, upper):
                time, origin, at = times[index(row)], order[index(row)], row
                while at - gap >= lower and times[index(at - gap)] > time:
                    times[index(at)], order[index(at)] = (
                        times[index(at - gap)],
                        order[index(at - gap)],
                    )
                    at -= gap
                times[index(at)], order[index(at)] = time, origin
            gap //= 3
    return order


@kernel
def counting_order(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """The stable order that sorts `groups`, and where each group starts in it."""
    starts = np.zeros(count + 2, np.int64)
    for group in groups:
        starts[index(group + 2)] += 1
    for group in range(count):
        starts[group + 2] += starts[group + 1]
    order = np.empty(len(groups), np.int64)
    for i in range(len(groups)):
        ahead = index(groups[i] + 1)
        order[index(starts[ahead])] = i
        starts[ahead] += 1
    return order, starts[:-1]


@kernel
def seek(times: Ints, lower: Ints, upper: Ints, instants: Ints) -> Ints:
    """For each unit, its first row in [lower, upper) at or after its instant.

    All units' binary searches advance together, so that their cache misses overlap.
    """
    rows, sizes = lower.copy(), upper - lower
    open_units, count = np.empty(len(rows), np.uint32), 0
    for unit in range(len(rows)):
        open_units[index(count)] = unit
        count += sizes[unit] > 0
    while count:
        searched, count = count, 0
        for i in range(searched):
            unit = open_units[i]
            half = (sizes[unit] + 1) >> 1
            rows[unit] += half * (times[index(rows[unit] + half - 1)] < instants[unit])
            sizes[unit] -= half
            open_units[index(count)] = unit
            count += sizes[unit] > 0
    return rows
