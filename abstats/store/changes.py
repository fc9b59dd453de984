"""A set of changes to the result tables, which is applied whole or not at all."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from abstats.store import schema
from abstats.warehouse.queries import Connection, register, render


@dataclass
class Changes:
    """For each table: the keys whose rows go, and the rows that take their place."""

    tables: dict[str, tuple[pl.DataFrame, pl.DataFrame]] = field(default_factory=dict)

    def replace(self, table: str, keys: pl.DataFrame, rows: pl.DataFrame) -> None:
        self._add(table, keys, schema.frame(table, rows))

    def _add(self, table: str, keys: pl.DataFrame, rows: pl.DataFrame) -> None:
        keys = schema.keys(table, keys)
        if table in self.tables:
            before = self.tables[table]
            keys, rows = pl.concat([before[0], keys]), pl.concat([before[1], rows])
        if keys.height or rows.height:
            self.tables[table] = keys, rows

    def put(self, table: str, rows: pl.DataFrame | Iterable[Any], *key: str) -> None:
        """Add rows, in place of those that agree with one of them in the `key` columns."""
        rows = schema.frame(table, rows)
        self._add(table, rows.select(key), rows)

    def copy(self) -> "Changes":
        return Changes(dict(self.tables))

    def apply(self, connection: Connection, *, is_blank: bool = False) -> None:
        """`is_blank` says that the tables have no rows to replace."""
        for table, (keys, rows) in self.tables.items():
            if keys.height and not is_blank:
                register(connection, "abstats_keys", keys)
                connection.execute(render("store/delete", table=table, keys=keys.columns))
            if rows.height:
                register(connection, "abstats_rows", rows)
                connection.execute(f"insert into {table} by name from abstats_rows")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for table, (keys, rows) in self.tables.items():
            keys.write_parquet(folder / f"{table}.keys")
            rows.write_parquet(folder / f"{table}.rows")

    @classmethod
    def load(cls, path: Path) -> "Changes":
        def read(name: str) -> pl.DataFrame:
            return pl.read_parquet(path / name, glob=False)

        tables = [keys.stem for keys in path.iterdir() if keys.suffix == ".keys"]
        return cls({table: (read(f"{table}.keys"), read(f"{table}.rows")) for table in tables})
