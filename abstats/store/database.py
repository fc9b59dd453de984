"""Opening DuckDB files, and making new ones in DuckDB 1.0's format, which BI tools can open."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from abstats.errors import TransientError
from abstats.warehouse import connection as warehouse
from abstats.warehouse.queries import cause, identifier, register

connect = partial(warehouse.connect, recycle=True)  # only abstats's own SQL runs on these


def create_database(path: Path) -> None:
    try:
        duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}).close()
    except duckdb.Error as error:
        raise TransientError(f"{path}: cannot be created: {cause(error)}") from None


def write_database(path: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    """A new file that holds these tables."""
    create_database(path)
    with connect(path, read_only=False) as connection:
        for name, rows in tables.items():
            register(connection, "abstats_rows", rows)
            connection.execute(f"create table {identifier(name)} as from abstats_rows")
