"""One shard's part of each cluster's totals, for every way in which its units are grouped."""

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.cluster_totals import ClusterTotals, pairs_of
from abstats.engine.accumulate import Spells, UnitValues
from abstats.engine.cohort import Cohort
from abstats.engine.jit import index, kernel
from abstats.engine.jobs import ragged
from abstats.engine.numbering import Numbering, scramble


def totals(clusters: Ints, spells: Spells, values: UnitValues) -> ClusterTotals:
    """`clusters` is by unit, as the values are. The spells may be in any order."""
    keys = pairs_of(spells.groups, clusters[spells.rows])
    numbering = Numbering(len(keys))
    numbers = numbering.add(scramble(keys))
    pairs = np.empty(numbering.count, np.int64)
    pairs[numbers] = keys
    order = np.argsort(pairs)
    moving, fixed, variables = values
    shape = len(pairs), moving.shape[2]
    found = ClusterTotals(pairs[order], np.zeros(shape), np.zeros((*shape, len(list(variables)))))
    table = np.array(fixed, np.float64).reshape(len(fixed), moving.shape[1])
    rows = np.argsort(order)[numbers]
    _add_up(rows, spells.rows, spells.start, spells.stop, moving, table, found.units, found.sums)
    return found


def by_days_since_entry(cohort: Cohort, daily: UnitValues) -> ClusterTotals:
    """Grouped by slot and arm, with the days since entry in place of the slots."""
    experiment, arms = cohort.job.experiment, len(cohort.job.arms)
    found = []
    for slot, day in enumerate(cohort.job.days.tolist()):
        units = np.flatnonzero((cohort.start <= slot) & (slot < cohort.stop))
        days = min(day, experiment.end_day) + 1 - experiment.first_day - cohort.entry_days[units]
        stop = np.minimum(days, daily.moving.shape[2]).astype(np.int64)
        spells = Spells(units, slot * arms + cohort.arms[units], 0 * stop, stop, 0)
        found.append(totals(cohort.clusters, spells, daily))
    return ClusterTotals.concatenate(found)


def by_overlap(cohort: Cohort, spells: Spells, last: Floats) -> ClusterTotals:
    """Grouped by any experiment's arm and this one's, of the outcome in last[variable, spell]."""
    shard, present = cohort.whole_shard, np.flatnonzero(spells.stop == len(cohort.days))
    units, starts = cohort.units[spells.rows[present]], shard.entries("starts")
    owners, entries = ragged(starts[units], starts[units + 1])
    cells = shard.cells(int(cohort.days[-1]))[entries].astype(np.int64)
    counts = cells < shard.layout.first_cell[-1]
    rows = present[owners[counts]]
    groups = cells[counts] * spells.size + spells.groups[rows]
    shared = Spells(rows, groups, np.zeros_like(rows), np.ones_like(rows), 0)
    return totals(cohort.clusters[spells.rows], shared, UnitValues.of(last[..., None]))


@kernel
def _add_up(
    rows: Ints,
    owners: Ints,
    start: Ints,
    stop: Ints,
    moving: Floats,
    fixed: Floats,
    units: Floats,
    sums: Floats,
) -> None:
    for i in range(len(rows)):
        row, unit = index(rows[i]), index(owners[i])
        for slot in range(start[i], stop[i]):
            units[row, slot] += 1
            for a in range(len(moving)):
                sums[row, slot, a] += moving[a, unit, slot]
            for a in range(len(fixed)):
                sums[row, slot, len(moving) + a] += fixed[a, unit]
