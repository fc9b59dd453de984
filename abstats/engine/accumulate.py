"""Moments of units for every group and as-of day, in two passes so that nothing cancels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.engine.jit import index, kernel, ranking_kernel, summing_kernel
from abstats.engine.ordering import counting_order
from abstats.moments import Extremes, Moments, Variables


class Spells(NamedTuple):
    """Unit rows[i] counts in groups[i] on the as-of days in slots [start[i], stop[i]).

    They are in order of group, start and stop, so that every sum runs over adjacent values.
    """

    rows: Ints
    groups: Ints
    start: Ints
    stop: Ints
    size: int  # how many groups there are

    @classmethod
    def of(cls, rows: Ints, groups: Ints, start: Ints, stop: Ints, size: int) -> "Spells":
        """From spells in any order. Empty ones are left out."""
        return cls(*_in_order(rows, groups, start, stop, size), size)


class UnitValues(NamedTuple):
    """Variables, with those that change from day to day held apart, and before the others."""

    moving: Floats  # [variable, unit, slot]
    fixed: Sequence[Floats]  # [variable][unit]
    variables: Variables[int]

    @classmethod
    def of(
        cls,
        outcome: Floats,
        history: Floats | Sequence[Floats] = (),
        covariates: Sequence[Floats] = (),
    ) -> "UnitValues":
        """The outcome moves, the covariates are fixed, and the history may be either."""
        variables = Variables(list(outcome), list(history), covariates).positions
        if len(history) and history[0].ndim == 2:
            return cls(np.concatenate([outcome, history]), covariates, variables)
        return cls(outcome, [*history, *covariates], variables)


def accumulate(spells: Spells, values: UnitValues, extremes: Extremes | None = None) -> Moments:
    """Moments[group, slot]. `extremes` is widened to hold the first variables of every spell."""
    moving, fixed, variables = values
    extremes = extremes or Extremes.empty(0, 0)
    out = Moments.zeros((spells.size, moving.shape[2]), variables)
    work = np.empty((len(moving) + len(fixed), len(spells.rows)))
    for column, target in zip(fixed, work[len(moving) :], strict=True):
        column.take(spells.rows, out=target, mode="clip")
    _fixed_moments(*spells[1:4], work, len(moving), out.units, out.mean, out.comoment)
    found = out.units, out.nonzero, out.mean, out.comoment, extremes.low, extremes.high
    _moving_moments(*spells[:4], work, moving, variables.counted, *found)
    return out


@kernel
def _in_order(
    rows: Ints, groups: Ints, start: Ints, stop: Ints, size: int
) -> tuple[Ints, Ints, Ints, Ints]:
    slots = 1
    for end in stop:
        slots = max(slots, end)
    keys = np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        keys[i] = stop[i] - 1 if start[i] < stop[i] else slots
    by_stop, edges = counting_order(keys, slots + 1)
    keys = keys[: edges[slots]]
    for i in range(len(keys)):
        keys[i] = groups[index(by_stop[i])] * slots + start[index(by_stop[i])]
    order, _ = counting_order(keys, size * slots)
    out = np.empty((4, len(order)), np.int64)
    for i in range(len(order)):
        at = index(by_stop[index(order[i])])
        out[0, i], out[1, i], out[2, i], out[3, i] = rows[at], groups[at], start[at], stop[at]
    return out[0], out[1], out[2], out[3]


@summing_kernel
def _fixed_moments(
    groups: Ints,
    start: Ints,
    stop: Ints,
    work: Floats,
    first: int,
    units: Floats,
    mean: Floats,
    comoment: Floats,
) -> None:
    """For work[first:]. Spells that are alike are summed once, then merged into each of their days
    by Chan, Golub and LeVeque's update."""
    variables = len(work)
    centre, gap = np.empty(variables), np.empty(variables)
    products = np.empty((variables, variables))
    lower = 0
    while lower < len(groups):
        group, begin, end, upper = groups[lower], start[lower], stop[lower], lower + 1
        while upper < len(groups) and (
            (groups[upper] == group) & (start[upper] == begin) & (stop[upper] == end)
        ):
            upper += 1
        for a in range(first, variables):
            total = 0.0
            for i in range(index(lower), index(upper)):
                total += work[a, i]
            centre[a] = total / (upper - lower)
            for b in range(first, a + 1):
                total, centre_a, centre_b = 0.0, centre[a], centre[b]
                for i in range(index(lower), index(upper)):
                    total += _gap(work[a, i], centre_a) * _gap(work[b, i], centre_b)
                products[a, b] = total
        for slot in range(begin, end):
            before = units[group, slot]
            units[group, slot] += upper - lower
            share = (upper - lower) / units[group, slot]
            for a in range(first, variables):
                gap[a] = _gap(centre[a], mean[group, slot, a])
                mean[group, slot, a] += gap[a] * share
                for b in range(first, a + 1):
                    comoment[group, slot, a, b] += products[a, b] + before * share * gap[a] * gap[b]
        lower = upper


@summing_kernel
def _moving_moments(
    rows: Ints,
    groups: Ints,
    start: Ints,
    stop: Ints,
    work: Floats,
    moving: Floats,
    counted: int,
    units: Floats,
    nonzero: Floats,
    mean: Floats,
    comoment: Floats,
    low: Floats,
    high: Floats,
) -> None:
    """For the moving variables, which pass through the first rows of `work` day by day."""
    lower = 0
    for group in range(len(units)):
        upper = lower
        for slot in range(units.shape[1]):
            while upper < len(rows) and (groups[upper] == group) & (start[upper] <= slot):
                upper += 1
            if not units[group, slot]:
                continue
            for a in range(len(moving)):
                for i in range(index(lower), index(upper)):
                    work[a, i] = moving[a, index(rows[i]), slot]
                total, count = 0.0, 0
                for i in range(index(lower), index(upper)):
                    value = work[a, i] if stop[i] > slot else 0.0
                    total += value
                    count += value != 0
                mean[group, slot, a] = total / units[group, slot]
                if a == counted:
                    nonzero[group, slot] = count
                if a < len(low):
                    least, most = _range(work[a, lower:upper], stop[lower:upper], slot)
                    low[a, slot], high[a, slot] = min(low[a, slot], least), max(high[a, slot], most)
            for a in range(len(work)):
                for b in range(a + 1):
                    if b < len(moving):
                        total, centre_a, centre_b = 0.0, mean[group, slot, a], mean[group, slot, b]
                        for i in range(index(lower), index(upper)):
                            product = _gap(work[a, i], centre_a) * _gap(work[b, i], centre_b)
                            total += product if stop[i] > slot else 0.0
                        comoment[group, slot, a, b] = total
                    comoment[group, slot, b, a] = comoment[group, slot, a, b]
        lower = upper


@ranking_kernel
def _range(values: Floats, stop: Ints, slot: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for i in range(len(values)):
        low = min(low, values[i] if stop[i] > slot else np.inf)
        high = max(high, values[i] if stop[i] > slot else -np.inf)
    return low, high


@kernel
def _gap(value: float, centre: float) -> float:
    """A subtraction that the compiler may not fold into the sums around it."""
    return value - centre
