"""What a config could read: a table, a set of daily tables or of files, or one event of a log."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from duckdb.sqltypes import DuckDBPyType

from abstats.warehouse.queries import Connection, identifier, literal, render

_SHARD = re.compile(r"(\w+?)(_intraday|_fresh)?_20\d\d[01]\d[0-3]\d")
_BAG_NAMES = re.compile(r"(?i)propert|param|props|payload")


class Bag(NamedTuple):
    """A column of keys and values."""

    keys: str  # SQL for a row's list of keys
    before: str  # and for a value, around its key as a literal
    after: str
    is_json: bool = False
    setup: tuple[str, ...] = ()

    def value(self, key: str) -> str:
        if self.is_json and not key.isidentifier():
            key = "/" + key.replace("~", "~0").replace("/", "~1")  # a JSON pointer
        return f"{self.before}{literal(key)}{self.after}"


@dataclass(frozen=True, eq=False)
class Relation:
    name: str
    schema: str  # or its folder
    label: str  # as people know it
    origin: Mapping[str, str]  # the config's `table`, `file` or `sql`
    scan: str  # the same, to follow FROM
    setup: tuple[str, ...] = ()  # the statements that it needs
    columns: Mapping[str, str] = field(default_factory=dict)  # DuckDB's type of each, derived too
    derived: Mapping[str, str] = field(default_factory=dict)  # SQL for the nested ones
    bags: tuple[Bag, ...] = ()
    where: str | None = None
    time: str | Mapping[str, str] | None = None  # as the config takes it

    @property
    def query(self) -> str:
        added = "".join(f", {sql} as {identifier(name)}" for name, sql in self.derived.items())
        return f"select *{added} from {self.scan}" + (f" where {self.where}" if self.where else "")

    @property
    def time_column(self) -> str | None:
        return self.time["column"] if isinstance(self.time, Mapping) else self.time

    def has(self, *names: str) -> bool:
        """In any letter case, as in SQL."""
        return set(map(str.casefold, names)) <= set(map(str.casefold, self.columns))

    def keys(self, used: Collection[str | None]) -> dict[str, Any]:
        """The config's keys for its rows, with those of the derived columns that are used."""
        derived = {n: sql for n, sql in self.derived.items() if n in (*used, self.time_column)}
        return {**self.origin, "where": self.where, "derived": derived or None}

    def with_columns(self, added: Mapping[str, str], kind: str = "varchar") -> "Relation":
        """With more derived columns, but for those whose names are taken."""
        columns, derived = dict(self.columns), dict(self.derived)
        for wanted, sql in added.items():
            name = re.sub(r"\W+", "_", wanted).strip("_")
            if name and name.casefold() not in map(str.casefold, columns):
                columns[name], derived[name] = kind, sql
        return replace(self, columns=columns, derived=derived)


class Namer:
    """Writes names as people would, and gives each temporary view or macro its own."""

    def __init__(self, connection: Connection) -> None:
        self._keywords = {word for word, _ in connection.sql(render("read/keywords")).fetchall()}
        self._given: dict[object, str] = {}

    def reference(self, *path: str) -> str:
        """In quotes only where it needs them. After a dot, a keyword does not."""
        parts = [p if p.isascii() and p.isidentifier() else identifier(p) for p in path]
        if parts and parts[0].lower() in self._keywords:
            parts[0] = identifier(parts[0])
        return ".".join(parts)

    def own(self, owner: object, wanted: str, taken: Collection[str] = ()) -> str:
        used = {*map(str.casefold, taken), *self._given.values(), *self._keywords}
        base = re.sub(r"\W+", "_", wanted.lower(), flags=re.ASCII).lstrip("_0123456789") or "db"
        names = (base, *(f"{base}_{number}" for number in range(2, len(used) + 3)))
        return self._given.setdefault(owner, next(name for name in names if name not in used))


