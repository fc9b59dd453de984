"""How a clustered test's units fell into clusters, and its clusters into arms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from abstats.arrays import Floats, Ints
from abstats.stats.unit_counts import UnitCounts

MISSING = -1  # the cluster of a unit that has none


@dataclass(frozen=True)
class ClusterCounts:
    column: str | None  # None in a switchback, whose clusters are meant to be in several arms
    names: Sequence[str]  # by cluster, where there is a column
    arms: list[str]
    # cluster, arm, the days `entered` and `dropped`, a period's `seconds`, and `len` such units
    rows: pl.DataFrame
    by_value: Mapping[str, pl.DataFrame]  # by dimension: the same, with each `value` there is

    def size(self, wholes: int) -> int:
        """The rows of totals for each dimension, and for the whole population so many times."""
        by_value = (rows.n_unique(["cluster", "arm", "value"]) for rows in self.by_value.values())
        whole = self.rows.n_unique(["cluster", "arm"])
        return wholes * whole + sum(max(size, whole) for size in by_value)

    def counted(self, day: int) -> Ints:
        """The clusters that a unit had entered by then, ascending."""
        rows = self.rows.filter(pl.col("entered") <= day, pl.col("cluster") != MISSING)
        return np.unique(rows["cluster"].to_numpy())

    def as_units(self, days: range) -> UnitCounts:
        """Each cluster as one unit, which enters with its first."""
        ever = self._ever(self.rows.with_columns(value=0), np.array(days)).sum(axis=0)
        entered = np.diff(ever, prepend=0)
        return UnitCounts(self.arms, days.start, entered, 0 * entered, 0 * entered[0])

    def clusters_by_value(self, dimension: str, days: Ints) -> Ints:
        """[value, arm, slot]"""
        return self._ever(self.by_value[dimension], days)

    def units(self, day: int) -> Ints:
        """[cluster, arm], where there is a column. The last row is the units with no cluster."""
        rows = self._on(day)
        units = np.zeros((len(self.names) + 1, len(self.arms)), np.int64)
        cluster, arm, count = rows.select("cluster", "arm", "len").to_numpy().T
        np.add.at(units, (cluster, arm), count)
        return units

    def sizes(self, day: int) -> Ints:
        """The units of each cluster that has any."""
        rows = self._on(day).filter(pl.col("cluster") != MISSING)
        return rows.group_by("cluster").agg(pl.sum("len")).sort("cluster")["len"].to_numpy()

    def periods(self, day: int) -> tuple[Floats, Floats]:
        """[cluster, arm]: a switchback's periods, and their seconds less the washouts."""
        rows = self._on(day).select("cluster", "arm", "len", "seconds")
        cluster, arm, count, seconds = rows.to_numpy().T
        clusters, position = np.unique(cluster, return_inverse=True)
        found = np.zeros((len(clusters), len(self.arms), 2))
        np.add.at(found, (position, arm), np.c_[count, count * seconds])
        return found[..., 0], found[..., 1]

    def missing(self, days: range) -> Ints:
        """By day, the units that entered with no cluster."""
        rows = self.rows.filter(pl.col("entered") < days.stop, cluster=MISSING)
        entered, units = rows.select("entered", "len").to_numpy().T
        return np.bincount(entered - days.start, units, len(days)).astype(np.int64)

    def _on(self, day: int) -> pl.DataFrame:
        return self.rows.filter(pl.col("entered") <= day, pl.col("dropped") > day)

    def _ever(self, rows: pl.DataFrame, days: Ints) -> Ints:
        """A cluster is shared among the arms as its first day's units are. That keeps the planned
        shares whether it was assigned whole or, as a switchback's may be, place by place."""
        own = ["value", "cluster"]
        rows = rows.filter(pl.col("cluster") != MISSING)
        rows = rows.filter(pl.col("entered") == pl.min("entered").over(own))
        shares = rows.select(pl.col("len") / pl.sum("len").over(own)).to_numpy()[:, 0]
        value, arm, entered = rows.select("value", "arm", "entered").to_numpy().T
        values, position = np.unique(value, return_inverse=True)
        steps = np.zeros((len(values), len(self.arms), len(days) + 1))
        np.add.at(steps, (position, arm, np.searchsorted(days, entered)), shares)
        # Halves round up, whatever the order in which they were added.
        return (steps.cumsum(axis=2)[..., :-1] + 0.5 + 1e-7).astype(np.int64)
