"""The loops over rows that NumPy cannot express, compiled by Numba on first use.

Every total is summed from the unit's own rows in its own period. No running total is shared or
subtracted, so one huge or NaN value cannot leak into another unit or period.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from abstats.arrays import Array, Floats, Ints

Function = TypeVar("Function", bound=Callable[..., object])

SKIPPED = -np.inf  # the value of a row that a column does not count
SUM, MAX, ANY, DISTINCT = range(4)


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@kernel
def scramble(keys: Ints) -> Ints:
    """SplitMix64's finaliser: one-to-one, so ids stay distinct, and every bit looks random."""
    out = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        x = np.uint64(keys[i]) + np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = x ^ (x >> np.uint64(31))
    return out


@kernel
def number_keys(keys: Ints, table: Ints, known: Ints, count: int, add: bool) -> tuple[Ints, int]:
    """Each scrambled key's position in `known`, through an open-addressed `table` of positions.

    A new key is appended if `add`, and otherwise numbered `count`.
    """
    numbers = np.empty(len(keys), np.int32)
    mask = len(table) - 1
    for i in range(len(keys)):
        slot = keys[i] & mask
        while table[slot] >= 0 and known[table[slot]] != keys[i]:
            slot = (slot + 1) & mask
        if table[slot] < 0 and add:
            table[slot], known[count] = count, keys[i]
            count += 1
        numbers[i] = table[slot] if table[slot] >= 0 else count
    return numbers, count


