"""Finding the table that links a device to a user, and the ids by which tables reach units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from abstats.tools.init import columns, names
from abstats.tools.init.tables import Table, Tables
from abstats.warehouse.entrants import Activity, Entrants
from abstats.warehouse.relations import Relation

_FAR_MORE = 1.25
_NEARLY_ALL = 0.99
_SIGNED_OUT = ("device", "visitor", "client")  # types of id


class Links(NamedTuple):
    relation: Relation
    units: dict[str, str]  # its two id columns, by type


@dataclass
class Reach:
    units: dict[str, str] = field(default_factory=dict)  # the id columns to use, by type
    met: dict[str, Activity] = field(default_factory=dict)  # by experiment
    is_linked: bool = False
    remark: str = ""


class Ids:
    """The types of id that experiments were randomised on, and that which links lead to."""

    def __init__(self, tables: Tables, entrants: Entrants, randomised: Mapping[str, str]) -> None:
        self.entrants, self.randomised = entrants, dict(randomised)
        self.links = _find_links(tables, entrants, randomised)
        self.types = self.randomised | (self.links.units if self.links else {}) | self.randomised
        self._together = [set(_people(relation)) for relation in tables.relations]

    def reach(self, table: Table, before: bool = False, key: str | None = None) -> Reach:
        """`key` is the column to try in a table that has none named like an id."""
        found = Reach()
        for kind in self.randomised:
            own, direct = self._meet(table, kind, kind, before, key)
            pair = self.links.units if self.links else {}
            other = next((name for name in pair if name != kind and kind in pair), None)
            column, linked = self._meet(table, kind, other, before, key) if other else (None, {})
            if other and column:
                if (
                    own
                    and table.profiles[column].filled >= _NEARLY_ALL
                    and (_rows(linked) > _FAR_MORE * _rows(direct))
                ):
                    own, found.remark = None, f"many rows are on another {kind} of the same {other}"
                if own is None or table.profiles[own].filled < 1:
                    found.units[other], found.is_linked = column, True
                    found.met |= linked
            if own:
                found.units[kind] = own
                found.met |= {n: max(met, found.met.get(n, met)) for n, met in direct.items()}
        found.units = {kind: found.units[kind] for kind in self.types if kind in found.units}
        return found

    def candidates(self, relation: Relation) -> list[str]:
        return [name for kind in self.types for name in self._columns(relation, kind)]

    def _columns(self, relation: Relation, kind: str) -> list[str]:
        """A customer may be a user by another name, unless some table has both."""
        apart = set().union(*(kinds for kinds in self._together if kind in kinds)) - {kind}
        return columns.id_columns(relation, self.types[kind], apart)

    def _meet(
        self, table: Table, unit_type: str, kind: str, before: bool, key: str | None
    ) -> tuple[str | None, dict[str, Activity]]:
        """The table's first column of one type whose ids meet the units of another, or the same."""
        found = self._columns(table.relation, kind)
        if key and not found and names.has(table.relation.name, [*names.words(kind), "profile"]):
            found = [key]
        for column in found:
            linked = kind != unit_type
            if met := self.entrants.activity(table.relation, column, unit_type, linked, before):
                return column, met
        return None, {}


def _rows(met: Mapping[str, Activity]) -> int:
    return sum(activity.rows for activity in met.values())


def is_links(relation: Relation) -> bool:
    return names.is_linking(relation.name) and len(_people(relation)) > 1


def _people(relation: Relation) -> dict[str, str]:
    return columns.by_type(columns.person_ids(relation))


def _find_links(tables: Tables, entrants: Entrants, randomised: Mapping[str, str]) -> Links | None:
    """A table that is named for links, or else the largest in which devices sign in."""
    found = [r for r in tables.relations if is_links(r)]
    found.sort(key=lambda r: (names.layer(r.label), names.rank(r.name, names.LINKS)))
    others = [r for r in tables.relations if set(_people(r)) & set(_SIGNED_OUT) and r not in found]
    sizes = {}
    for relation in others:
        with tables.trying(relation):
            sizes[relation] = tables.catalog.size(relation)
    for relation in found + sorted(sizes, key=lambda relation: -sizes[relation]):
        people = _people(relation)
        kinds = sorted(people, key=lambda kind: kind not in _SIGNED_OUT)
        own = next((kind for kind in kinds if kind in randomised), None)
        other = next((kind for kind in kinds if kind != own), None)
        if own is None or other is None:
            continue
        with tables.trying(relation):
            pair = {kind: people[kind] for kind in (own, other)}
            if links := _links(tables, relation, pair):
                entrants.link(*links)
                return links
    return None


def _links(tables: Tables, relation: Relation, pair: dict[str, str]) -> Links | None:
    # A server's calls have no device, and then its table has no such column.
    members = [r for r in tables.siblings(relation) if r.has(*pair.values())]
    relation = tables.together(members or [relation])
    table = tables.open(relation)
    if table.relation.time is None or not all(table.profiles[c].filled for c in pair.values()):
        return None
    if relation.derived and not is_links(relation):  # a log, of which few rows are signed in
        rarer = min((table.profiles[name] for name in pair.values()), key=lambda c: c.filled)
        return Links(replace(table.relation, where=f"{rarer.sql} is not null"), pair)
    return Links(table.relation, pair)
