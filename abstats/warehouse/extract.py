"""Streaming rows out of the warehouse as NumPy arrays, in batches.

A row that lacks an id or a variant still comes, marked in `usable`, so that rows can be counted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from abstats.arrays import Array, Ints, Rows
from abstats.config.calendar import NEVER
from abstats.config.experiments import Experiment
from abstats.config.metrics import LINKS, Column
from abstats.warehouse.entries import attribute_queries, entries_query, exposure_query, links_query
from abstats.warehouse.ids import hashed
from abstats.warehouse.names import Names
from abstats.warehouse.queries import fetch, register, render, stream
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.storage import array_of, bit_of
from abstats.warehouse.tables import Table
from abstats.warehouse.traits import TraitColumn, trait_columns


@dataclass(frozen=True)
class Extract:
    """What one reading takes. An experiment's code is its position here."""

    experiments: list[Experiment]
    measured: int  # the first so many experiments; the rest are read for their overlap alone
    day: int
    variants: list[str]  # as the warehouse spells them
    columns: dict[str, list[Column]]  # by source, those that are stored
    linked: list[str]  # the sources whose ids reach units through links
    narrow: bool = False  # few units are exposed, so the warehouse drops everyone else's rows
    one_in: int = 1  # for a sample of the units, by a hash of their ids

    @property
    def unit_type(self) -> str:
        return self.experiments[0].unit_type

    @property
    def is_whole(self) -> bool:
        return not self.narrow and self.one_in == 1


def prepare(warehouse: Warehouse, extract: Extract) -> None:
    """Make the temporary types and tables that `read_exposures` and `read_events` use."""
    connection = warehouse.connection
    names = {"experiment": [e.name for e in extract.experiments], "variant": extract.variants}
    for name, values in names.items():
        register(connection, "abstats_names", pl.DataFrame({"name": values}, {"name": pl.String}))
        connection.execute(
            f"create or replace temp type abstats_{name} as enum (from abstats_names)"
        )
    if extract.narrow:
        _find_exposed(warehouse, extract.experiments[: extract.measured], extract.day)
    if extract.linked and not extract.is_whole:
        _find_spans(warehouse, extract)


def read_exposures(
    warehouse: Warehouse, extract: Extract, days: Sequence[Sequence[range]], names: Names
) -> Iterator[Rows]:
    """At least the rows on days[experiment], with the traits that are columns of the exposures."""
    table, calendar = warehouse.exposures, warehouse.project.calendar
    some = [e for e, runs in zip(extract.experiments, days, strict=True) if runs]
    traits = [trait for trait in trait_columns(warehouse, some) if trait.table is None]
    times = _times(warehouse, table, [run for runs in days for run in runs])
    query = exposure_query(warehouse, some, extract.day, traits)
    query |= {"start": times[0][0], "stop": times[-1][1]}
    starts = [runs[0].start if runs else extract.day for runs in days]
    # Experiments that want only their new day are spared another's many.
    since = [table.midnight(day, calendar) for day in starts] if len(set(starts)) > 1 else None
    sql = render("read/exposures", units=extract, times=times, since=since, **query)
    names.fix("variant", extract.variants)
    for batch in stream(warehouse.connection, sql):
        plain = batch.select("key", "time", "experiment", "variant", "excluded")
        yield _arrays(plain) | _traits(batch, dict(enumerate(traits)), names)


def read_attributes(
    warehouse: Warehouse, extract: Extract, name: str, names: Names
) -> Iterator[Rows]:
    """A row for each experiment and unit that has one in this table of attributes."""
    traits = [t for t in trait_columns(warehouse, extract.experiments) if t.table == name]
    codes = pl.Enum([experiment.name for experiment in extract.experiments])
    [query] = attribute_queries(
        warehouse, extract.experiments, extract.variants, extract.day, traits
    ).values()
    for batch in stream(
        warehouse.connection, render("read/units_attributes", query=query, units=extract)
    ):
        plain = batch.select("key", pl.col("experiment").cast(codes).to_physical())
        yield _arrays(plain) | _traits(batch, dict(enumerate(traits)), names)


def read_events(
    warehouse: Warehouse, extract: Extract, source: str, days: Sequence[range]
) -> Iterator[Rows]:
    """Values are in the arrays that `array_of` names. A column that counts every row has none.

    In a source with linked ids, `linked` marks the rows whose key is one.
    """
    table, is_linked = warehouse.source(source), source in extract.linked
    stored = value_columns(extract, source)
    unit, linked = (
        warehouse.key(table, extract.unit_type),
        warehouse.linked_key(table, extract.unit_type),
    )
    times = _times(warehouse, table, days)
    query = render(
        "read/events",
        table=table,
        unit=f"case when ({linked}) is not null then {unit} end" if source == LINKS else unit,
        linked=is_linked,
        columns=[*[linked][:is_linked], *map(warehouse.column, stored.values())],
        start=times[0][0],
        stop=times[-1][1],
        times=times,
        units=extract,
    )
    for batch in stream(warehouse.connection, query):
        plain, values = batch.select("key", "time"), batch.get_columns()[2 + is_linked :]
        if is_linked:
            key = hashed(batch["key"]).fill_null(hashed(batch["linked"]))
            plain = plain.with_columns(key, linked=batch["key"].is_null())
        rows = _arrays(plain)
        for (at, column), series in zip(stored.items(), values, strict=True):
            name = array_of(at, column)
            if column.value is None:
                flags = series.fill_null(False).cast(pl.UInt8).to_numpy()
                rows[name] = flags * bit_of(at) | rows.get(name, 0)
            else:
                rows[name] = _values(series, column)
        yield rows


