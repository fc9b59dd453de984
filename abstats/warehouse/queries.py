"""Rendering the files in sql/, and moving frames in and out of DuckDB."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb
import jinja2
import polars as pl

from abstats.concealing import conceal
from abstats.naming import WHITE_SPACE
from abstats.warehouse.memory import with_room

Connection = duckdb.DuckDBPyConnection
# Polars reports an error in a streamed query as its own.
QUERY_ERRORS = (duckdb.Error, pl.exceptions.ComputeError)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def is_named(text: str) -> str:
    """SQL for whether the text holds a name. Trimming every row would be much slower."""
    return f"regexp_matches({text}, '[^{WHITE_SPACE}]')"


def hashed_twice(sql: str) -> str:
    """Arguments for `hash()` that tell similar texts apart.

    DuckDB hashes text eight bytes at a time, and a change in the last byte of one block can cancel
    that in the next. Moved along by four bytes, it cannot.
    """
    return f"{sql}, '....' || {sql}::varchar"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("abstats.sql", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(identifier=identifier, literal=literal, is_named=is_named)
    environment.filters.update(hashed_twice=hashed_twice)
    return environment


def render(name: str, /, **values: Any) -> str:
    return _templates().get_template(f"{name}.sql").render(values)


def fetch(connection: Connection, query: str, parameters: Any = None) -> pl.DataFrame:
    return with_room(connection, lambda: pl.DataFrame(connection.sql(query, params=parameters)))


def describe(connection: Connection, query: str) -> dict[str, str]:
    """DuckDB's type of each column. Only files and pivots are read for that."""
    relation = with_room(connection, lambda: connection.sql(query))
    return {name: kind.id for name, kind in zip(relation.columns, relation.types, strict=True)}


def stream(connection: Connection, query: str) -> Iterator[pl.DataFrame]:
    """The query's rows in batches, in order, never all in memory. The first batch is empty."""
    yield fetch(connection, f"from ({query}) limit 0")
    yield from pl.scan_arrow_c_stream(connection.sql(query)).collect_batches()


class _ArrowStream:
    """Shows DuckDB a frame's Arrow stream alone: given the frame, it would need pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        untyped = pl.Null in frame.dtypes
        self._frame = frame.cast({pl.Null: pl.String}) if untyped else frame

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def register(connection: Connection, name: str, frame: pl.DataFrame) -> None:
    connection.register(name, _ArrowStream(frame))


def cause(error: BaseException) -> str:
    """DuckDB's message on one line, without its excerpt of SQL that users did not write."""
    text = conceal(str(error)).removeprefix("got external error: ").split("\nLINE ")[0]
    return " ".join(text.split("Candidate functions")[0].split())