@kernel
def counting_order(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """The stable order that sorts `groups`, and where each group starts in it."""
    starts = np.zeros(count + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(count):
        starts[group + 1] += starts[group]
    order, ahead = np.empty(len(groups), np.int64), starts.copy()
    for i in range(len(groups)):
        order[ahead[groups[i]]] = i
        ahead[groups[i]] += 1
    return order, starts


@kernel
def find_entries(
    starts: Ints, times: Ints, experiments: Ints, variants: Ints, traits: Ints, dates: Ints
) -> Ints:
    """For each unit and experiment that it entered: the unit, the row of its entry, of its
    earliest exposure, and of its first in another variant (or -1).

    dates[experiment] is the start and stop. Of simultaneous rows, the lowest `traits` enters.
    """
    found = np.empty((len(times), 4), np.int32)
    owner, earliest = np.full(len(dates), -1), np.full(len(dates), -1)
    entry = np.full(len(dates), -1)
    count = 0
    for unit in range(len(starts) - 1):
        for row in range(starts[unit], starts[unit + 1]):
            e = experiments[row]
            if owner[e] != unit:
                owner[e], earliest[e], entry[e] = unit, row, -1
            if not dates[e, 0] <= times[row] < dates[e, 1]:
                continue
            at = entry[e]
            if at < 0:
                entry[e] = count
                found[count, 0], found[count, 1] = unit, row
                found[count, 2], found[count, 3] = earliest[e], -1
                count += 1
                continue
            first = found[at, 1]
            if found[at, 3] < 0 and variants[row] != variants[first]:
                found[at, 3] = row
            if times[row] == times[first]:
                for trait in range(len(traits)):
                    if traits[trait, row] != traits[trait, first]:
                        if traits[trait, row] < traits[trait, first]:
                            found[at, 1] = row
                        break
    return found[:count]


@kernel
def seek(times: Ints, lower: Ints, upper: Ints, instants: Ints) -> Ints:
    """For each unit, its first row in [lower, upper) at or after its instant."""
    rows = np.empty(len(lower), np.int64)
    for unit in range(len(lower)):
        row, size = lower[unit], upper[unit] - lower[unit]
        while size > 8:
            half = size >> 1
            row += half * (times[row + half - 1] < instants[unit])
            size -= half
        for near in times[row : row + size]:
            row += near < instants[unit]
        rows[unit] = row
    return rows


@kernel
def first_counted(values: Floats, lower: Ints, upper: Ints) -> Ints:
    """For each unit, its first counted non-zero row in [lower, upper), or one past that range."""
    rows = lower.copy()
    for unit in range(len(lower)):
        while rows[unit] < upper[unit] and values[rows[unit]] in (0.0, SKIPPED):
            rows[unit] += 1
    return rows


@kernel
def previous_rows(numbers: Ints, count: int, values: Floats) -> Floats:
    """For each counted row, the last earlier row with the same value, or -1."""
    last, out = np.full(count, -1), values.copy()
    for row in range(len(values)):
        if np.isfinite(values[row]):
            out[row], last[numbers[row]] = last[numbers[row]], row
    return out


@kernel
def _fold(mode: int, total: float, value: float, first_row: int) -> float:
    """`total` with one more row. NaN sticks in every mode."""
    if mode == SUM:
        return total + (0.0 if value == SKIPPED else value)
    if value != value or total != total:
        return np.nan
    if mode == MAX:
        return max(total, value)
    if mode == ANY:
        return 1.0 if value != 0 and value != SKIPPED else total
    return total + (SKIPPED < value < first_row)  # DISTINCT: the values are previous_rows


@kernel
def _empty(mode: int) -> float:
    return SKIPPED if mode == MAX else 0.0


@kernel
def totals(mode: int, values: Floats, lower: Ints, upper: Ints) -> Floats:
    """Each unit's value over its rows [lower, upper)."""
    out = np.empty(len(lower))
    for unit in range(len(lower)):
        total = _empty(mode)
        for value in values[lower[unit] : upper[unit]]:
            total = _fold(mode, total, value, lower[unit])
        out[unit] = 0.0 if total == SKIPPED else total
    return out


@kernel
def running_totals(
    mode: int, values: Floats, days: Array, slots: Ints, lower: Ints, upper: Ints, out: Floats
) -> None:
    """out[unit, slot]: the unit's value as of each as-of day. slots[day] is the first to see it."""
    for unit in range(len(lower)):
        row, total = out[unit], _empty(mode)
        row[:] = SKIPPED
        own_values, own_days = values[lower[unit] : upper[unit]], days[lower[unit] : upper[unit]]
        for i in range(len(own_values)):
            total = _fold(mode, total, own_values[i], lower[unit])
            row[np.uint32(slots[own_days[i]])] = total
        total = 0.0
        for slot in range(len(row)):
            total = total if row[slot] == SKIPPED else row[slot]
            row[slot] = total


@kernel
def daily_totals(
    mode: int, values: Floats, days: Array, entered: Ints, lower: Ints, upper: Ints, out: Floats
) -> None:
    """out[unit, k]: the unit's value on the kth day since it entered. `out` starts as zeros."""
    for unit in range(len(lower)):
        day, first_row, total = -1, 0, 0.0
        for row in range(lower[unit], upper[unit]):
            if days[row] != day:
                day, first_row, total = days[row], row, _empty(mode)
                if day - entered[unit] >= out.shape[1]:
                    break
            total = _fold(mode, total, values[row], first_row)
            out[unit, day - entered[unit]] = 0.0 if total == SKIPPED else total


@kernel
def rows_below(
    values: Floats, days: Array, slots: Ints, lower: Ints, upper: Ints, groups: Ints, limits: Floats
) -> Floats:
    """out[0, unit, slot]: rows by then at or below limits[group, slot]. out[1]: all rows."""
    out = np.zeros((2, len(lower), limits.shape[1]))
    for unit in range(len(lower)):
        for row in range(lower[unit], upper[unit]):
            value = values[row]
            if value != SKIPPED:
                one = 1.0 if value == value else np.nan
                for slot in range(np.uint64(slots[days[row]]), np.uint64(limits.shape[1])):
                    out[0, unit, slot] += value <= limits[groups[unit], slot]
                    out[1, unit, slot] += one
    return out


@kernel
def shared_units(
    units: Ints, starts: Ints, cells: Ints, entered: Ints, dropped: Ints, day: int
) -> tuple[Ints, Ints]:
    """Pairs of a position in `units` and the cell of another entry of that unit, as of `day`."""
    size = 0
    for unit in units:
        size += starts[unit + 1] - starts[unit]
    rows, found = np.empty(size + 1, np.int64), np.empty(size + 1, np.int64)
    count = 0
    for position in range(len(units)):
        for entry in range(starts[units[position]], starts[units[position] + 1]):
            rows[count], found[count] = position, cells[entry]
            count += (cells[entry] >= 0) & (entered[entry] <= day) & (dropped[entry] > day)
    return rows[:count], found[:count]
