"""Each metric's moments in each segment and arm, from units or from counts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from abstats import limits
from abstats.arrays import Bools, Floats, Ints
from abstats.moments import Extremes, Moments, Variables
from abstats.segments import ALL, NULL_SEGMENT
from abstats.stats.strata import within_strata
from abstats.tools.analyze import labels
from abstats.tools.analyze.labels import Labels

ByValue = Mapping[str, Ints]  # by dimension, with none pooled: units[value, arm, one day]

_CHUNK = 1 << 16  # units at a time, so that their copies stay in the processor's cache


@dataclass(frozen=True)
class Cells:
    """One dimension, or the whole population."""

    dimension: str
    segments: Sequence[str]
    units: Ints  # [segment, arm], with those that a metric leaves out
    moments: dict[str, Moments]  # by metric: [segment, arm]
    extremes: dict[str, Extremes] = field(default_factory=dict)  # by metric, if of all units


def of_units(
    arms: Labels,
    dimensions: Mapping[str, Labels],
    variables: Mapping[str, Variables[Floats]],
    kept: Mapping[str, Bools | None],
    strata: Labels,
    by_size: bool,
) -> list[Cells]:
    found = []
    for dimension, segments, cell, shape in views(arms, dimensions, strata):
        chunks: dict[str, list[Moments]] = {name: [] for name in variables}
        units = np.zeros(math.prod(shape), np.int64)
        size = max(_CHUNK, 1024 * len(units))
        for start in range(0, len(cell), size):
            chunk = cell[start : start + size]
            counts = np.bincount(chunk, minlength=len(units))
            units += counts
            by_cell = np.split(np.argsort(chunk, kind="stable") + start, counts.cumsum()[:-1])
            for name, columns in variables.items():
                counted = kept[name]
                picks = by_cell if counted is None else [rows[counted[rows]] for rows in by_cell]
                each = [Moments.of(columns.map(itemgetter(rows))) for rows in picks]
                chunks[name].append(Moments.stack(each))
        moments = {
            n: within_strata(Moments.stack(own).pooled(0).reshape(*shape), by_size)
            for n, own in chunks.items()
        }
        ranges = {n: _extremes(own, kept[n]) for n, own in variables.items() if dimension == ALL}
        found.append(Cells(dimension, segments, units.reshape(shape).sum(1), moments, ranges))
    return found


def of_counts(
    arms: Labels,
    dimensions: Mapping[str, Labels],
    outcomes: Mapping[str, tuple[Floats, Floats]],
    trials: Floats,
    strata: Labels,
    by_size: bool,
) -> list[Cells]:
    """A cell is a group of ones pooled with a group of zeros, which `outcomes` counts."""
    found = []
    for dimension, segments, cell, shape in views(arms, dimensions, strata, trials):
        moments = {}
        for name, counts in outcomes.items():
            units = np.stack([np.bincount(cell, n, math.prod(shape)) for n in counts]).astype(
                np.float64
            )
            value = np.array([[1.0], [0.0]]) * (units > 0)
            groups = Moments(units, units * value, value[..., None], np.zeros((*units.shape, 1, 1)))
            moments[name] = within_strata(groups.pooled(0).reshape(*shape), by_size)
        everyone = np.bincount(cell, trials, math.prod(shape)).astype(np.int64)
        found.append(Cells(dimension, segments, everyone.reshape(shape).sum(1), moments))
    return found


def by_value(
    arms: Labels, dimensions: Mapping[str, Labels], trials: Floats | None = None
) -> ByValue:
    found, count = {}, len(arms.names)
    for name, values in dimensions.items():
        cell = values.codes.astype(np.int64) * count + arms.codes
        units = np.bincount(cell, trials, len(values.names) * count).reshape(-1, count, 1)
        found[name] = np.delete(units, values.names.index(NULL_SEGMENT), 0).astype(np.int64)
    return found


def _extremes(variables: Variables[Floats], counted: Bools | None) -> Extremes:
    halves = [half if counted is None else half[counted] for half in variables.outcome]
    return Extremes(
        np.array([[half.min(initial=np.inf)] for half in halves]),
        np.array([[half.max(initial=-np.inf)] for half in halves]),
    )


def views(
    arms: Labels, dimensions: Mapping[str, Labels], strata: Labels, trials: Floats | None = None
) -> Iterator[tuple[str, Sequence[str], Ints, tuple[int, int, int]]]:
    """Each dimension with its segments, each row's cell, and the shape [segment, stratum, arm]."""
    shape = len(strata.names), len(arms.names)
    count = math.prod(shape)
    small = np.min_scalar_type((limits.SEGMENTS + 1) * count)  # NumPy sorts these by radix
    group = strata.codes.astype(small) * shape[1] + arms.codes
    yield ALL, [ALL], group, (1, *shape)
    for name, values in dimensions.items():
        segments = labels.segments(values, trials)
        cell = segments.codes.astype(small) * count + group
        yield name, segments.names, cell, (len(segments.names), *shape)
