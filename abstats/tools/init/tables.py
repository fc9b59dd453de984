"""Looking into each table once, for all the parts that it might play."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from abstats.errors import AbstatsError
from abstats.tools.init import columns, names
from abstats.warehouse.catalog import Catalog, Event, Profile
from abstats.warehouse.relations import Relation

_EVENT_WORDS = [*names.EVENT, "name", "type", "kind"]


@dataclass(frozen=True, eq=False)
class Table:
    relation: Relation  # with its time, if it has one
    profiles: dict[str, Profile]
    rows: int


class Tables:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.skipped = dict(catalog.unreadable)  # why each is not used, by its label
        self.open, self.events = cache(self._open), cache(self._events)
        # Segment's loader for BigQuery adds a view of each table's last weeks.
        tracked = {f"{r.label}_view" for r in catalog.relations if is_tracked(r)}
        kept = (relation for relation in catalog.relations if relation.label not in tracked)
        self.relations = sorted(kept, key=lambda relation: names.layer(relation.label))

    @contextlib.contextmanager
    def trying(self, relation: Relation) -> Iterator[None]:
        """An AbstatsError inside is the reason why the relation is not used."""
        try:
            yield
        except AbstatsError as error:
            self.skipped.setdefault(relation.label, str(error))

    def siblings(self, relation: Relation) -> list[Relation]:
        """Segment keeps one event in a table for each source, such as the site and the app."""
        if not is_tracked(relation):
            return [relation]
        level = names.layer(relation.label)
        alike = (r for r in self.relations if r.name == relation.name and is_tracked(r))
        return [r for r in alike if names.layer(r.label) == level] or [relation]

    def together(self, relations: Sequence[Relation]) -> Relation:
        return (
            self.catalog.combine(dict.fromkeys(relations, "*")) if relations[1:] else relations[0]
        )

    def _open(self, relation: Relation) -> Table:
        plain = [name for name in relation.columns if name not in relation.derived]
        times = [name for name in plain if names.has(name, names.TIME)]
        profiles = self.catalog.profile(relation, columns.person_ids(relation)[:2] + times[:2])
        by_name = {column.name: column for column in profiles}
        return Table(columns.timed(relation, profiles), by_name, self.catalog.size(relation))

    def _events(self, relation: Relation) -> dict[str, Event]:
        """If it is a log of several, those. Else it is itself the one, with its parameters."""
        column = event_column(relation)
        found = self.catalog.events(relation, column) if column else {}
        if len(found) > 1:
            return found
        return self.catalog.events(relation, None) if relation.bags else {}

    def is_log(self, relation: Relation) -> bool:
        return len(self.events(relation)) > 1

    def whole(self, relation: Relation) -> Relation:
        """With its parameters as columns, unless each event has its own."""
        events = list(self.events(relation).values())
        return events[0].relation if len(events) == 1 else relation


def event_column(relation: Relation) -> str | None:
    found = [
        name
        for name, kind in relation.columns.items()
        if kind in ("varchar", "enum") and name not in relation.derived
        if names.has(name, names.EVENT) and names.only(name, _EVENT_WORDS)
    ]
    return min(found, key=lambda name: not names.has(name, ["name"]), default=None)


def is_tracked(relation: Relation) -> bool:
    """Whether it has the columns that Segment, and the trackers that copy it, give every call."""
    if relation.name.lower() == "users":
        return relation.has("id", "received_at")
    is_server = relation.has("user_id", "received_at")
    return relation.has("timestamp") and (relation.has("anonymous_id") or is_server)


def lists_units(relation: Relation, kinds: Iterable[str]) -> bool:
    """Whether it is named like a list of people, or of units of these other types."""
    about = [*names.PEOPLE, *kinds]
    subject = names.subject(relation.name)
    return names.only(subject, [*about, *names.LISTS]) and names.has(subject, [*about, "profile"])
