"""Bringing results of an earlier format to the current one.

Rows are migrated in a scratch database. Readers read that, and the first write copies it back.
A change of layout is an edit of schema.toml or sql/views. What it does to old rows is plain SQL in
sql/migrations, in the file numbered as the format. To begin a format, add the released layout to
formats.toml, raise FORMAT_VERSION and add that file.
"""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from abstats.errors import AbstatsError
from abstats.store import schema
from abstats.store.changes import Changes
from abstats.store.schema import FORMAT_VERSION
from abstats.warehouse.connection import catalog_of
from abstats.warehouse.memory import sparing, with_room
from abstats.warehouse.queries import Connection, identifier, literal, render

Tables = dict[str, dict[str, str]]  # each table's types, by column
Kept = Mapping[int, Sequence[Changes]]  # work that a lock kept out, by the format that it is in

_COPY = '"migrated results"'


class Layout(NamedTuple):
    tables: Tables
    views: dict[str, list[str]]  # each one's columns, where the format is a released one


def due(found: int | None, kept: Kept) -> range:
    """The formats to migrate from. Kept work older than the file went in when that was migrated."""
    return range(found or min(kept, default=FORMAT_VERSION), FORMAT_VERSION)


def copy_migrated(connection: Connection, place: Path, kept: Kept, target: Path) -> None:
    """Write a new database with the connection's results and the kept work, in the current format.

    Nothing but abstats's own tables is copied, and the connection's own file is only read.
    """
    found, source = schema.version(connection, place), catalog_of(connection)
    stored = _stored_tables(connection, place, found) if found else {}
    steps = due(found, kept)

    connection.execute(f"attach {literal(target)} as {_COPY} (read_write); use {_COPY}")
    schema.create(connection)
    for tables in (*(layout(version).tables for version in steps), stored):
        connection.execute(render("store/widen", tables=tables))
    with sparing(connection):  # or both copies of every table would stay in memory
        for table in stored:
            copy = f"delete from {table}; insert into {table} by name from {source}.abstats.{table}"
            with_room(connection, partial(connection.execute, copy))
    for version in (*steps, FORMAT_VERSION):
        for changes in kept.get(version, ()):
            changes.apply(connection)
        if version < FORMAT_VERSION:
            connection.execute(render(f"migrations/{version + 1:03}"))
    for version in steps:
        _drop_retired(connection, layout(version).tables)
    connection.execute(f"update meta set format_version = {FORMAT_VERSION}; use {source}.main")


def adopt_copy(connection: Connection, found: int | None) -> None:
    """Put that copy in place of the results of format `found`, in the caller's transaction."""
    schema.add(connection)
    old = layout(found) if found else Layout({}, {})
    indexes = connection.execute(render("store/indexes"), {"tables": [*old.tables]}).fetchall()
    for kind, names in (("view", old.views), ("table", old.tables)):
        for name in names:
            connection.execute(f"drop {kind} if exists {catalog_of(connection)}.abstats.{name}")
    for table in schema.tables():
        connection.execute(f"create table {table} as from {_COPY}.abstats.{table}")
    schema.create_views(connection)
    for (index,) in indexes:
        connection.execute(index)


@cache
def layout(version: int) -> Layout:
    if version == FORMAT_VERSION:
        tables = {t.name: {f.name: f.type for f in t.fields} for t in schema.tables().values()}
        return Layout(tables, {name: [] for name in schema.names() if name not in tables})
    text = (files(__package__) / "formats.toml").read_text(encoding="utf-8")
    released = tomllib.loads(text)[str(version)]
    tables = {
        name: dict(column.split(":") for column in columns.split())
        for name, columns in released["tables"].items()
    }
    return Layout(tables, {name: names.split() for name, names in released["views"].items()})


def _stored_tables(connection: Connection, place: Path, found: int) -> Tables:
    """abstats's tables as the file has them, with any column that users have added."""
    own, present = layout(found), Tables()
    for table, column, kind in connection.sql(render("store/columns")).fetchall():
        present.setdefault(table.lower(), {})[column] = kind
    if taken := present.keys() & set(schema.names()) - {*own.tables, *own.views}:
        raise AbstatsError(
            f"{place}: abstats.{min(taken)} was not made by abstats, which now needs that name."
            " Rename it."
        )
    return {table: present[table] for table in own.tables if table in present}


def _drop_retired(connection: Connection, old: Tables) -> None:
    current = layout(FORMAT_VERSION).tables
    for table in old.keys() & current.keys():
        for column in old[table].keys() - current[table].keys():
            connection.execute(f"alter table {table} drop column if exists {identifier(column)}")
