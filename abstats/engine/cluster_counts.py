"""Counting the units of each cluster, for the checks and to size the jobs."""

import numpy as np
import polars as pl

from abstats.config.calendar import SECOND
from abstats.engine.layout import OpenShard
from abstats.engine.questions import Sums
from abstats.engine.shards import Shards
from abstats.segments import ALL
from abstats.stats.cluster_counts import ClusterCounts


def count_clusters(shards: Shards) -> dict[str, ClusterCounts]:
    """For each of the reading's experiments that has clusters."""
    layout, found = shards.layout, {}
    if not layout.clusters:
        return {}
    frames: dict[int, dict[str, pl.DataFrame]] = {code: {} for code in layout.clusters}
    for (code, dimension), parts in shards.ask(_members).items():
        frame = pl.concat(parts).group_by(pl.exclude("len")).agg(pl.sum("len")).cast(pl.Int64)
        days = pl.col("entered", "dropped") + layout.clock.days.start
        frames[code][dimension] = frame.with_columns(days)
    for code, column in layout.clusters.items():
        names, rows = layout.dimensions[column] if column else [], frames[code].pop(ALL)
        counts = ClusterCounts(column, names, layout.arms[code], rows, frames[code])
        found[layout.experiments[code]] = counts
    return found


def _members(shard: OpenShard) -> Sums[tuple[int, str], list[pl.DataFrame]]:
    layout = shard.layout
    found: Sums[tuple[int, str], list[pl.DataFrame]] = Sums()
    for code, column in layout.clusters.items():
        own = np.arange(*shard.entries("experiment_starts")[code:][:2])
        own = own[shard.assigned_arms[own] >= 0]
        rows = {name: shard.entries(name)[own] for name in ("entered", "dropped")}
        if column is None:
            rows["seconds"] = (shard.entries("until")[own] - shard.entries("time")[own]) // SECOND
        units = pl.DataFrame(
            rows | {"cluster": shard.clusters[own], "arm": shard.assigned_arms[own]}
        )
        found[code, ALL] = [units.group_by(pl.all()).len()]
        for dimension in layout.counted:
            valued = units.with_columns(value=shard.coded(dimension)[own]).filter(
                pl.col("value") > 0
            )
            found[code, dimension] = [valued.group_by(pl.all()).len()]
    return found
