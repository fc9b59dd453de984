"""A read-only session on the warehouse, with the config's tables and expressions bound to it."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import duckdb
import polars as pl

from abstats.config.environment import expand_sql
from abstats.config.errors import ConfigError
from abstats.config.experiments import Experiment
from abstats.config.exposures import ExposureUnion
from abstats.config.id_types import IdColumns, id_columns
from abstats.config.keys import TableKeys
from abstats.config.metrics import LINKS, Column
from abstats.config.project import Project
from abstats.errors import AbstatsError
from abstats.warehouse import tables
from abstats.warehouse.connection import connect
from abstats.warehouse.ids import as_key
from abstats.warehouse.memory import lend, limited, with_room
from abstats.warehouse.origins import could_be_sql
from abstats.warehouse.paths import relative_to
from abstats.warehouse.queries import QUERY_ERRORS, Connection, cause, describe, fetch, identifier
from abstats.warehouse.setup import run_setup
from abstats.warehouse.tables import Table
from abstats.warehouse.union import union_of
from abstats.warehouse.user_sql import subquery
from abstats.warehouse.workers import Workers

_JSON_KEYS = {"split", "guardrails", "metrics", "novelty_metrics", "lift_prior", "tags", "outcome"}
_JSON_KEYS |= {"phases", "dimensions", "covariates", "switchback"}


class Warehouse:
    def __init__(
        self, project: Project, connection: Connection, memory: int, workers: Workers | None = None
    ) -> None:
        self.workers = workers or Workers()
        self.project, self.connection, self.memory = project, connection, memory
        self._tables: dict[str, Table | AbstatsError] = {}
        self._kept: dict[str, str] = {}

    @property
    def exposures(self) -> Table:
        return self._once("exposures", self._exposures)

    def kept(self, query: str) -> str:
        """The same rows from a temporary table, for a query on every unit that several use."""
        if query not in self._kept:
            lend(self.connection, self.memory)
            name = f"abstats_kept{len(self._kept)}"
            create = f"create temp table {name} as {query}"
            with_room(self.connection, lambda: self.connection.execute(create))
            self._kept[query] = f"from {name}"
        return self._kept[query]

    def attributes(self, name: str) -> Table:
        return self._table(f"attributes.{name}", self.project.keys.attributes[name], [])

    def source(self, name: str) -> Table:
        columns = {c for m in self.project.metrics.values() for c in m.columns if c.source == name}
        texts = [text for column in columns for text in (column.value, column.where) if text]
        numbers = [column.value for column in columns if column.value and not column.distinct]
        place = "identities" if name == LINKS else f"sources.{name}"
        return self._table(place, self.project.keys.sources[name], texts, numbers)

    def ids(self, table: Table, unit_type: str) -> IdColumns:
        return id_columns(table.keys, unit_type, self.project.keys)

    def has_integer_ids(self, unit_type: str) -> bool:
        return self.exposures.has_integer(str(self.ids(self.exposures, unit_type).own))

    def key(self, table: Table, unit_type: str) -> str:
        """SQL for the table's ids, in the one form in which they are matched. NULL if missing."""
        own, integer = self.ids(table, unit_type).own, self.has_integer_ids(unit_type)
        return table.key(own, integer) if own else f"null::{'bigint' if integer else 'varchar'}"

    def linked_key(self, table: Table, unit_type: str) -> str | None:
        """The same for its ids of the type that is linked to this one, if it has them."""
        if not (linked := self.ids(table, unit_type).linked):
            return None
        links = self.source(LINKS)
        return table.key(linked, links.has_integer(str(self.ids(links, unit_type).linked)))

    def column(self, column: Column) -> str:
        table = self.source(column.source)
        try:
            return tables.column_sql(self.connection, table, column)
        except AbstatsError as error:
            raise AbstatsError(f"metrics.{self.metric_of(column)}.{error}") from None

    def metric_of(self, column: Column) -> str:
        """The metric in whose keys the column is written."""
        metrics = (metric for metric in self.project.metrics.values() if not metric.weights)
        return next(m.name for m in metrics if [column] == [x.column for x in m.measures])

    def eligibility(self, experiment: Experiment) -> str | None:
        if experiment.keys.where is None:
            return None
        try:
            return tables.condition(self.connection, self.exposures, experiment.keys.where)
        except AbstatsError as error:
            message = f"{self.project.section(experiment, 'where')}.{error}"
            for name, keys in self.project.keys.attributes.items():
                for column in (c for c in keys.columns if f'"{c}" not found' in message):
                    message = (
                        f"{message.partition('Binder Error')[0]}{column!r} is in attributes.{name},"
                        " and only the exposures' columns can filter. Use it in dimensions, or"
                        " select its units in exclude_units."
                    )
            raise AbstatsError(message) from None

    def excluded(self, experiment: Experiment) -> str | None:
        """A query for the distinct keys of `exclude_units`, as `_key`."""
        if experiment.keys.exclude_units is None:
            return None
        place = f"{self.project.section(experiment, 'exclude_units')}.exclude_units"
        try:
            query = subquery(self.connection, experiment.keys.exclude_units)
            kinds = describe(self.connection, f"select * from {query}")
        except duckdb.Error as error:
            raise AbstatsError(f"{place}: {cause(error)}") from None
        if len(kinds) != 1:
            raise AbstatsError(f"{place}: returns {len(kinds)} columns. Select the id.")
        key = as_key(*kinds.popitem(), self.has_integer_ids(experiment.unit_type))
        return f"select distinct {key} as _key from {query} where _key is not null"

    def _exposures(self) -> Table:
        keys, experiments = self.project.keys.exposures, self.project.experiments.values()
        traits = dict.fromkeys(t.name for e in experiments for t in e.traits if t.table is None)
        texts = [e.keys.where for e in experiments if e.keys.where]
        texts += [*map(identifier, traits), *filter(could_be_sql, traits)]
        members = [self._open(place, own, texts) for place, own in keys.tables.items()]
        if isinstance(keys, ExposureUnion):
            return union_of(self.connection, keys, members, texts)
        return members[0]

    def _table(
        self, place: str, keys: TableKeys, texts: list[str], numbers: Sequence[str] = ()
    ) -> Table:
        return self._once(place, lambda: self._open(place, keys, texts, numbers))

    def _open(
        self, place: str, keys: TableKeys, texts: list[str], numbers: Sequence[str] = ()
    ) -> Table:
        folder, calendar = self.project.path.parent, self.project.calendar
        return tables.open_table(self.connection, place, keys, folder, calendar, texts, numbers)

    def _once(self, place: str, opened: Callable[[], Table]) -> Table:
        if place not in self._tables:
            try:
                self._tables[place] = opened()
            except AbstatsError as error:
                self._tables[place] = error
        if isinstance(found := self._tables[place], AbstatsError):
            raise found
        return found


