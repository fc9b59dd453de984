"""Reading one experiment's units as of one day, with the engine that computes results."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from abstats import limits
from abstats.cache.folder import open_cache
from abstats.config.calendar import to_date
from abstats.config.experiments import Experiment
from abstats.config.metrics import Metric
from abstats.config.project import Project
from abstats.engine.answers import JobMetric
from abstats.engine.jobs import Job
from abstats.engine.loading import load_shards
from abstats.engine.passes import rank
from abstats.engine.unit_counts import UnitCounter, count_units
from abstats.errors import AbstatsError
from abstats.incremental.fingerprints import Inputs
from abstats.incremental.looking import look
from abstats.incremental.plan import Plan
from abstats.incremental.request import Request
from abstats.incremental.state import State, Stored
from abstats.store.store import Store
from abstats.tools.units.ids import Ids
from abstats.tools.units.parts import Part, write_part
from abstats.tools.units.stored import against_stored
from abstats.warehouse.extract import read_ids
from abstats.warehouse.memory import with_room
from abstats.warehouse.reader import Warehouse, open_warehouse, with_registry

_CELL_BYTES = 30  # with the copies that writing it makes
_COLUMNS_A_METRIC = 10  # about, with `multi`'s covariates


@dataclass(frozen=True)
class UnitTable:
    experiment: Experiment
    day: int
    parts: list[Part]  # all with the same columns
    faults: list[str]  # why some metrics are left out
    warnings: list[str]  # why the rows may not give the stored results
    is_stored: bool

    @property
    def rows(self) -> pl.LazyFrame:
        return pl.scan_parquet([part.file for part in self.parts], glob=False)

    @property
    def units(self) -> int:
        return sum(part.units for part in self.parts)


@contextlib.contextmanager
def read_units(project: Project, name: str, as_of: date | None) -> Iterator[UnitTable]:
    """The rows last as long as the context."""
    project = with_registry(project)
    if name in project.rejected:
        raise AbstatsError(project.rejected[name])
    [experiment], state = project.select([name]), State.load(Store(project))
    stored = state.stored([name])
    day = _day(project, experiment, stored[name], as_of)
    request = Request("backfill", to_date(day), dry_run=True)
    with tempfile.TemporaryDirectory(prefix="abstats-") as folder:
        with open_warehouse(project) as warehouse:
            [inputs] = look(warehouse, [experiment], [], request, state, stored)
            if fault := inputs.fault():
                raise AbstatsError(fault)
            faults = {metric: inputs.fault(metric) for metric in experiment.metrics.values()}
            metrics = [m for m, fault in faults.items() if not fault and experiment.supports(m)]
            parts = _write_parts(warehouse, inputs, metrics, day, Path(folder))
        warnings = against_stored(Plan(inputs, stored[name], range(day, day + 1)), metrics)
        left_out = [f"{metric.name} is left out: {why}" for metric, why in faults.items() if why]
        table = UnitTable(experiment, day, parts, left_out, warnings, day in stored[name].days)
        if not table.units:
            empty = f"{name!r} counts no units as of {to_date(day)}."
            hint = warnings or ["Check its dates, split, where and exclude_units."]
            raise AbstatsError(" ".join([empty, *hint]))
        yield table


def _day(project: Project, experiment: Experiment, stored: Stored, as_of: date | None) -> int:
    """The one asked for, or else the newest that is stored, or else the one that `run` takes."""
    first, name = experiment.first_day, experiment.name
    last = min(experiment.last_day, first + limits.DAYS - 1)
    asked = Request("run", as_of).dated(project.calendar).day
    if as_of is None:
        asked = max((day for day in stored.days if first <= day <= last), default=min(asked, last))
    if asked < first:
        raise AbstatsError(f"{name!r} starts on {to_date(first)}, after {to_date(asked)}.")
    if asked > last:
        raise AbstatsError(f"The last as-of day of {name!r} is {to_date(last)}, not {as_of}.")
    return asked


def _write_parts(
    warehouse: Warehouse, inputs: Inputs, metrics: Sequence[Metric], day: int, folder: Path
) -> list[Part]:
    experiment = inputs.experiment
    width = _COLUMNS_A_METRIC * (len(metrics) + 1) + limits.CATEGORIES * bool(experiment.covariates)
    with open_cache(None) as cache:
        needs = [(inputs, metrics, day)]
        shards = load_shards(warehouse, cache, needs, unit_bytes=width * _CELL_BYTES)
        ids = with_room(
            warehouse.connection, lambda: Ids.keep(read_ids(warehouse, experiment, day), folder)
        )
        counter = UnitCounter(shards.layout, shards.ask(count_units))
        arms, categories = counter.arms(experiment.name), counter.categories(experiment)
        job = Job(experiment, arms, np.array([day]), list(metrics), categories=categories)
        capped = replace(job, metrics=[metric for metric in metrics if metric.is_capped])
        found, _ = rank(shards, [capped], {JobMetric(0, m.name): m for m in capped.metrics})
        caps = {key.metric: own for key, own in found.items()}
        return shards.ask(write_part, job, caps, ids, folder)
