"""Streaming exposures and events out of the warehouse as NumPy arrays, each table once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Array, Ints, Rows
from abstats.config.calendar import NEVER
from abstats.config.errors import ConfigError
from abstats.config.experiments import Experiment
from abstats.config.metrics import Column
from abstats.naming import by_name
from abstats.warehouse.attributes import too_many_values
from abstats.warehouse.entries import entries_query, exposure_query, links_query, trait_query
from abstats.warehouse.queries import fetch, register, render, stream
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.traits import trait_columns


@dataclass(frozen=True)
class Events:
    columns: list[Column]
    days: range
    daily: bool
    rows: int  # at most
    linked: bool  # whether it has ids that reach units through links


@dataclass(frozen=True)
class Extract:
    """What one reading takes. Codes in the rows are positions in these lists."""

    experiments: list[Experiment]
    measured: int  # the first so many experiments; the rest are read for their overlap alone
    day: int
    daily: bool  # whether exposures are dated rather than timed
    variants: list[str]
    dimensions: list[list[str]]  # each one's values; code 0 is NULL, so these start at 1
    sources: dict[str, Events]
    exposures: int  # rows, at most
    shards: int  # in all buckets together
    narrow: bool  # few units are exposed, so the warehouse drops everyone else's rows
    bucket: int = 0  # which share of the units this reader takes, by a hash of their ids
    buckets: int = 1

    @property
    def unit_type(self) -> str:
        return self.experiments[0].unit_type


def dimension_values(
    warehouse: Warehouse, experiments: Sequence[Experiment], variants: Sequence[str], day: int
) -> dict[str, list[str]]:
    """The values of each trait that is a category."""
    traits = [trait for trait in trait_columns(warehouse, experiments) if not trait.is_number]
    if not traits:
        return {}
    shared = warehouse.project.keys.exposures.dimensions
    # The survey has held each experiment's other traits to the limit.
    most = [limits.DIMENSION_VALUES * (1 if t.name in shared else len(experiments)) for t in traits]
    query = trait_query(warehouse, experiments, variants, day, traits)
    sql = render("read/dimension_values", limit=sum(most) + 2 * len(traits), **query)
    found = {}
    for trait, limit, values in zip(traits, most, fetch(warehouse.connection, sql), strict=True):
        found[trait.name] = by_name(values.drop_nulls())
        if len(found[trait.name]) > limit:
            message = too_many_values("exposures.dimensions", trait.name)
            raise ConfigError(message).in_file(warehouse.project.path)
    return found


def read_exposures(warehouse: Warehouse, extract: Extract) -> Iterator[Rows]:
    """Call this before `read_events`: it also finds the units that a narrow reading keeps."""
    connection = warehouse.connection
    if extract.narrow:
        measured = exposure_query(warehouse, extract.experiments[: extract.measured], extract.day)
        connection.execute(render("read/exposed_units", **measured))
    names = {
        "experiment": [experiment.name for experiment in extract.experiments],
        "variant": extract.variants,
    } | {f"dimension{index}": values for index, values in enumerate(extract.dimensions)}
    for name, values in names.items():
        register(connection, "abstats_names", pl.DataFrame({"name": values}, {"name": pl.String}))
        connection.execute(
            f"create or replace temp type abstats_{name} as enum (from abstats_names)"
        )
    traits = trait_columns(warehouse, extract.experiments)
    query = trait_query(warehouse, extract.experiments, extract.variants, extract.day, traits)
    for batch in stream(connection, render("read/exposures", units=extract, **query)):
        usable = _keyed(batch, "time", "variant")
        yield {series.name: series.to_numpy() for series in usable}


def read_events(warehouse: Warehouse, extract: Extract, source: str) -> Iterator[Rows]:
    """Each value column is named by its position. One that counts every row is left out.

    In a source with linked ids, `linked` marks the rows whose key is one. Call `read_spans` first.
    """
    table, events = warehouse.source(source), extract.sources[source]
    stored = {
        str(position): column
        for position, column in enumerate(events.columns)
        if not column.is_every_row
    }
    linked = warehouse.linked_key(table, extract.unit_type)
    query = render(
        "read/" + ("events" if not linked else "linked_events" if events.linked else "first_links"),
        table=table,
        unit=warehouse.key(table, extract.unit_type),
        columns=[*filter(None, [linked]), *map(warehouse.column, stored.values())],
        start=table.midnight(events.days.start, warehouse.project.calendar),
        stop=table.midnight(events.days.stop, warehouse.project.calendar),
        units=extract,
    )
    for batch in stream(warehouse.connection, query):
        if events.linked:
            key = _hashed(batch["key"]).fill_null(_hashed(batch["linked"]))
            batch = batch.with_columns(key, linked=batch["key"].is_null())
        columns = _keyed(batch).get_columns()
        plain, values = columns[: 2 + events.linked], columns[2 + events.linked :]
        yield {series.name: series.to_numpy() for series in plain} | {
            name: _values(series, column)
            for (name, column), series in zip(stored.items(), values, strict=True)
        }


def read_spans(warehouse: Warehouse, extract: Extract) -> Rows:
    """Which unit takes each linked id's rows, when, and in which experiments: see spans.sql."""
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
    spans = pl.concat(
        batch.with_columns(_hashed(batch["_linked"]), _hashed(batch["_key"]))
        for batch in stream(warehouse.connection, "from abstats_spans")
    )
    return {series.name.removeprefix("_"): series.to_numpy() for series in spans}


