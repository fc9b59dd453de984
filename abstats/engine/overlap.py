"""One experiment's outcome, split by the arms that its units have in every other experiment."""

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.engine.accumulate import Spells
from abstats.engine.cohort import Cohort
from abstats.engine.jit import index, kernel
from abstats.moments import Moments, Variables


def overlap(cohort: Cohort, spells: Spells, last: Floats) -> Moments:
    """Moments[any experiment's arm, this one's group] of the outcome, last[variable, spell]."""
    shard, present = cohort.whole_shard, np.flatnonzero(spells.stop == len(cohort.days))
    units, starts = cohort.units[spells.rows[present]], shard.entries("starts")
    # One more cell takes the entries that do not count, which spares a branch for each.
    cells = int(shard.layout.first_cell[-1]) + 1
    out = Moments.zeros((spells.size, cells), Variables(list(last)).positions)
    _two_passes(
        starts[units],
        starts[units + 1],
        shard.cells(int(cohort.days[-1])),
        spells.groups[present],
        last[0, present],
        last[-1, present],
        out.variables.is_ratio,
        out.units,
        out.nonzero,
        out.mean,
        out.comoment,
    )
    return out[:, :-1].swapaxes(0, 1)


@kernel
def _two_passes(
    lower: Ints,
    upper: Ints,
    cells: Ints,
    arms: Ints,
    top: Floats,
    bottom: Floats,
    ratio: bool,
    units: Floats,
    nonzero: Floats,
    mean: Floats,
    comoment: Floats,
) -> None:
    """Fills in moments[arm, cell]. Unless it is a `ratio`, top and bottom are the same.

    A unit is in many cells at once, so `accumulate` would first have to list and sort every pair.
    """
    for i in range(len(lower)):
        arm, counted = index(arms[i]), 1.0 if bottom[i] else 0.0
        for entry in range(index(lower[i]), index(upper[i])):
            cell = index(cells[entry])
            units[arm, cell] += 1
            nonzero[arm, cell] += counted
            mean[arm, cell, 0] += top[i]
            if ratio:
                mean[arm, cell, 1] += bottom[i]
    for arm in range(mean.shape[0]):
        for cell in range(mean.shape[1]):
            for variable in range(mean.shape[2]):
                mean[arm, cell, variable] /= max(units[arm, cell], 1)
    for i in range(len(lower)):
        arm = index(arms[i])
        for entry in range(index(lower[i]), index(upper[i])):
            cell = index(cells[entry])
            first = top[i] - mean[arm, cell, 0]
            comoment[arm, cell, 0, 0] += first * first
            if ratio:
                second = bottom[i] - mean[arm, cell, 1]
                comoment[arm, cell, 0, 1] += first * second
                comoment[arm, cell, 1, 0] += first * second
                comoment[arm, cell, 1, 1] += second * second
