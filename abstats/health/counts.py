"""The counts of units that only the checks need."""

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Floats, Ints
from abstats.config.experiments import Experiment
from abstats.engine.unit_counts import Segmentation, UnitCounter, pooled
from abstats.stats.unit_counts import Strays


def strays(counter: UnitCounter, experiment: str, days: Ints) -> Strays:
    code, first = counter.layout.experiments.index(experiment), counter.layout.clock.days.start
    names = counter.layout.strays[code]
    steps = np.zeros((2, len(names), len(days) + 1), np.int64)
    if counter.strays is not None:
        rows = counter.strays.filter(experiment=code).cast(pl.Int64)
        _, variant, seen, entered, units = rows.to_numpy().T
        position = counter.layout.stray_of[code, variant]
        for counts, day in zip(steps, (seen, np.maximum(seen, entered)), strict=True):
            np.add.at(counts, (position, np.searchsorted(days, day + first)), units)
    ever, in_an_arm = steps.cumsum(axis=2)[..., :-1]
    return Strays(names, ever.T, (ever - in_an_arm).sum(axis=0))


def linked(counter: UnitCounter, experiment: Experiment, days: Ints) -> tuple[Ints, Floats]:
    """`_split` of the units that had a link by the day or the end, and then of the others."""
    assert counter.linked is not None
    frame = counter.linked.filter(experiment=counter.layout.experiments.index(experiment.name))
    rows = counter.arrays(frame)
    since = rows["since"] + counter.layout.clock.days.start
    since = np.where(since > experiment.end_day, rows["dropped"], since)
    since = np.minimum(since, rows["dropped"])
    both = {name: np.tile(values, 2) for name, values in rows.items()}
    spells = np.r_[since, rows["entered"]], np.r_[rows["dropped"], since]
    return _split(counter, experiment, both, np.repeat([0, 1], len(since)), spells, days)


def by_segment(
    counter: UnitCounter, experiment: Experiment, dimension: str, days: Ints
) -> tuple[Ints, Floats]:
    """`_split` of each of the dimension's segments."""
    view = counter.segmentation(experiment.name, dimension, days, limits.SEGMENTS)
    rows = counter.rows(experiment.name, dimension)
    spells, groups = (rows["entered"], rows["dropped"]), view.classes[rows["code"]]
    _, by_class = _split(counter, experiment, rows, groups, spells, days, len(view.segments))
    return view.units, pooled(by_class, view.segment_of)


def in_phase(
    counter: UnitCounter, experiment: str, view: Segmentation, days: Ints, phase: int
) -> Ints:
    """The view's units[segment, arm, slot] that entered in one phase of a ramp."""
    rows = counter.rows(experiment, view.dimension, phase)
    by_class = counter.by_day(
        experiment, rows, view.classes[rows["code"]], len(view.segments), days
    )
    return pooled(by_class, view.segment_of)


def units_by_value(counter: UnitCounter, experiment: str, dimension: str, days: Ints) -> Ints:
    """[value, arm, slot], for all of the dimension's values. Units with none are left out."""
    values, units = counter.by_value(experiment, dimension, days)
    return units[values != counter.blank(dimension)]


def _split(
    counter: UnitCounter,
    experiment: Experiment,
    rows: dict[str, Ints],
    groups: Ints,
    spells: tuple[Ints, Ints],
    days: Ints,
    size: int = 2,
) -> tuple[Ints, Floats]:
    """units[group, arm, slot], and as many as there would be if each stratum's units were
    split alike in every group. `spells` has the days from and until which each row counts."""
    strata = rows["entered"] if experiment.is_adaptive else rows.get("phase", 0 * groups)
    units = np.zeros((size, len(counter.arms(experiment.name)), len(days)), np.int64)
    expected = np.zeros(units.shape)
    for stratum in np.unique(strata):
        at = np.flatnonzero(strata == stratum)
        own = {"arm": rows["arm"][at], "len": rows["len"][at]}
        own |= {"entered": spells[0][at], "dropped": spells[1][at]}
        found = counter.by_day(experiment.name, own, groups[at], size, days)
        shares = found.sum(axis=0) / np.maximum(found.sum(axis=(0, 1)), 1)
        units, expected = units + found, expected + found.sum(axis=1, keepdims=True) * shares
    return units, expected
