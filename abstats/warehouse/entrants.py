"""The units in exposure tables that have no config yet, and what other tables say of them."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import polars as pl

from abstats.config.calendar import DAY, Calendar, to_date, to_day
from abstats.errors import AbstatsError
from abstats.warehouse.catalog import Catalog
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, render
from abstats.warehouse.relations import Relation

_MOST_ARMS = 50_000


class Logged(NamedTuple):
    """A table of exposures. With no column for the experiment, it holds one of its own name."""

    relation: Relation
    experiment: str | None
    variant: str
    units: Mapping[str, str]  # each id column, by the name of its type


class Arm(NamedTuple):
    experiment: str
    variant: str
    last: date


class IdUse(NamedTuple):
    rows: int  # of an experiment's, those with an id of this type
    units: int
    mixed: int  # the units that saw several variants


class Activity(NamedTuple):
    rows: int  # of the ids that have one after an exposure
    first: date
    last: date


def list_arms(catalog: Catalog, logged: Logged) -> list[Arm]:
    table = catalog.table(logged.relation)
    rows = catalog.rows("init/arms", logged=logged, table=table, stop=_stop(), limit=_MOST_ARMS + 1)
    if len(rows) > _MOST_ARMS:
        raise AbstatsError(f"it has over {_MOST_ARMS:,} pairs of experiment and variant")
    return [Arm(name, variant, to_date(last // DAY)) for name, variant, last in rows]


class Entrants:
    """The exposures are read once, into a row for each experiment and id."""

    def __init__(self, catalog: Catalog, tables: Sequence[Logged], ignored: Sequence[Arm]) -> None:
        self._catalog = catalog
        types = list(dict.fromkeys(kind for logged in tables for kind in logged.units))
        pairs = [(logged, catalog.table(logged.relation)) for logged in tables]
        catalog.rows("init/units", tables=pairs, types=types, ignored=ignored, stop=_stop())
        self.uses: dict[str, dict[str, IdUse]] = {}  # by experiment and id type
        for name, kind, *counts in catalog.rows("init/id_types"):
            self.uses.setdefault(name, {})[types[kind]] = IdUse(*counts)
        self._types = types

    def keep(self, unit_types: Mapping[str, str]) -> None:
        """Keep one type of id for each experiment."""
        kept = {name: self._types.index(kind) for name, kind in unit_types.items()}
        self._catalog.rows("init/keep", kept=kept)

    def entries(self, step: int) -> pl.DataFrame:
        """Rows of experiment, variant, time (in steps since 1970) and units."""
        return self._frame("init/entries", step=step)

    def link(self, relation: Relation, units: Mapping[str, str]) -> None:
        """Take these two id columns, by type, as the links."""
        own = {self._types.index(kind): name for kind, name in units.items() if kind in self._types}
        table = self._catalog.table(relation)
        self._catalog.rows("init/links", table=table, own=own, columns=list(units.values()))

    def activity(
        self, relation: Relation, column: str, unit_type: str, linked: bool, before: bool = False
    ) -> dict[str, Activity]:
        """By experiment on this type of id, if its units have rows after entry, or `before` it.

        In a table with no time, any row will do. If `linked`, the column has the other type.
        """
        table, kind = self._catalog.table(relation), self._types.index(unit_type)
        values = {"column": column, "kind": kind, "linked": linked, "before": before}
        rows = self._catalog.rows("init/activity", table=table, stop=_stop(), **values)
        return {
            name: Activity(count, to_date(first // DAY), to_date(last // DAY))
            for name, count, first, last in rows
        }

    def groups(
        self, relations: Mapping[Relation, str], unit_type: str, columns: Sequence[str]
    ) -> pl.DataFrame:
        """Rows of experiment, column (its place), value, variant and units.

        The relations come with their id columns, and all have these other columns.
        """
        tables = [(self._catalog.table(relation), unit) for relation, unit in relations.items()]
        kind = self._types.index(unit_type)
        return self._frame("init/groups", tables=tables, kind=kind, columns=columns)

    def _frame(self, query: str, **values: object) -> pl.DataFrame:
        try:
            return fetch(self._catalog.connection, render(query, **values))
        except QUERY_ERRORS as error:
            raise AbstatsError(cause(error)) from None


def _stop() -> int:
    """Later times are not believed."""
    return (to_day(Calendar().yesterday()) + 2) * DAY