def count_exposed_rows(warehouse: Warehouse, extract: Extract, source: str, day: int) -> int:
    """Those of a source's rows on one day that can count for a measured experiment."""
    prepare(warehouse, narrow := replace(extract, narrow=True, columns={source: []}, one_in=1))
    batches = read_events(warehouse, narrow, source, [range(day, day + 1)])
    return sum(len(rows["key"]) for rows in batches)


def value_columns(extract: Extract, source: str) -> dict[int, Column]:
    numbered = enumerate(extract.columns[source])
    return {position: column for position, column in numbered if not column.is_every_row}


def read_spans(warehouse: Warehouse, extract: Extract) -> Rows:
    """Which unit takes each linked id's rows, when, and in which experiments: see spans.sql."""
    _find_spans(warehouse, extract)
    spans = pl.concat(
        batch.with_columns(hashed(batch["_linked"]), hashed(batch["_key"]))
        for batch in stream(warehouse.connection, "from abstats_spans")
    )
    return {series.name.removeprefix("_"): series.to_numpy() for series in spans}


def read_ids(warehouse: Warehouse, experiment: Experiment, day: int) -> Iterator[pl.DataFrame]:
    """Each exposed unit once: its `id` as it is matched, and the `key` that its rows carry."""
    _find_exposed(warehouse, [experiment], day)
    query = "select _key as id from abstats_units where _key is not null"
    return (ids.with_columns(key=hashed(ids["id"])) for ids in stream(warehouse.connection, query))


def read_excluded(warehouse: Warehouse, extract: Extract) -> dict[int, Ints]:
    """The keys of `exclude_units`, for each experiment that has it."""
    queries = {code: warehouse.excluded(e) for code, e in enumerate(extract.experiments)}
    keys = {
        query: hashed(fetch(warehouse.connection, query)["_key"]).to_numpy()
        for query in filter(None, set(queries.values()))
    }
    return {code: keys[query] for code, query in queries.items() if query}


def _find_exposed(warehouse: Warehouse, experiments: Sequence[Experiment], day: int) -> None:
    query = exposure_query(warehouse, experiments, day)
    warehouse.connection.execute(render("read/exposed_units", **query))


def _find_spans(warehouse: Warehouse, extract: Extract) -> None:
    measured = extract.experiments[: extract.measured]
    query = render(
        "read/spans",
        entries=entries_query(warehouse, measured, extract.variants, extract.day),
        links=links_query(warehouse, extract.unit_type, extract.day),
        names=[experiment.name for experiment in measured],
        never=NEVER,
        units=extract,
    )
    warehouse.connection.execute(query)


def _times(warehouse: Warehouse, table: Table, days: Sequence[range]) -> list[list[int]]:
    """The starts and stops, on the table's clock, of as few stretches as hold just these days."""
    merged: list[list[int]] = []
    for start, stop in sorted((run.start, run.stop) for run in days):
        if not merged or start > merged[-1][1]:
            merged.append([start, stop])
        merged[-1][1] = max(merged[-1][1], stop)
    return [[table.midnight(day, warehouse.project.calendar) for day in run] for run in merged]


def _arrays(batch: pl.DataFrame) -> Rows:
    """With each id as a 64-bit integer."""
    columns = [hashed(series) for series in batch.get_columns()]
    gaps = [series.is_not_null().to_numpy() for series in columns if series.has_nulls()]
    rows = {s.name: (s.fill_null(0) if s.has_nulls() else s).to_numpy() for s in columns}
    return rows | ({"usable": np.logical_and.reduce(gaps)} if gaps else {})


def _traits(batch: pl.DataFrame, traits: Mapping[int, TraitColumn], names: Names) -> Rows:
    columns = ((trait, batch[f"_trait{at}"]) for at, trait in traits.items())
    return {
        trait.array: series.fill_null(-np.inf).to_numpy()
        if trait.is_number
        else names.encode(trait, series)
        for trait, series in columns
    }


def _values(series: pl.Series, column: Column) -> Array:
    """With -inf where the row is not counted, and NaN if it is not finite."""
    if not column.distinct and not series.has_nulls():
        values = series.to_numpy()
        if np.isfinite(values).all():
            return values
    if series.dtype.is_integer():  # a column that is widened must keep its hashes
        series = series.cast(pl.Int64)
    numbers = (series.hash() // 2048).cast(pl.Float64) if column.distinct else series
    values = numbers.to_numpy()
    if series.dtype.is_float():
        values = np.where(np.isfinite(series.to_numpy()), values, np.nan)
    return np.where(series.is_null().to_numpy(), -np.inf, values)
