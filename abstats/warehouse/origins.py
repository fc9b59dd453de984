"""A table's `table`, `sql` or `file`, as something to select from."""

import csv
import glob
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from abstats.config.environment import expand, expand_sql
from abstats.config.keys import AttributeKeys, ExposureKeys, TableKeys
from abstats.errors import AbstatsError
from abstats.ids import as_ids
from abstats.warehouse.paths import anchored
from abstats.warehouse.queries import Connection, identifier, literal, register
from abstats.warehouse.user_sql import subquery


def could_be_sql(name: str) -> bool:
    """A lone word is a column or a misspelling. As SQL, `user` would be one id for every row."""
    return not re.fullmatch(r"\s*\w+\s*", name)


def named_columns(keys: TableKeys) -> list[tuple[str, str]]:
    """Each key that names a column, with the name or the expression that it holds."""
    units = keys.unit.values() if isinstance(keys.unit, dict) else [keys.unit]
    named = [("unit", name) for name in units]
    named += [("time", keys.time_column)] if keys.time_column else []
    if isinstance(keys, AttributeKeys):
        named += [("columns", name) for name in keys.columns]
    if isinstance(keys, ExposureKeys):
        named += [("variant", keys.variant), *(("dimensions", name) for name in keys.dimensions)]
        named += [("experiment", keys.experiment)] if keys.experiment else []
    return named


def relation_of(
    connection: Connection,
    place: str,
    keys: TableKeys,
    folder: Path,
    expressions: Sequence[str],
    numbers: Sequence[str],
) -> str:
    if keys.sql:
        return subquery(connection, expand_sql(keys.sql, place))
    if keys.table:
        name = ".".join(
            map(identifier, next(csv.reader([expand(keys.table, place)], delimiter=".")))
        )
        query = anchored(connection, f"from {name}")  # DuckDB also takes a file's name here
        return name if query == f"from {name}" else f"({query})"
    path = folder / Path(expand(str(keys.file), place)).expanduser()
    view = f"{place} {zlib.crc32(place.encode()):x}"  # SQL would take orders and Orders for one
    named, derived = named_columns(keys), keys.derived or {}
    expressions = [*expressions, keys.where or "", *derived.values()]
    expressions += [name for _, name in named if could_be_sql(name)]
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(connection, view, keys, path, expressions)
    frame = _text_file(keys, path, expressions, numbers)
    units = {name.casefold() for key, name in named if key == "unit"}
    ids = (_whole_ids(column) for column in frame if column.name.casefold() in units)
    register(connection, view, frame.with_columns(ids))
    return identifier(view)


def _text_file(
    keys: TableKeys, path: Path, expressions: Sequence[str], numbers: Sequence[str]
) -> pl.DataFrame:
    from abstats.files.for_sql import bare_columns, read_for_sql

    derived = {name.casefold() for name in keys.derived or ()}
    named = [(key, name) for key, name in named_columns(keys) if name.casefold() not in derived]
    doubtful = {name for _, name in named if could_be_sql(name)}

    def read(without: set[str]) -> pl.DataFrame:
        columns = [(key, name) for key, name in named if name not in without]
        return read_for_sql(
            path,
            keys,
            columns=[name for _, name in columns],
            expressions=[*map(identifier, doubtful), *expressions],
            text=[name for key, name in columns if key not in ("time", "columns")],
            numeric=[name for name in bare_columns(numbers) if name.casefold() not in derived],
        )

    try:
        return read(set())
    except AbstatsError:
        if not doubtful:
            raise
    frame = read(doubtful)
    sql = doubtful - set(frame.columns)
    return frame if sql == doubtful else read(sql)


def _whole_ids(ids: pl.Series) -> pl.Series:
    """Ids that all end in .0 were floats when they were saved, as pandas makes those with gaps."""
    if ids.dtype == pl.String and as_ids(ids).str.contains(r"^-?\d{1,15}\.0+$").all():
        return ids.str.replace(r"\.0+$", "")
    return ids


def _parquet(
    connection: Connection, view: str, keys: TableKeys, path: Path, expressions: Sequence[str]
) -> str:
    """A view that leaves the reading to DuckDB, but finds files and columns as other formats do."""
    from abstats.files.for_sql import matching_files, names_in
    from abstats.files.header import find_column, fold

    # DuckDB takes every path as a pattern, even where a folder's name holds the bracket.
    files = ", ".join(literal(glob.escape(str(file))) for file in matching_files(path))
    scan = f"read_parquet([{files}], union_by_name = true)"
    used = {name.casefold(): name for _, name in named_columns(keys)}
    used |= {name.casefold(): name for name in names_in(expressions)}
    folded = set(map(fold, used))

    headers = (
        f"select file_name, list(name)[2:] from parquet_schema([{files}]) group by 1 order by 1"
    )
    held = {
        file: {name.casefold() for name in names if fold(name) in folded}
        for file, names in connection.sql(headers).fetchall()
    }
    anywhere = set().union(*held.values())
    for file, names in held.items():
        if lacking := anywhere - names:
            raise AbstatsError(
                f"{file} has no column {min(lacking)!r}, unlike other files. To take it as NULL"
                " there, use sql = \"from read_parquet('...', union_by_name = true)\"."
            )

    columns = connection.sql(f"from {scan}").columns
    spelt, alike = set(map(str.casefold, columns)), set(map(fold, columns))
    aliases = "".join(
        f", {identifier(find_column(name, columns, str(path)))} as {identifier(name)}"
        for lowered, name in used.items()
        if lowered not in spelt and fold(name) in alike
    )
    view = identifier(view)
    connection.execute(f"create or replace temp view {view} as select *{aliases} from {scan}")
    return view
