"""From exposure rows to entries: one for each unit and experiment that it entered."""

import numpy as np

from abstats.arrays import Ints, Rows
from abstats.config.calendar import NEVER
from abstats.engine.clock import Clock
from abstats.engine.jit import index, kernel
from abstats.engine.ordering import counting_order
from abstats.engine.phases import Ramps

NEVER_DROPPED = 2**30


def entries_of(
    rows: Rows, units: Ints, count: int, dates: Ints, clock: Clock, daily: bool, ramps: Ramps
) -> Rows:
    """A shard's "entries" table. The rows are in order of experiment, and units[row] numbers each
    one's unit, from 0 to below `count`."""
    times = rows.pop("time")
    entrants = rows.pop("entrant", units)  # in a switchback, each period enters
    columns = [values for name, values in rows.items() if name not in ("experiment", "until")]
    edges = np.searchsorted(rows["experiment"], np.arange(len(dates) + 1, dtype=np.uint16))
    traits = np.array(columns, np.result_type(np.int32, *columns))
    entry, earliest, crossed, bounds = _find_entries(
        edges, entrants, int(entrants.max(initial=0)) + 1, times, rows["variant"], traits, dates
    )
    entries = {name: values.take(entry) for name, values in rows.items()}
    unit, times = units.take(entry), times.take(entry)
    same = np.array_equal(times, earliest)
    by_unit, starts = counting_order(unit, count)
    instants = clock.convert(times, daily, False)
    if ramps:
        entries["phase"] = np.zeros(len(times), np.int8)
    for code, ramp in ramps.items():
        own = slice(*bounds[code:][:2])
        entries["phase"][own] = phase = ramp.phase_at(times[own])
        # Dropping those whom the ramp moved would drop just the units that came back.
        crossed[own][crossed[own] >= ramp.ends[phase]] = NEVER
    dropped = np.full(len(unit), NEVER_DROPPED, np.int32)
    crossers = np.flatnonzero(crossed < NEVER)
    dropped[crossers] = clock.day_of(crossed[crossers], daily)
    return entries | {
        "experiment_starts": bounds,
        "unit": unit,
        "time": instants,
        "earliest": instants if same else clock.convert(earliest, daily, False),
        "entered": clock.day_of(times, daily).astype(np.int32),
        "dropped": dropped,
        "by_unit": by_unit.astype(np.int32),
        "starts": starts,
    }


def stray_units(strays: Rows, entries: Rows) -> Rows:
    """A shard's "strays" table, from what its stray rows and its exposures each made as entries.

    A unit has its first stray variant, the day it was `seen` there, and the day it `entered`.
    """
    own, real = (t["experiment"].astype(np.int64) << 32 | t["unit"] for t in (strays, entries))
    at = np.searchsorted(real, own)  # entries are in order of experiment, and then of unit
    found = np.searchsorted(real, own, "right") > at
    entered = np.full(len(own), NEVER_DROPPED, np.int32)
    entered[found] = entries["entered"][at[found]]
    table = {name: strays[name] for name in ("experiment", "variant")}
    table |= {"seen": strays["entered"], "entered": entered}
    kept = ~strays["excluded"]
    # A unit may stay on in its own arm after that has lost its share.
    kept[found] &= (entries["variant"][at[found]] != strays["variant"][found]) | (
        entries["time"][at[found]] > strays["time"][found]
    )
    return {name: values[kept] for name, values in table.items()}


@kernel
def _find_entries(
    edges: Ints,
    entrants: Ints,
    count: int,
    times: Ints,
    variants: Ints,
    traits: Ints,
    dates: Ints,
) -> tuple[Ints, Ints, Ints, Ints]:
    """For each experiment and then each entrant: the row of its entry, the time of its earliest
    exposure, and that of its first in another variant (or NEVER). Then each experiment's start.

    An experiment's rows begin at edges[experiment], and dates[experiment] is its start and stop. Of
    simultaneous rows, the one with the lowest traits[:, row] enters.
    """
    found = np.empty((3, len(times) + 1), np.int64)
    bounds = np.zeros(len(edges), np.int64)
    entry, entered = np.full(count, -1), np.full(count, NEVER)
    earliest, crossed = np.full(count, NEVER), np.full(count, NEVER)
    size = 0
    for code in range(len(dates)):
        start, stop = dates[code]
        own = range(index(edges[code]), index(edges[code + 1]))
        for row in own:
            one, time = index(entrants[row]), times[row]
            earliest[one] = min(earliest[one], time)
            first = (start <= time) & (time < stop) & (time < entered[one])
            if time == entered[one]:
                first = _lower(traits, row, index(entry[one]))
            entry[one] = np.int64(row) if first else entry[one]
            entered[one] = time if first else entered[one]
        for row in own:
            one, time = index(entrants[row]), times[row]
            if start <= time < stop and variants[row] != variants[index(entry[one])]:
                crossed[one] = min(crossed[one], time)
        for one in range(count if len(own) else 0):
            at = index(size)
            found[0, at], found[1, at], found[2, at] = entry[one], earliest[one], crossed[one]
            size += entry[one] >= 0
            entry[one], entered[one], earliest[one], crossed[one] = -1, NEVER, NEVER, NEVER
        bounds[code + 1] = size
    return found[0, :size], found[1, :size], found[2, :size], bounds


@kernel
def _lower(traits: Ints, row: int, other: int) -> bool:
    for trait in range(len(traits)):
        if traits[trait, row] != traits[trait, other]:
            return traits[trait, row] < traits[trait, other]
    return False
