"""Quantiles over rows, with units as clusters.

The share of rows at or below the quantile is a ratio of unit totals, so the delta method gives its
standard error; the slope of the quantile function carries that to the metric's scale (Woodruff's
interval, as Deng, Knoblich and Lu apply it to experiments). Rounded values have no
slope, only steps, and their standard error comes from how near a step is.
"""

from typing import Any, NamedTuple

import numpy as np

from abstats.arrays import Bools, Floats, Ints
from abstats.moments import Moments
from abstats.stats.clusters import Clustered
from abstats.stats.cuped import linearise

_Z = 1.96
_FEWEST_BEYOND = 5
_REACH = 8  # in standard errors for independent rows: enough for a design effect of 16
_FAR = 4.5  # in standard errors: the quantile is across such a step with a chance of 3e-6
_FAR_SHARE = 1e-3  # of a far step, so that a quantile which is all but known still has a test


class Ranked(NamedTuple):
    """One group's values on one day, around the wanted ranks."""

    values: Floats  # ascending
    through: Ints  # how many of all values are at or before each of these
    size: int

    def quantile(self, share: float) -> float:
        """Interpolated between the two nearest ranks, as NumPy does by default."""
        rank = share * (self.size - 1)
        around = np.searchsorted(self.through, [np.floor(rank), np.ceil(rank)], side="right")
        low, high = self.values[around]
        return float(low + (high - low) * (rank - np.floor(rank)))


Spread = dict[tuple[int, int], Ranked]  # by group and slot


def reach(share: float, rows: Any) -> tuple[Any, Any]:
    """The lowest and highest quantile that the slope may be taken between."""
    width = _REACH * np.sqrt(share * (1 - share) / np.maximum(rows, 1))
    return np.maximum(share - width, 0), np.minimum(share + width, 1)


def as_means(
    below: Moments,
    estimates: Floats,
    cells: Spread,
    share: float,
    share_se: Floats | None = None,
) -> Moments:
    """Moments of a stand-in variable whose mean and standard error are the quantile's.

    `below` is a ratio: each unit's rows at or below the estimate, over all its rows. `cells`
    hold every value within `reach`, and the next one on each side. `share_se` is the ratio's
    standard error, if the units are not independent.
    """
    units = below.units
    pairs = units * np.maximum(units - 1, 0)
    with np.errstate(all="ignore"):
        if share_se is None:
            share_se = np.sqrt(linearise(below).moments.comoment.squeeze((-2, -1)) / pairs)
        design_effect = _design_effect(below, share_se, share)
    variance, beyond = np.zeros((2, *units.shape))
    for cell, ranks in cells.items():
        # Ties can hide the spread of the share, which is at least that of independent rows.
        independent = np.sqrt(share * (1 - share) / ranks.size)
        se = np.fmax(share_se[cell], independent)
        lowest, highest = reach(share, ranks.size)
        low, high = max(share - _Z * se, lowest), min(share + _Z * se, highest)
        slope = (ranks.quantile(high) - ranks.quantile(low)) / (high - low)
        steps = _step_se(ranks, share, independent, design_effect[cell])
        variance[cell] = max(se * slope, steps) ** 2
        beyond[cell] = ranks.size * min(share, 1 - share)
    spoilt = 0 * below.mean[..., below.variables.counted]  # NaN where a counted row was
    comoment = (variance * pairs + spoilt)[..., None, None]
    mean = np.where(units > 0, estimates, 0)[..., None]
    return Moments(units, np.minimum(below.nonzero, beyond), mean, comoment)


def as_clustered_means(
    shares: Clustered, below: Moments, estimates: Floats, cells: Spread, share: float
) -> Clustered:
    """`as_means` by cluster. shares[segment, slot, arm] are those of below[group, slot]."""
    _, slots, arms = shares.units.shape
    share_se = shares.standard_error.swapaxes(1, 2).reshape(below.units.shape)
    means = as_means(below, estimates, cells, share, share_se)
    return shares.carried_to(means.reshape(-1, arms, slots).swapaxes(1, 2))


def full_strata(means: Moments) -> Bools:
    """Of means[..., stratum, arm], those with rows enough to rank, or all if the arm has none."""
    full = means.nonzero >= _FEWEST_BEYOND
    spoilt = (means.units > 0) & np.isnan(means.comoment[..., 0, 0])
    return full | spoilt | ~full.any(axis=-2, keepdims=True)


def _design_effect(below: Moments, share_se: Floats, share: float) -> Floats:
    """The variance of a share of rows near the quantile, over that for independent rows."""
    counted, size = (below.mean[..., half] for half in below.variables.outcome)
    at, rows = counted / size, size * below.units
    measured = share_se**2 * rows / (at * (1 - at))
    # Where ties leave few rows above to measure it on, take a unit's rows to be all alike.
    most = size + below.comoment[..., 1, 1] / rows
    return np.fmax(np.where(1 - at >= (1 - share) / 2, measured, most), 1)


def _step_se(ranks: Ranked, share: float, independent: float, design_effect: float) -> float:
    """The least standard error that puts no step further away than it is in the share of rows.

    So the estimate is across a step no more often than a normal one would be that far out. Steps
    are from a value that is within reach, and holds a standard error's worth of the rows.
    """
    ends = np.flatnonzero(np.diff(ranks.values))
    values, edges = np.append(ranks.values[ends], ranks.values[-1]), ranks.through[ends]
    lowest, highest = map(ranks.quantile, reach(share, ranks.size))
    tied = np.diff(edges, prepend=0, append=ranks.size) >= max(independent * ranks.size, 2)
    tied &= (values >= lowest) & (values <= highest)
    beside = np.flatnonzero(tied[:-1] | tied[1:])
    step = values[beside + 1] - values[beside]
    z = np.abs(edges[beside] / ranks.size - share) / (independent * np.sqrt(design_effect))
    far = _FAR_SHARE * np.minimum(step, abs(ranks.quantile(share)) or np.inf)
    return float(np.where(z < _FAR, step / np.maximum(z, 2), far).max(initial=0))
