"""The `abstats analyze` commands that give an experiment's estimates from its units."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from abstats.config.metrics import Metric
from abstats.files.write import defuse
from abstats.naming import some_of
from abstats.tools.units.output import is_csv
from abstats.tools.units.reading import UnitTable

Option = tuple[str, ...]  # a flag and its values


def analyze_commands(table: UnitTable, path: Path) -> tuple[list[str], list[str]]:
    """One for each set of metrics that can share their options; and what none of them can do."""
    experiment, [part, *_] = table.experiment, table.parts
    variants = table.rows.select(pl.col("variant").unique()).collect(engine="streaming")["variant"]
    notes = list(_differences(table, is_csv(path)))
    if len(variants) < 2 or experiment.control not in variants:
        return [], [*notes, "analyze needs units in control and in another variant."]

    sets: dict[tuple[Option, ...], list[Option]] = {}
    waiting = []
    for name, columns in part.variables.items():
        metric, outcome = experiment.metrics[name], pl.col(columns.outcome[0])
        facts = {"counted": outcome.count()}
        if metric.type == "mean":  # analyze would take it for a proportion
            facts["binary"] = outcome.drop_nans().is_in([0.0, 1.0]).all()
        found = table.rows.select(**facts).collect(engine="streaming").row(0, named=True)
        if not found["counted"]:
            waiting.append(name)
            continue
        shared: list[Option] = [("--covariate", column) for column in columns.covariates]
        shared += [("--missing", "drop")] * (found["counted"] < table.units)
        if metric.is_binary and metric.beta_prior != (1, 1):
            shared.append(("--beta-prior", *map(_number, metric.beta_prior)))
        own = sets.setdefault(tuple(shared), [])
        own.append(_definition(table, metric))
        own += [("--sum", part.names[name])] * bool(found.get("binary"))
        own += [("--lower-is-better", part.names[name])] * (metric.better == "lower")
    if waiting:
        notes.append(f"No unit counts in {some_of(waiting)} yet, so there is nothing to analyse.")
    design = _design(table, is_csv(path))
    start = ["abstats", "analyze", str(path.absolute() if str(path)[0] in "-~" else path)]
    return [
        shlex.join([*start, *(word for option in (*design, *own, *shared) for word in option)])
        for shared, own in sets.items()
    ], notes


def _differences(table: UnitTable, as_csv: bool) -> Iterator[str]:
    """Between the file and the stored results."""
    experiment, [part, *_] = table.experiment, table.parts
    for name, metric in experiment.metrics.items():
        if not experiment.supports(metric):
            yield f"{name} has no column, since this design cannot measure it."
    for name, column in (*part.names.items(), *part.traits.items()):
        if column != name:
            yield f"{name!r} is the column {column}."
    texts = table.rows.select(pl.col(pl.String)).collect_batches() if as_csv else ()
    if any(not defuse(column).equals(column) for batch in texts for column in batch):
        yield "Text that a spreadsheet would run has an apostrophe before it. Parquet adds none."


def _definition(table: UnitTable, metric: Metric) -> Option:
    columns, name = table.parts[0].variables[metric.name], table.parts[0].names[metric.name]
    if metric.quantile is not None:
        return "--quantile", f"{name}:{_number(metric.quantile)}"
    written = ":".join("/".join(role) for role in (columns.outcome, columns.history) if role)
    return ("--ratio", f"{name}={written}") if columns.is_ratio else ("--metric", written)


def _design(table: UnitTable, as_csv: bool) -> list[Option]:
    experiment, traits = table.experiment, table.parts[0].traits

    def spelt(variant: str) -> str:
        return str(defuse(pl.Series([variant]))[0]) if as_csv else variant

    options: list[Option] = [("--decimal", ".")] * as_csv
    options += [("--variant", "variant"), ("--control", spelt(experiment.control))]
    options += [("--dimension", traits[name]) for name in experiment.dimensions]
    if experiment.is_clustered:
        cluster = experiment.keys.cluster
        options.append(("--cluster", traits[cluster] if cluster else "period"))
    if experiment.is_adaptive or len(experiment.phases) > 1:
        options += [("--strata", "stratum"), *[("--adaptive",)] * experiment.is_adaptive]
    elif split := experiment.variants.split:
        declared = experiment.variants.declared
        options += [("--split", f"{spelt(arm)}={_number(split[arm])}") for arm in declared]
    return options + [("--alpha", _number(experiment.keys.alpha))] * (experiment.keys.alpha != 0.05)


def _number(value: float) -> str:
    return np.format_float_positional(float(value), trim="-")
