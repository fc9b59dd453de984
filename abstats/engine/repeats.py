"""Exposures that change nothing: a unit's later rows in the variant that it has just had.

A flag that logs each time it is read makes mostly these, so they are left out of the files.
"""

import numpy as np

from abstats.arrays import Ints, Rows
from abstats.config.experiments import Experiment
from abstats.engine.jit import index, kernel
from abstats.warehouse.entries import bounds, turns
from abstats.warehouse.reader import Warehouse

_REMEMBERED = 1 << 14  # units, of which a bucket of one file holds a few thousand


def edges_of(experiment: Experiment, warehouse: Warehouse) -> list[int] | None:
    """The times, on the exposure table's clock, after which the same row can mean something else.

    None for a switchback, in which every row begins a period.
    """
    if experiment.keys.switchback:
        return None
    dates = bounds(experiment, warehouse.exposures.daily, warehouse)
    return [*dates, *turns(warehouse, experiment)[1:-1]]


def without_repeats(rows: Rows, starts: Ints, edges: list[int]) -> tuple[Rows, Ints]:
    """The rows are in order of bucket, and `starts` says where each begins. Some repeats stay."""
    kept = _kept(rows["key"], rows["time"], rows["variant"], np.array(edges))
    return {name: values.take(kept) for name, values in rows.items()}, kept.searchsorted(starts)


@kernel
def _kept(keys: Ints, times: Ints, variants: Ints, edges: Ints) -> Ints:
    last = np.zeros(_REMEMBERED, np.int64)  # by a key's low bits: the last row that was kept
    kept, count = np.empty(len(keys) + 1, np.int64), 0
    for row in range(len(keys)):
        place = index(keys[row] & _REMEMBERED - 1)
        other = index(last[place])
        repeats = (keys[other] == keys[row]) & (variants[other] == variants[row])
        repeats &= times[other] < times[row]
        for edge in edges:
            repeats &= (times[other] < edge) == (times[row] < edge)
        last[place], kept[index(count)] = np.int64(other) if repeats else row, row
        count += not repeats
    return kept[:count]
