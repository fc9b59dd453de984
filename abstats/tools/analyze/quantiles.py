"""Quantiles over rows, by the engine's method, from each unit's list of values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from abstats.arrays import Floats, Ints
from abstats.cluster_totals import ClusterTotals
from abstats.moments import Moments, Variables
from abstats.stats import quantiles
from abstats.stats.clusters import by_cluster
from abstats.stats.quantiles import Ranked, Spread
from abstats.stats.strata import within_strata
from abstats.tools.analyze import cells
from abstats.tools.analyze.cells import Cells
from abstats.tools.analyze.labels import Labels
from abstats.tools.analyze.question import Formula
from abstats.tools.analyze.units import Units


def with_quantile(
    found: Sequence[Cells], units: Units, metric: Formula, strata: Labels, cluster: str | None
) -> list[Cells]:
    counted, share = units.kept[metric.name], metric.quantile
    assert share is not None
    kept = np.arange(len(units.arms.codes)) if counted is None else np.flatnonzero(counted)
    rows = pl.DataFrame({"value": units.lists[metric.name].gather(kept)}).with_row_index("unit")
    owners, values = map(pl.Series.to_numpy, rows.explode("value").drop_nulls()[["unit", "value"]])
    sizes = np.bincount(owners, np.where(np.isfinite(values), 1, np.nan), len(kept))
    dimensions = {view.dimension: units.dimensions[view.dimension] for view in found[1:]}
    out = []
    for view, (*_, cell, shape) in zip(
        found, cells.views(units.arms, dimensions, strata), strict=True
    ):
        groups, count = cell[kept], math.prod(shape)
        spread = _ranked(groups[owners], values)
        estimates = np.full((count, 1), np.nan)
        for place, ranks in spread.items():
            estimates[place] = ranks.quantile(share)
        under = np.bincount(owners, values <= estimates[groups[owners], 0], len(kept))
        halves = [half.astype(np.float64) for half in (under, sizes)]
        each = (Variables([half[own] for half in halves]) for own in _members(groups, count))
        below = Moments.stack(list(map(Moments.of, each)))[:, None]
        if cluster is None:
            means = quantiles.as_means(below, estimates, spread, share).reshape(*shape)
            moments = within_strata(means, usable=quantiles.full_strata(means))
        else:
            totals = ClusterTotals.of(groups, units.dimensions[cluster].codes[kept], halves)
            shares = by_cluster(below.reshape(*shape), totals, binary=False)
            moments = quantiles.as_clustered_means(shares, below, estimates, spread, share)[:, 0]
        out.append(replace(view, moments=view.moments | {metric.name: moments}))
    return out


def _ranked(groups: Ints, values: Floats) -> Spread:
    finite = np.isfinite(values)
    groups, values, found = groups[finite], values[finite], {}
    for group, own in enumerate(_members(groups, 0)):
        if len(own):
            distinct, counts = np.unique(values[own], return_counts=True)
            found[group, 0] = Ranked(distinct, counts.cumsum(), len(own))
    return found


def _members(groups: Ints, count: int) -> list[Ints]:
    """For each group, and at least `count` of them, the positions that are in it."""
    order = np.argsort(groups, kind="stable")
    edges = np.r_[0, np.bincount(groups, minlength=count).cumsum()]
    return [order[start:stop] for start, stop in pairwise(edges)]