def tables_in(
    connection: Connection, namer: Namer, attached: str | None = None, setup: tuple[str, ...] = ()
) -> Iterator[Relation]:
    """Of the warehouse, or of an attached file. Tables with a date for a suffix are read as one."""
    found = connection.execute(render("init/relations"), {"catalog": attached}).fetchall()
    shards: dict[tuple[str, str, str], list[str]] = {}
    for database, schema, name, _ in found:
        if parts := _SHARD.fullmatch(name):
            shards.setdefault((database, schema, parts[1]), []).append(parts[2] or "")
    # One dated table may be a backup, beside the table itself.
    shards = {k: v for k, v in shards.items() if len(v) > 1 or not any(r[:3] == k for r in found)}

    def shortest(database: str, schema: str, name: str) -> tuple[str, ...]:
        if schema == "main":
            return (database, name) if attached else (name,)
        clashes = attached or schema.casefold() == database.casefold()
        return (database, schema, name)[0 if clashes else 1 :]

    for database, schema, name, _ in found:
        if not ((parts := _SHARD.fullmatch(name)) and (database, schema, parts[1]) in shards):
            path = shortest(database, schema, name)
            key = ".".join(
                p if p.isprintable() and not {*p} & {*'."'} else identifier(p) for p in path
            )
            place = ".".join(path[:-1])
            yield Relation(name, place, key, {"table": key}, namer.reference(*path), setup)
    for (database, schema, stem), kinds in shards.items():
        prefix = stem + min(
            kinds
        )  # GA4's intraday tables repeat the daily ones, which replace them
        view = namer.own((database, schema, stem), f"all_{stem}", [row[2] for row in found])
        path = shortest(database, schema, f"{prefix}_*")
        place = namer.reference(*path[:-1]) + "." * (len(path) > 1)
        values = {"view": view, "prefix": prefix, "schema": schema, "catalog": attached}
        statements = tuple(render("init/shards", place=place, **values).strip().split(";\n"))
        for statement in statements:
            connection.execute(statement)
        origin = {"table": view}
        yield Relation(stem, ".".join(path[:-1]), ".".join(path), origin, view, setup + statements)


def described(connection: Connection, namer: Namer, relation: Relation, query: str) -> Relation:
    """With the columns of its `query`, and a derived one for each field of a struct."""
    found = connection.sql(query)
    types = dict(zip(found.columns, found.types, strict=True))
    relation = replace(relation, columns={name: kind.id for name, kind in types.items()})
    bags = []
    for name, kind in types.items():
        for path, leaf in _leaves((name,), kind) if kind.id == "struct" else ():
            relation = relation.with_columns({"_".join(path): namer.reference(*path)}, leaf)
        if bag := _bag(connection, namer, name, kind):
            bags.append(bag)
    return replace(relation, bags=tuple(bags))


def _leaves(path: Sequence[str], kind: DuckDBPyType) -> Iterator[tuple[Sequence[str], str]]:
    if kind.id != "struct":
        yield path, kind.id
    else:
        for name, child in _children(kind).items():
            yield from _leaves((*path, name), child)


def _children(kind: DuckDBPyType) -> dict[str, Any]:
    return dict(kind.children) if kind.id in ("struct", "list") else {}


def _bag(connection: Connection, namer: Namer, name: str, kind: DuckDBPyType) -> Bag | None:
    column = namer.reference(name)
    if kind.id == "map":
        return Bag(f"map_keys({column})::varchar[]", f"{column}[", "]::varchar")
    if str(kind) == "JSON":
        return Bag(f"json_keys({column})", f"{column} ->> ", "", True)
    if kind.id == "varchar" and _BAG_NAMES.search(name):
        return Bag(f"try(json_keys({column}))", f"try({column} ->> ", ")", True)
    entry = _children(_children(kind)["child"]) if kind.id == "list" else {}
    if not {"key", "value"} <= set(entry):
        return None
    slots = tuple(namer.reference("p", *path) for path, _ in _leaves(("value",), entry["value"]))
    macro = namer.own(slots, "param")
    statement = render("init/param", macro=macro, slots=slots).strip()
    connection.execute(statement.replace("create", "create or replace", 1))
    return Bag(f"[p.key for p in {column}]", f"{macro}({column}, ", ")", setup=(statement,))
