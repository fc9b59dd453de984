"""From rows to one value of each variable for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from abstats.arrays import Bools, Floats, Ints
from abstats.config.keys import MetricType
from abstats.errors import AbstatsError
from abstats.moments import Variables
from abstats.tools.analyze import labels
from abstats.tools.analyze.blanks import Blanks
from abstats.tools.analyze.labels import Labels
from abstats.tools.analyze.question import Formula, Value
from abstats.tools.analyze.rows import Rows

Variable = tuple[Value, Literal["sum", "max", "covariate", "summed covariate"]]

_DUPLICATES = 0.01  # of units with a value: so many with several rows do not make a file a log
_MOSTLY = 0.9  # of units repeating a covariate: the rest are then faults, not a column to sum


@dataclass(frozen=True)
class Units:
    arms: Labels
    dimensions: dict[str, Labels]
    kinds: dict[str, MetricType]  # by metric
    variables: dict[str, Variables[Floats]]  # by metric, but for the quantiles
    lists: dict[str, pl.Series]  # by quantile: the values of each unit's rows
    kept: dict[str, Bools | None]  # by metric: the units that count in it, or None for all
    dropped: Ints | None  # by the arm first seen; None when a row is a unit
    notes: list[str]


def to_units(
    rows: Rows, arms: Labels, metrics: Sequence[Formula], blanks: Blanks, strata: Sequence[str]
) -> Units:
    kinds = {metric.name: _kind(metric, rows) for metric in metrics}
    wanted = {m.name: _variables(m, kinds[m.name]) for m in metrics if m.quantile is None}
    ranked = {m.name: m.outcome[0] for m in metrics if m.quantile is not None}
    distinct = list(dict.fromkeys(v for variables in wanted.values() for v in variables))
    dimensions = {c.name: labels.dimension_values(c, rows.place) for c in rows.dimensions}
    dropped, notes = None, []
    gappy = [value for value, column in rows.values.items() if column.has_nulls()]
    if rows.unit is None:
        filled = {value: rows.values[value].fill_null(0).to_numpy() for value, _ in distinct}
        lists = {name: rows.values[value] for name, value in ranked.items()}
        values = {variable: filled[variable[0]] for variable in distinct}
        blank = {value: rows.values[value].is_null().to_numpy() for value in gappy}
    else:
        groups = _Groups(rows, rows.unit, arms, dimensions, distinct)
        values = {variable: groups.total(variable) for variable in distinct}
        lists = {name: groups.listed(value) for name, value in ranked.items()}
        arms = Labels(arms.names, groups.first("arm"))
        dimensions = {
            name: Labels(found.names, groups.dimension(name, name in strata))
            for name, found in dimensions.items()
        }
        dropped, notes = groups.dropped, groups.notes
        blank = {value: groups.blank(value) for value in gappy}
        filled_in = min((int((~where).sum()) for where in blank.values()), default=0)
        if groups.repeated > _DUPLICATES * filled_in:  # in a log, who did nothing has a blank row
            blanks.missing = blanks.missing or "zero"

    variables, kept = {}, {}
    for name, own in wanted.items():
        kept[name] = blanks.kept(name, {v: blank[v] for v, _ in own.outcome if v in blank}, arms)
        settled = {
            (value, how): blanks.covariate(
                value.name, values[value, how], blank[value], arms, kept[name]
            )
            for value, how in (*own.history, *own.covariates)
            if value in blank
        }
        variables[name] = own.map((values | settled).__getitem__)
    for name, value in ranked.items():
        kept[name] = blanks.kept(name, {value: blank[value]} if value in blank else {}, arms)
    return Units(arms, dimensions, kinds, variables, lists, kept, dropped, notes)


def _kind(metric: Formula, rows: Rows) -> MetricType:
    if metric.quantile is not None:
        return "quantile"
    if metric.is_ratio:
        return "ratio"
    return "proportion" if not metric.summed and _binary(rows.values[metric.outcome[0]]) else "mean"


def _binary(column: pl.Series) -> bool:
    """A NaN spoils only its own segment, so it does not make the rest a mean."""
    parts = column.head(1000), column
    return all(((part == 0) | (part == 1) | part.is_nan()).all() for part in parts)


def _variables(metric: Formula, kind: MetricType) -> Variables[Variable]:
    binary = kind == "proportion"
    outcome: list[Variable] = [(v, "max" if binary else "sum") for v in metric.outcome]
    history: list[Variable] = [
        (v, "covariate" if binary else "summed covariate") for v in metric.before
    ]
    covariates: list[Variable] = [(value, "covariate") for value in metric.covariates]
    if not history and not metric.is_ratio:  # the first covariate stands in for it
        history, covariates = covariates[:1], covariates[1:]
    return Variables(outcome, history, covariates)


class _Groups:
    """Each unit's rows together, less the units that were seen in two variants."""

    def __init__(
        self,
        rows: Rows,
        unit: pl.Series,
        arms: Labels,
        dimensions: dict[str, Labels],
        variables: Sequence[Variable],
    ) -> None:
        self._rows, self._unit = rows, unit.name
        if unit.dtype.is_float() and (unit.abs() >= 2.0**53).any():
            raise AbstatsError(
                f"{rows.place}, column {unit.name!r}: its ids are floats too large to be exact, so"
                " different units may have merged. Store them as integers or text."
            )
        self._keys = {value: f"value{index}" for index, value in enumerate(rows.values)}
        coded = {"arm": arms.codes} | {f"in {name}": d.codes for name, d in dimensions.items()}
        values = {key: rows.values[value] for value, key in self._keys.items()}
        wanted: dict[str, pl.Expr] = {}
        for name in coded:
            column = pl.col(name)
            wanted |= {f"first {name}": column.first()}
            wanted |= {f"min {name}": column.min(), f"max {name}": column.max()}
        for value, how in variables:
            key = self._keys[value]
            for step in [how] if how in ("sum", "max") else ["sum", "min", "max", "count"]:
                wanted[f"{step} {key}"] = getattr(pl.col(key), step.replace("max", "nan_max"))()
        for value, key in self._keys.items():
            if value.is_list:
                wanted[f"all {key}"] = pl.col(key).explode().drop_nulls()
            if values[key].has_nulls():
                wanted[f"count {key}"] = pl.col(key).count()
        frame = pl.DataFrame({"unit": unit} | coded | values)
        units = frame.group_by("unit", maintain_order=True).agg(rows=pl.len(), **wanted)

        crossed = units["min arm"] != units["max arm"]
        first_seen = units["first arm"].filter(crossed).to_numpy()
        self.dropped = np.bincount(first_seen, minlength=len(arms.names))
        self._units = units.filter(~crossed) if len(first_seen) else units
        self.repeated = int((self._units["rows"] > 1).sum())
        if self._units.is_empty():
            raise AbstatsError(
                f"{rows.place}: every {unit.name} is in more than one variant. Name the id that"
                " was randomised as the unit."
            )
        self.notes = [
            f"{len(unit):,} rows make {units.height:,} units by {unit.name}."
            " A unit's rows are summed."
        ]
        if maxima := [value.name for value, how in variables if how == "max"]:
            self.notes.append(
                f"For the 0/1 values of {', '.join(maxima)}, a unit has its maximum. To add them"
                " up, set summed (--sum)."
            )
        if len(first_seen):
            self.notes.append(f"Units dropped for being in two variants: {len(first_seen):,}.")

    def first(self, name: str) -> Ints:
        return self._units[f"first {name}"].to_numpy()

    def dimension(self, name: str, is_stratum: bool) -> Ints:
        if changing := (self._units[f"min in {name}"] != self._units[f"max in {name}"]).sum():
            if is_stratum:
                raise AbstatsError(
                    f"{self._rows.place}, column {name!r}: varies within {changing:,} units, so it"
                    " cannot be their stratum. Repeat each unit's value at entry on all its rows."
                )
            self.notes.append(
                f"Units with more than one {name}: {changing:,}. Each has that of its first row,"
                " which treatment must not have been able to change."
            )
        return self.first(f"in {name}")

    def blank(self, value: Value) -> Bools:
        """The units that have the value on none of their rows."""
        return (self._units[f"count {self._keys[value]}"] == 0).to_numpy()

    def listed(self, value: Value) -> pl.Series:
        return self._units[f"all {self._keys[value]}"]

    def total(self, variable: Variable) -> Floats:
        value, how = variable
        step = how if how in ("sum", "max") else self._covariate_step(value, how == "covariate")
        return self._units[f"{step} {self._keys[value]}"].fill_null(0).to_numpy()

    def _covariate_step(self, value: Value, may_be_flag: bool) -> str:
        """Summing a value that is repeated on each row would multiply it by the unit's number of
        rows. Treatment can change that number, and CUPED would then remove part of the effect."""
        total, low, high, count = (
            self._units[f"{step} {self._keys[value]}"] for step in ("sum", "min", "max", "count")
        )
        several = (count > 1) & ((low != 0) | (high != 0))
        if not several.any() or not total.is_finite().all():
            return "sum"
        differing = several & (low != high)
        if not differing.any():
            self.notes.append(f"{value.name} is the same on all of a unit's rows, and counts once.")
            return "max"
        if may_be_flag and _binary(self._rows.values[value]):
            step, done = "max", "has its maximum taken"
        elif differing.sum() <= (1 - _MOSTLY) * int(several.sum()):
            raise AbstatsError(
                f"{self._rows.place}, column {value.name!r}: is repeated on the rows of most"
                f" units, but varies within {differing.sum():,}, such as {self._unit}"
                f" {self._units['unit'].filter(differing)[0]!r}. Give each unit one value from"
                " before its exposure."
            )
        else:
            step, done = "sum", "is summed"
        self.notes.append(
            f"{value.name} varies within units, and {done}. That biases the effect if treatment"
            " can change which rows a unit has; if so, repeat the unit's total on each row."
        )
        return step
