"""Looking through a warehouse, or a folder, that has no config yet."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from abstats.config.calendar import Calendar
from abstats.config.keys import TableKeys
from abstats.errors import AbstatsError
from abstats.warehouse import tables
from abstats.warehouse.connection import attach, connect
from abstats.warehouse.ids import as_text
from abstats.warehouse.lake import Dataset, by_file_name, survey_folder
from abstats.warehouse.paths import anchored, relative_to
from abstats.warehouse.queries import QUERY_ERRORS, Connection, cause, literal, render
from abstats.warehouse.relations import Namer, Relation, described, tables_in

_SAMPLE = 20_000
_MOST_VALUES = 12
_MOST_EVENTS = 2_000
_MOST_KEYS = 100
_NESTED = ("list", "struct", "map", "array", "union", "blob", "variant")
_ONE_TABLE = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx")


@dataclass(frozen=True)
class Profile:
    """A column, as a sample of rows shows it."""

    name: str
    kind: str
    sql: str  # its name, in quotes only if it needs them
    filled: float  # the share of rows with a value
    distinct: int
    high: float | None
    numeric: bool  # every value reads as a number
    dated: bool  # or as a date or a time
    values: list[str]  # the commonest


class Event(NamedTuple):
    rows: int
    relation: Relation  # its rows alone, with a column for each of its parameters


class Catalog:
    """Its methods raise AbstatsError for a relation that cannot be read."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.namer = connection, Namer(connection)
        self.relations: list[Relation] = []
        self.unreadable: dict[str, str] = {}
        self.size, self.table = cache(self._size), cache(self._table)

    def profile(self, relation: Relation, varied: Sequence[str]) -> list[Profile]:
        """The sample is spread over the whole table, by a hash of the `varied` columns."""
        kinds = {name: kind for name, kind in relation.columns.items() if kind not in _NESTED}
        [row] = self.rows(
            "init/profile",
            relation=self._scan(relation),
            columns=[as_text(name, kind) for name, kind in kinds.items()],
            varied=varied,
            step=self.size(relation) // _SAMPLE,
            limit=3 * _SAMPLE,
            most=_MOST_VALUES,
        )
        return [
            Profile(name, kind, self.namer.reference(name), **found)
            for (name, kind), found in zip(kinds.items(), row, strict=True)
        ]

    def events(self, relation: Relation, column: str | None) -> dict[str, Event]:
        """By the value in a column, commonest first. With no column, all the rows are one."""
        found = {}
        values = {"column": column, "bags": relation.bags, "limit": _MOST_EVENTS}
        for name, rows, *keys in self.rows("init/events", relation=self._scan(relation), **values):
            own = relation
            if column:
                where = f"{self.namer.reference(column)} = {literal(name)}"
                own = replace(own, name=name, label=f"{own.label} ({name})", where=where)
            for bag, held in zip(relation.bags, keys, strict=True):
                if held:
                    own = own.with_columns({key: bag.value(key) for key in held[:_MOST_KEYS]})
                    own = replace(own, setup=own.setup + bag.setup)
            found[name] = Event(rows, own)
        return found

    def combine(self, selects: Mapping[Relation, str]) -> Relation:
        """The rows of all these relations, each through its own select list."""
        sql = "\nunion all by name ".join(f"select {s} from {r.scan}" for r, s in selects.items())
        label = " + ".join(relation.label for relation in selects)
        setup = tuple(statement for relation in selects for statement in relation.setup)
        first = next(iter(selects))
        bare = Relation(first.name, first.schema, label, {"sql": sql}, f"({sql})", setup)
        return self._described(bare)

    def repeats(self, relation: Relation, column: str) -> bool:
        """Whether rows share a value, in a column that always has one."""
        return bool(self.rows("init/repeats", relation=self._scan(relation), column=column)[0][0])

    def share(self, relations: Sequence[Relation], columns: Sequence[str]) -> bool:
        """Whether two relations have any row in common, going by these columns."""
        scans = list(map(self._scan, relations))
        return bool(self.rows("init/shared", relations=scans, columns=columns))

    def rows(self, query: str, **values: Any) -> list[Any]:
        with _explained():
            return self.connection.execute(render(query, **values)).fetchall()

    def add_tables(self, attached: str | None = None, setup: tuple[str, ...] = ()) -> None:
        with _explained():
            found = list(tables_in(self.connection, self.namer, attached, setup))
        for relation in found:
            self._add(relation)

    def add_folder(self, root: Path, shown: PurePosixPath) -> None:
        """`shown` is its path as the config has it."""
        lake = survey_folder(root)
        self.unreadable |= lake.refused
        for file in lake.databases:
            alias = self.namer.own(file, file.stem, ["main", "memory", "system"])
            statement = f"attach {literal(root / file)} as {alias} (type duckdb, read_only)"
            with self._noting(str(file)):
                attach(self.connection, statement, root / file, 0)
                self.add_tables(alias, (f"attach {literal(shown / file)} as {alias}",))
        for dataset, files in lake.datasets.items():
            with self._noting(dataset.pattern):
                headers = self._headers(dataset, shown)
                parts = by_file_name(dataset, files)
                has_only_grown = set().union(*headers) in headers
                if has_only_grown or len(parts) > len(headers):
                    parts = [dataset]
                for part in parts:
                    own = headers if part is dataset else self._headers(part, shown)
                    self._add(_files(part, shown, is_even=len(own) == 1))

    def _headers(self, dataset: Dataset, shown: PurePosixPath) -> list[set[str]]:
        """Each different set of columns among its files."""
        with _explained():
            query = anchored(self.connection, render("init/headers", files=dataset.glob(shown)))
            return [set(names) for (names,) in self.connection.execute(query).fetchall()]

    def _add(self, relation: Relation) -> None:
        with self._noting(relation.label):
            self.relations.append(self._described(relation))

    @contextlib.contextmanager
    def _noting(self, label: str) -> Iterator[None]:
        try:
            yield
        except AbstatsError as error:
            self.unreadable[label] = str(error)

    def _described(self, relation: Relation) -> Relation:
        with _explained():
            return described(self.connection, self.namer, relation, f"from {self._scan(relation)}")

    def _scan(self, relation: Relation) -> str:
        with _explained():
            return f"({anchored(self.connection, relation.query)})"

    def _size(self, relation: Relation) -> int:
        with _explained():
            query = f"select count(*) from {self._scan(relation)}"
            return self.connection.execute(query).fetchall()[0][0]

    def _table(self, relation: Relation) -> tables.Table:
        any_column = next(iter(relation.columns))
        keys = {"sql": relation.query, "unit": any_column, "time": relation.time}
        place, valid = relation.label, TableKeys.model_validate(keys)
        return tables.open_table(self.connection, place, valid, Path(), Calendar(), ())


