"""Moments of units for every group and as-of day, in two passes so that nothing cancels."""

from typing import NamedTuple

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.measure.kernels import kernel
from abstats.moments import Moments


class Spells(NamedTuple):
    """Unit rows[i] counts in groups[i] on the as-of days in slots [start[i], stop[i])."""

    rows: Ints
    groups: Ints
    start: Ints
    stop: Ints
    size: int  # how many groups there are


def accumulate(spells: Spells, moving: Floats, fixed: Floats, outcome: int = 0) -> Moments:
    """Moments[group, slot] of moving[variable, unit, slot] followed by fixed[unit, variable]."""
    slots, changing = moving.shape[2], len(moving)
    variables = changing + fixed.shape[1]
    units, nonzero = np.zeros((2, spells.size, slots))
    # Slots come last here so that the loops over them are contiguous.
    mean = np.zeros((spells.size, variables, slots))
    comoment = np.zeros((spells.size, variables, variables, slots))
    rows, groups, start, stop = spells[:4]
    _fixed_moments(rows, groups, start, stop, fixed, units, mean, comoment)
    _moving_means(rows, groups, start, stop, moving, outcome, units, nonzero, mean)
    _moving_comoments(rows, groups, start, stop, moving, fixed, mean, comoment)
    return Moments(units, nonzero, mean.transpose(0, 2, 1), comoment.transpose(0, 3, 1, 2))


@kernel
def _fixed_moments(
    rows: Ints,
    groups: Ints,
    start: Ints,
    stop: Ints,
    fixed: Floats,
    units: Floats,
    mean: Floats,
    comoment: Floats,
) -> None:
    """Units that share a group, start and stop are summed once, and then added to each day."""
    size, slots = units.shape
    width = fixed.shape[1]
    skip = mean.shape[1] - width
    pool_of = np.full(size * slots * slots, -1, np.int32)
    most = min(len(rows), len(pool_of))
    pools, example = np.empty(len(rows), np.int32), np.empty(most, np.int64)
    count, sums = np.zeros(most), np.zeros((most, width))
    found = 0
    for i in range(len(rows)):
        place = (groups[i] * slots + start[i]) * slots + stop[i] - 1
        if pool_of[place] < 0:
            pool_of[place], example[found] = found, i
            found += 1
        pool = pools[i] = pool_of[place]
        count[pool] += 1
        for a in range(width):
            sums[pool, a] += fixed[rows[i], a]

    for pool in range(found):
        i = example[pool]
        for slot in range(start[i], stop[i]):
            units[groups[i], slot] += count[pool]
            for a in range(width):
                mean[groups[i], skip + a, slot] += sums[pool, a]
        for a in range(width):
            sums[pool, a] /= count[pool]
    for group in range(size):
        for a in range(width):
            for slot in range(slots):
                mean[group, skip + a, slot] /= max(units[group, slot], 1)

    products, gap = np.zeros((found, width, width)), np.empty(width)
    for i in range(len(rows) if width else 0):
        pool = pools[i]
        for a in range(width):
            gap[a] = fixed[rows[i], a] - sums[pool, a]
            for b in range(a + 1):
                products[pool, a, b] += gap[a] * gap[b]
    for pool in range(found):
        i = example[pool]
        centre, out = mean[groups[i], skip:], comoment[groups[i], skip:, skip:]
        for a in range(width):
            for b in range(a + 1):
                for slot in range(start[i], stop[i]):
                    between = (sums[pool, a] - centre[a, slot]) * (sums[pool, b] - centre[b, slot])
                    out[b, a, slot] += products[pool, a, b] + count[pool] * between


@kernel
def _moving_means(
    rows: Ints,
    groups: Ints,
    start: Ints,
    stop: Ints,
    moving: Floats,
    outcome: int,
    units: Floats,
    nonzero: Floats,
    mean: Floats,
) -> None:
    for a in range(len(moving)):
        for i in range(len(rows)):
            # Unsigned indexes spare the check for negative ones, which would block SIMD.
            row, group = np.uint64(rows[i]), np.uint64(groups[i])
            for slot in range(np.uint64(start[i]), np.uint64(stop[i])):
                mean[group, a, slot] += moving[a, row, slot]
                nonzero[group, slot] += (a == outcome) & (moving[a, row, slot] != 0)
        for cell in range(len(units)):
            for day in range(units.shape[1]):
                mean[cell, a, day] /= max(units[cell, day], 1)


@kernel
def _moving_comoments(
    rows: Ints,
    groups: Ints,
    start: Ints,
    stop: Ints,
    moving: Floats,
    fixed: Floats,
    mean: Floats,
    comoment: Floats,
) -> None:
    changing, variables = np.uint64(len(moving)), np.uint64(mean.shape[1])
    gap = np.empty(moving.shape[2])
    for a in range(changing):
        for i in range(len(rows)):
            row, group = np.uint64(rows[i]), np.uint64(groups[i])
            first, last = np.uint64(start[i]), np.uint64(stop[i])
            for slot in range(first, last):
                gap[slot] = moving[a, row, slot] - mean[group, a, slot]
            for b in range(a, changing):
                for slot in range(first, last):
                    other = moving[b, row, slot] - mean[group, b, slot]
                    comoment[group, a, b, slot] += gap[slot] * other
            for b in range(changing, variables):
                value = fixed[row, b - changing]
                for slot in range(first, last):
                    comoment[group, a, b, slot] += gap[slot] * (value - mean[group, b, slot])
    for cell in range(len(comoment)):
        for a in range(variables):
            for b in range(a):
                for day in range(len(gap)):
                    comoment[cell, a, b, day] = comoment[cell, b, a, day]
