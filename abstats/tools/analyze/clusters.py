"""An analysis whose variants were assigned to whole clusters of units."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import polars as pl

from abstats.cluster_totals import ClusterTotals
from abstats.config.keys import is_binary
from abstats.errors import AbstatsError
from abstats.segments import ALL, NULL_SEGMENT
from abstats.stats.cluster_counts import MISSING, ClusterCounts
from abstats.stats.clusters import by_cluster
from abstats.tools.analyze import labels
from abstats.tools.analyze.cells import Cells
from abstats.tools.analyze.units import Units


def clustered(
    units: Units, column: str, dimensions: Sequence[str], place: str
) -> tuple[Units, ClusterCounts]:
    """The units that have a cluster, and the counts of all, as of day 0."""

    def codes(name: str) -> pl.Series:
        own = units.dimensions[name]
        values = own.codes.astype(np.int64)
        return pl.Series(np.where(values == own.names.index(NULL_SEGMENT), MISSING, values))

    def counted(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.group_by(pl.all()).len().with_columns(entered=0, dropped=1).cast(pl.Int64)

    rows = pl.DataFrame({"cluster": codes(column), "arm": units.arms.codes})
    by_value = {
        name: counted(rows.with_columns(value=codes(name)).filter(pl.col("value") != MISSING))
        for name in dimensions
    }
    names = units.dimensions[column].names
    counts = ClusterCounts(column, names, units.arms.names, counted(rows), by_value)
    known = np.flatnonzero(rows["cluster"] != MISSING)
    if not len(known):
        raise AbstatsError(f"{place}, column {column!r}: is empty for every unit.")
    if len(known) < rows.height:
        units = replace(
            units,
            arms=units.arms.take(known),
            dimensions={name: own.take(known) for name, own in units.dimensions.items()},
            variables={name: own.map(itemgetter(known)) for name, own in units.variables.items()},
            lists={name: own.gather(known) for name, own in units.lists.items()},
            kept={name: own if own is None else own[known] for name, own in units.kept.items()},
        )
    return units, counts


def with_clusters(views: Sequence[Cells], units: Units, column: str) -> list[Cells]:
    found, clusters = [], units.dimensions[column].codes
    for view in views:
        groups, moments = units.arms.codes.astype(np.int64), {}
        if view.dimension != ALL:
            segments = labels.segments(units.dimensions[view.dimension])
            groups += segments.codes.astype(np.int64) * len(units.arms.names)
        for name, own in view.moments.items():
            kept = slice(None) if units.kept[name] is None else units.kept[name]
            columns = [values[kept] for values in units.variables[name]]
            totals = ClusterTotals.of(groups[kept], clusters[kept], columns)
            moments[name] = by_cluster(own[:, None], totals, is_binary(units.kinds[name]))[:, 0]
        found.append(replace(view, moments=moments))
    return found