def _files(dataset: Dataset, shown: PurePosixPath, is_even: bool) -> Relation:
    scan = f"read_parquet({literal(dataset.glob(shown))}, union_by_name = true)"
    # `file` would refuse a column that only the newer files have.
    origin = {"file": str(shown / dataset.pattern)} if is_even else {"sql": f"from {scan}"}
    *folders, name = dataset.path
    return Relation(name, "/".join(folders), "/".join(dataset.path), origin, scan)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except QUERY_ERRORS as error:
        raise AbstatsError(cause(error)) from None


@contextlib.contextmanager
def open_catalog(place: Path, folder: Path) -> Iterator[Catalog]:
    """Of a DuckDB file or a folder. `folder` is the config's, which relative paths start from."""
    if not place.exists():
        raise AbstatsError(f"There is nothing at {place}. Name a DuckDB file or a folder.")
    if place.is_file() and place.suffix.lower() in _ONE_TABLE:
        raise AbstatsError(
            f"{place} is not a DuckDB file. For one table, use abstats analyze. For several Parquet"
            " files, name their folder."
        )
    with (
        connect(None if place.is_dir() else place) as connection,
        relative_to(connection, folder if folder.is_dir() else Path.cwd()),
    ):
        catalog = Catalog(connection)
        if place.is_dir():
            catalog.add_folder(place, as_written(place, folder))
        else:
            catalog.add_tables()
        yield catalog


def as_written(place: Path, folder: Path) -> PurePosixPath:
    """A path, as a config in `folder` has it."""
    near = place.is_relative_to(folder)
    return PurePosixPath((place.relative_to(folder) if near else place).as_posix())
