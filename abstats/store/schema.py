"""The `abstats` schema: its tables, comments and format version."""

import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from abstats.errors import AbstatsError
from abstats.warehouse.connection import catalog_of
from abstats.warehouse.queries import Connection, identifier, render

FORMAT_VERSION = 2
FORMATS = range(1, FORMAT_VERSION + 1)

_POLARS: dict[str, pl.DataType] = {
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us"),
    "BOOLEAN": pl.Boolean(),
    "INTEGER": pl.Int32(),
    "BIGINT": pl.Int64(),
    "UBIGINT": pl.UInt64(),
    "DOUBLE": pl.Float64(),
}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    meaning: str


@dataclass(frozen=True)
class Relation:
    name: str
    kind: str  # table or view
    about: str
    fields: list[Field]


@cache
def _layout() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "schema.toml").read_text(encoding="utf-8"))


def _fields(table: str, names: Iterable[str]) -> list[Field]:
    own, common = _layout()["tables"][table], _layout()["columns"]
    types, meanings = own.get("types", {}), own.get("meanings", {})
    return [Field(n, types.get(n, common[n][0]), meanings.get(n, common[n][1])) for n in names]


@cache
def tables() -> dict[str, Relation]:
    return {
        name: Relation(name, "table", table["about"], _fields(name, table["columns"].split()))
        for name, table in _layout()["tables"].items()
    }


def views(connection: Connection) -> dict[str, Relation]:
    found = {}
    for name, view in _layout()["views"].items():
        # A view also passes on any column that users have added to a table.
        columns = [c for c in connection.sql(f"from {name}").columns if c in _layout()["columns"]]
        found[name] = Relation(name, "view", view["about"], _fields(view["like"], columns))
    return found


def names() -> list[str]:
    return [*_layout()["tables"], *_layout()["views"]]


@cache
def _polars_schema(table: str) -> dict[str, pl.DataType]:
    return {field.name: _POLARS[field.type] for field in tables()[table].fields}


@cache
def _no_rows(table: str) -> pl.DataFrame:
    return pl.DataFrame(schema=_polars_schema(table))


def frame(table: str, rows: pl.DataFrame | Iterable[Any] = ()) -> pl.DataFrame:
    """Rows with exactly the table's columns and types. Days may be numbers; NaN becomes NULL."""
    schema = _polars_schema(table)
    rows = rows if isinstance(rows, pl.DataFrame) else list(rows)
    if not len(rows):
        return _no_rows(table).clone()
    if isinstance(rows, list):
        numbered = {name: pl.Int32() if kind == pl.Date else kind for name, kind in schema.items()}
        rows = pl.DataFrame(rows, schema=numbered, orient="row")
    # Column by column, since planning a query on so wide a frame takes longer than running it.
    given = {column.name: _finite(column) for column in _typed(rows, schema)}
    columns = _no_rows(table).get_columns()
    return pl.DataFrame(
        [given[c.name] if c.name in given else c.extend_constant(None, len(rows)) for c in columns]
    )


def _typed(rows: pl.DataFrame, schema: dict[str, pl.DataType]) -> Iterator[pl.Series]:
    for column in rows.get_columns():
        if kind := schema.get(column.name):
            yield column if column.dtype == kind else column.cast(kind)


def _finite(column: pl.Series) -> pl.Series:
    if column.dtype != pl.Float64 or column.null_count() == len(column):
        return column
    values = column.to_numpy()  # with NaN for NULL
    finite = np.isfinite(values)
    if np.count_nonzero(finite) + column.null_count() == len(column):
        return column
    return pl.Series(column.name, np.where(finite, values, np.nan), nan_to_null=True)


def keys(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """The distinct rows of some of the table's columns, with their types."""
    return pl.DataFrame(list(_typed(rows, _polars_schema(table)))).unique()


def version(connection: Connection, place: object) -> int | None:
    """The format of the database's results, if it has any. A newer one is refused."""
    catalogs = connection.execute(render("store/exists")).fetchall()
    if not catalogs:
        return None
    query = f"select max(format_version) from {identifier(catalogs[0][0])}.abstats.meta"
    [(found,)] = connection.execute(query).fetchall()
    if found not in FORMATS:
        raise AbstatsError(
            f"{place}: its results have format version {found}, and this abstats reads up to"
            f" {FORMAT_VERSION}. Upgrade abstats."
        )
    return found


def enter(connection: Connection) -> None:
    """Make the schema the connection's default, so that tables go by their bare names."""
    connection.execute(f"use {_qualified(connection)}")


def add(connection: Connection) -> None:
    """Enter the schema, making it if need be."""
    connection.execute(f"create schema if not exists {_qualified(connection)}")
    enter(connection)


def create(connection: Connection) -> None:
    add(connection)
    connection.execute(render("store/create", tables=tables().values(), version=FORMAT_VERSION))
    create_views(connection)


def create_views(connection: Connection) -> None:
    # Older clients find a view's tables only with their schema. But where a catalog has the
    # schema's name, that is ambiguous, and naming the catalog would break when the file is renamed.
    catalogs = {name.lower() for (name,) in connection.sql(render("connect/attached")).fetchall()}
    prefix = "" if "abstats" in catalogs else "abstats."
    for name in _layout()["views"]:
        connection.execute(f"create view {name} as\n{render(f'views/{name}', schema=prefix)}")


def comment(connection: Connection) -> None:
    """Say what each table, view and column holds."""
    relations = [*tables().values(), *views(connection).values()]
    connection.execute(render("store/comment", relations=relations))


def _qualified(connection: Connection) -> str:
    # In a file named abstats.duckdb, a bare `abstats` could be the catalog or the schema.
    return f"{catalog_of(connection)}.abstats"