def require_warehouse(project: Project) -> None:
    project.require_environment(but="notify")
    if project.warehouse and not project.warehouse.is_file():
        raise ConfigError(f"warehouse: no file at {project.warehouse}.").in_file(project.path)


@contextlib.contextmanager
def open_warehouse(project: Project, workers: Workers | None = None) -> Iterator[Warehouse]:
    require_warehouse(project)
    with (
        connect(project.warehouse, wait=project.keys.lock_wait_seconds) as connection,
        limited(connection, project.keys.memory_limit) as memory,
        relative_to(connection, project.path.parent),
    ):
        run_setup(connection, project)
        yield Warehouse(project, connection, memory, workers)


def with_registry(project: Project) -> Project:
    """The project with the experiments of its `[registry]` query, if it has one."""
    if project.keys.registry is None:
        return project
    with open_warehouse(project) as warehouse:
        try:
            query = subquery(
                warehouse.connection, expand_sql(project.keys.registry.sql, "registry.sql")
            )
            frame = fetch(warehouse.connection, f"select * from {query}")
        except QUERY_ERRORS as error:
            raise ConfigError(f"registry.sql: {cause(error)}").in_file(project.path) from None
    frame = frame.rename(str.lower)
    if "experiment" not in frame.columns or frame["experiment"].has_nulls():
        message = "registry.sql: every row needs a name, in a column called experiment."
        raise ConfigError(message).in_file(project.path)

    # Flag tables mark an open end with 'infinity' or the year 9999.
    moments = pl.selectors.date() | pl.selectors.datetime()
    rows = frame.with_columns(pl.when(moments.dt.year() < 9999).then(moments)).iter_rows(named=True)
    return project.with_registry(
        {key: _decoded(key, value) for key, value in row.items() if value is not None}
        for row in rows
    )


def _decoded(key: str, value: Any) -> Any:
    if key in _JSON_KEYS and isinstance(value, str):
        with contextlib.suppress(json.JSONDecodeError):  # "flat" is text; the rest fail by type
            return json.loads(value)
    if isinstance(value, dict):  # a STRUCT has every row's fields, with NULL in the others'
        fields = {name: _decoded("", item) for name, item in value.items() if item is not None}
        return None if key in ("outcome", "switchback") and not fields else fields
    if isinstance(value, list):
        return [_decoded("", item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value