def read_ids(warehouse: Warehouse, extract: Extract) -> Iterator[pl.DataFrame]:
    """Each exposed unit once: its `id` as it is matched, and the `key` that its rows carry."""
    measured = exposure_query(warehouse, extract.experiments[: extract.measured], extract.day)
    warehouse.connection.execute(render("read/exposed_units", **measured))
    batches = stream(warehouse.connection, "select _key as id, _key as key from abstats_units")
    return map(_keyed, batches)


def read_excluded(warehouse: Warehouse, extract: Extract) -> dict[int, Ints]:
    """The keys of `exclude_units`, for each experiment that has it."""
    queries = {code: warehouse.excluded(e) for code, e in enumerate(extract.experiments)}
    keys = {
        query: _keyed(fetch(warehouse.connection, query).rename({"_key": "key"}))["key"].to_numpy()
        for query in filter(None, set(queries.values()))
    }
    return {code: keys[query] for code, query in queries.items() if query}


def _keyed(batch: pl.DataFrame, *required: str) -> pl.DataFrame:
    """The rows that have an id and the required columns, with each id as a 64-bit integer."""
    batch = batch.with_columns(_hashed(batch["key"])) if batch["key"].dtype == pl.String else batch
    nullable = [name for name in ("key", *required) if batch[name].has_nulls()]
    return batch.drop_nulls(nullable) if nullable else batch


def _hashed(ids: pl.Series) -> pl.Series:
    if ids.dtype != pl.String:
        return ids
    # DuckDB's own hash will not do: it merges 14% of ids shaped like user_012_0000345.
    hashes = ids.hash().reinterpret(signed=True)
    return hashes.set(ids.is_null(), None) if ids.has_nulls() else hashes


def _values(series: pl.Series, column: Column) -> Array:
    """Flags as booleans. Numbers with -inf where the row is not counted, and NaN if not finite."""
    if column.value is None:
        return series.is_not_null().to_numpy()
    if not column.distinct and not series.has_nulls():
        values = series.to_numpy()
        if np.isfinite(values).all():
            return values
    numbers = (series.hash() // 2048).cast(pl.Float64) if column.distinct else series
    values = numbers.to_numpy()
    if series.dtype.is_float():
        values = np.where(np.isfinite(series.to_numpy()), values, np.nan)
    return np.where(series.is_null().to_numpy(), -np.inf, values)
