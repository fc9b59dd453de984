"""The exposure table and the sources, as SQL that yields ids, instants and values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from abstats.config.calendar import DATES, EXACT, SECOND, Calendar, Grain
from abstats.config.environment import has_names
from abstats.config.keys import TableKeys, UnixTime
from abstats.config.metrics import Column
from abstats.errors import AbstatsError, suggest
from abstats.warehouse.ids import INTEGERS, NUMBERS, TEXTS, as_key, as_text
from abstats.warehouse.origins import could_be_sql, named_columns, relation_of
from abstats.warehouse.queries import (
    QUERY_ERRORS,
    Connection,
    cause,
    describe,
    fetch,
    identifier,
    is_named,
    render,
)
from abstats.warehouse.times import EPOCHS, from_wall, read_times
from abstats.warehouse.user_sql import expression


@dataclass(frozen=True)
class Table:
    place: str  # its key in the config
    keys: TableKeys
    relation: str
    kinds: Mapping[str, str]  # DuckDB's type of each column
    time: str = ""  # microseconds: an instant, or in a daily table a date's midnight in UTC
    grain: Grain = EXACT
    # By a key's expression, the further column that holds it, and its type.
    aliases: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    members: tuple["Table", ...] = ()  # of a union

    @property
    def daily(self) -> bool:
        return self.grain.daily

    def find(self, name: str) -> tuple[str, str] | None:
        """The column that holds what a key says, and its type."""
        alike = (column for column in self.kinds.items() if column[0].casefold() == name.casefold())
        return self.aliases.get(name) or next(alike, None)

    def column(self, name: str, key: str) -> tuple[str, str]:
        if found := self.find(name):
            return found
        raise AbstatsError(f"{self.place}.{key}: no column {name!r}. {suggest(name, self.kinds)}")

    def text(self, name: str) -> str:
        return as_text(*self.column(name, "unit"))

    def key(self, name: str, integer: bool) -> str:
        return as_key(*self.column(name, "unit"), integer)

    def has_integer(self, name: str) -> bool:
        return self.column(name, "unit")[1] in INTEGERS

    def midnight(self, day: int, calendar: Calendar) -> int:
        """Where a project's day begins on this table's clock."""
        return (DATES if self.daily else calendar).midnight(day)

    def instant(self, time: str, calendar: Calendar) -> str:
        """SQL for the instant at which a time on this table's clock begins."""
        return from_wall(f"({time})", calendar.timezone) if self.daily else time

    @property
    def prunable(self) -> str | None:
        """The raw time column, if a filter on it lets DuckDB skip blocks of rows."""
        name, kind = self.column(str(self.keys.time_column), "time")
        return None if kind in TEXTS else identifier(name)

    def raw_time(self, instant: int) -> str:
        """SQL for about this instant, to compare with `prunable`."""
        if isinstance(self.keys.time, UnixTime):
            return str(int(instant) // SECOND * EPOCHS[self.keys.time.epoch])
        return f"make_timestamp({instant})"


def open_table(
    connection: Connection,
    place: str,
    keys: TableKeys,
    folder: Path,
    calendar: Calendar,
    expressions: Sequence[str],
    numbers: Sequence[str] = (),
) -> Table:
    """`expressions` is all the SQL evaluated on it: a text file types only what that uses.

    `numbers` are those of them that must be numeric.
    """
    key = next(key for key in ("table", "sql", "file") if getattr(keys, key))
    try:
        relation = relation_of(connection, place, keys, folder, expressions, numbers)
        kinds = describe(connection, f"select * from {relation}")
    except (duckdb.Error, AbstatsError) as error:
        raise AbstatsError(f"{place}.{key}: {cause(error)}") from None
    try:
        table = _filtered(connection, _derived(connection, Table(place, keys, relation, kinds)))
    except AbstatsError as error:
        raise AbstatsError(f"{place}.{error}") from None
    table = _with_aliases(connection, table)
    if keys.time_column is None:
        return table
    try:
        column = table.column(keys.time_column, "time")
        times = read_times(connection, table.relation, *column, keys, calendar)
    except QUERY_ERRORS as error:
        key = failing_key(connection, table) or "time"
        raise AbstatsError(f"{place}.{key}: {cause(error)}") from None
    except AbstatsError as error:
        raise AbstatsError(f"{place}.time: {cause(error)}") from None
    return replace(table, time=times.sql, grain=times.grain)


def failing_key(connection: Connection, table: Table) -> str | None:
    """After a scan has failed: the key whose SQL cannot be evaluated on some row."""
    suspects = [("where", "1")] if table.keys.where else []
    suspects += [(f"derived.{name}", identifier(name)) for name in table.keys.derived or ()]
    named = (pair for pair in named_columns(table.keys) if pair[1] in table.aliases)
    suspects += [(key, identifier(table.aliases[name][0])) for key, name in named]
    for key, sql in suspects + ([("time", table.time)] if table.time else []):
        try:
            fetch(connection, f"select max(hash({sql})) from {table.relation}")
        except QUERY_ERRORS:
            return key
    return None


def _derived(connection: Connection, table: Table) -> Table:
    """Each sees the table's own columns alone, and takes the place of one with its name."""
    if not (derived := table.keys.derived):
        return table
    added = {n: _bind_key(connection, table, sql, f"derived.{n}")[0] for n, sql in derived.items()}
    replaced = [found[0] for found in map(table.find, derived) if found]
    relation = _selected(table, added=added, replaced=replaced)
    return replace(table, relation=relation, kinds=describe(connection, f"from {relation}"))


def _filtered(connection: Connection, table: Table) -> Table:
    if table.keys.where is None:
        return table
    where = condition(connection, table, table.keys.where)
    return replace(table, relation=_selected(table, where=where))


def _with_aliases(connection: Connection, table: Table) -> Table:
    """A column for each key that holds an expression, so that a row's is worked out once."""
    added: dict[str, str] = {}
    aliases = {}
    for key, name in named_columns(table.keys):
        if name not in aliases and not table.find(name):
            try:
                sql, kind = named_sql(connection, table, name, key)
            except AbstatsError as error:
                raise AbstatsError(f"{table.place}.{error}") from None
            alias = f"_abstats_key{len(added)}"
            added[alias], aliases[name] = sql, (alias, kind)
    if not added:
        return table
    return replace(table, relation=_selected(table, added=added), aliases=aliases)


def _selected(table: Table, **parts: object) -> str:
    return render(
        "read/selected", table=table, **{"added": {}, "replaced": [], "where": ""} | parts
    )


def named_sql(connection: Connection, table: Table, text: str, key: str) -> tuple[str, str]:
    """SQL for a key that names no column, and its type. Errors start with the key."""
    missing = f"{key}: no column {text!r}. {suggest(text, table.kinds)}"
    if not could_be_sql(text):
        raise AbstatsError(missing)
    try:
        return _bind_key(connection, table, text, key)
    except AbstatsError:
        if re.fullmatch(r"\w+[ -]\w+", text):  # far more likely a name than SQL
            raise AbstatsError(missing) from None
        raise


def _bind_key(connection: Connection, table: Table, text: str, key: str) -> tuple[str, str]:
    if has_names(text):  # left as text, it would quietly match no rows
        raise AbstatsError(f"{key}: {text!r}: only table, sql and file take ${{NAME}}.")
    return bind(connection, table, text, key)


def column_sql(connection: Connection, table: Table, column: Column) -> str:
    """SQL for a column's value, NULL where the row is not counted; or, if it has no value, for
    whether the row is counted. Errors start with the key."""
    value, kind = "true", "boolean"
    if column.value is not None:
        value, kind = bind(connection, table, column.value, "value")
        if column.distinct and kind == "float":
            value = f"{value}::double"
        elif column.distinct and kind in TEXTS:
            value = f'({value}::varchar collate "binary")'
            value = f"case when {is_named(value)} then {value} end"
        elif column.distinct:
            value = value if kind in INTEGERS | {"double", "date"} else f"{value}::varchar"
        elif kind in NUMBERS:
            value = f"{value}::double"
        else:
            raise AbstatsError(
                f"value: {column.value!r} is {kind.upper()}, not a number. Cast it with ::double."
            )
    if column.where is None:
        return value
    where = condition(connection, table, column.where)
    if re.search(r"\b(and|or)\b", where, re.IGNORECASE):
        # One side can keep the other from failing only inside a CASE. DuckDB would lift a first
        # branch out of it, if two columns had the same one.
        return f"case when {table.time} is null then null when {where} then {value} end"
    return where if column.value is None else f"case when {where} then {value} end"


def condition(connection: Connection, table: Table, text: str) -> str:
    sql, kind = bind(connection, table, text, "where")
    if kind not in NUMBERS:
        raise AbstatsError(f"where: {text!r} is {kind.upper()}, not true or false.")
    return f"{sql}::boolean"


def bind(connection: Connection, table: Table, text: str, key: str) -> tuple[str, str]:
    """An expression over one row of the table, and its type."""
    try:
        sql = expression(connection, text)
        kinds = describe(connection, render("read/bind", table=table, expression=sql))
    except duckdb.Error as error:
        message = cause(error)
        if word := _unquoted_keyword(connection, table, text):
            message = f"{word} is a reserved word, so quote the column's name: {identifier(word)}"
        elif "WHERE clause cannot contain" in message:
            message = "it must use one row only: abstats does the summing for each unit"
        elif "STAR expression" in message:
            message = "it must give one value for a row. To count rows, leave value out"
        raise AbstatsError(f"{key}: {text!r}: {message}") from None
    if len(kinds) > 1:
        raise AbstatsError(f"{key}: {text!r}: it must give one value for a row")
    return sql, next(iter(kinds.values()))


def _unquoted_keyword(connection: Connection, table: Table, text: str) -> str | None:
    reserved = set(fetch(connection, render("read/keywords")).filter("reserved")["keyword_name"])
    named = reserved & set(map(str.lower, table.kinds))
    words = re.findall(r"""'[^']*'|"[^"]*"|(\w+)""", text)
    return next((word for word in words if word.lower() in named), None)
