"""Finding the tables that record what exposed units did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from abstats.errors import AbstatsError
from abstats.tools.init import columns, names
from abstats.tools.init.exposures import Exposures
from abstats.tools.init.links import Ids, Reach, is_links
from abstats.tools.init.tables import Table, Tables, is_tracked, lists_units
from abstats.warehouse.catalog import Profile
from abstats.warehouse.relations import Relation

_MOST_SOURCES = 8
_TRACKER_LISTS = ("identifies", "aliases", "groups")


@dataclass(frozen=True)
class Source:
    name: str
    table: Table
    reach: Reach
    values: list[Profile]  # its other columns
    events: list[str] = field(default_factory=list)  # if it is a log of several
    is_exposures: bool = False


def find_sources(tables: Tables, ids: Ids, exposures: Sequence[Exposures]) -> list[Source]:
    """Those like purchases come first. `tables.skipped` gets the reason for each other."""
    found: dict[str, Source] = {}
    subjects: dict[str, str] = {}
    taken = {each.parent for each in exposures if not each.table.relation.where}
    ranked = sorted(
        tables.relations,
        key=lambda r: (
            names.layer(r.label) == 3,
            -names.buying(r.name),
            not names.has(r.name, names.HARM),
        ),
    )
    for relation in ranked:
        if (
            relation in taken
            or relation.label in tables.skipped
            or lists_units(relation, ids.types)
        ):
            continue
        with tables.trying(relation):
            _refuse_by_name(tables, ids, relation)
            if (subject := names.subject(relation.name)) in subjects:
                raise AbstatsError(f"seems to repeat {subjects[subject]}")
            if len(found) >= _MOST_SOURCES:
                raise AbstatsError(f"only the first {_MOST_SOURCES} sources are written")
            members = tables.siblings(relation)
            taken.update(members)
            used = [each.table.relation.name for each in exposures if each.parent is relation]
            for table, reach, events in _read(tables, ids, _merged(tables, ids, members), used):
                name = names.fresh(names.bare(table.relation.name), found)
                found[name] = Source(name, table, reach, _values(table, reach), events)
                subjects[subject] = relation.label
    if found:
        return list(found.values())
    own = exposures[0]  # outcomes may be on the exposure rows themselves
    reach, name = ids.reach(own.table), names.fresh(own.parent.name, ())
    values = [column for column in _values(own.table, reach) if column in own.other_columns]
    return [Source(name, own.table, reach, values, is_exposures=True)]


def _refuse_by_name(tables: Tables, ids: Ids, relation: Relation) -> None:
    if is_links(relation) or (is_tracked(relation) and relation.name.lower() in _TRACKER_LISTS):
        raise AbstatsError("says who units are, not what they did")
    if any(names.words(name)[-2:] == ["valid", "from"] for name in relation.columns):
        raise AbstatsError("is a snapshot, with a row for each version")
    if not ids.candidates(relation):
        raise AbstatsError(f"has no column like {' or '.join(ids.types.values())}")
    if is_tracked(relation) and relation.name.lower() == "tracks":
        beside = {r.name.lower() for r in tables.relations if r.schema == relation.schema}
        if any(
            event in beside and not names.has(event, names.EXPOSURE)
            for event in tables.events(relation)
        ):
            raise AbstatsError("repeats the tables of single events")


def _merged(tables: Tables, ids: Ids, members: Sequence[Relation]) -> Relation:
    """A tracker's tables of one event as one, with no call or order in it twice."""
    if not is_tracked(members[0]):
        return members[0]
    catalog, selects = tables.catalog, dict[Relation, str]()
    for member in sorted(members, key=lambda member: -catalog.size(member)):
        if twin := next((other for other in selects if _same_orders(tables, member, other)), None):
            tables.skipped[member.label] = f"has some of the same orders as {twin.label}"
            continue
        select = "*"
        if (
            len(members) > 1
            and member.has("anonymous_id", "user_id")
            and "device" in ids.randomised
        ):
            # A server may make up a device for each call, which would outrank the user.
            table = tables.open(member)
            if table.relation.time and list(ids.reach(table).units) == ["user"]:
                select += " exclude (anonymous_id)"
        is_repeated = member.has("id") and catalog.repeats(member, "id")
        selects[member] = "distinct on (id) " * is_repeated + select
    return next(iter(selects)) if list(selects.values()) == ["*"] else catalog.combine(selects)


def _same_orders(tables: Tables, *pair: Relation) -> bool:
    shared = [name for name in ("order_id", "user_id") if all(each.has(name) for each in pair)]
    return "order_id" in shared and tables.catalog.share(pair, shared)


def _read(
    tables: Tables, ids: Ids, relation: Relation, exposure_events: Sequence[str]
) -> Iterator[tuple[Table, Reach, list[str]]]:
    """The table. In a log, purchases that have an amount are a source apart."""
    if not tables.is_log(relation):
        yield *_reached(tables.open(tables.whole(relation)), ids), []
        return
    events = {
        name: event
        for name, event in tables.events(relation).items()
        if name not in (*exposure_events, *names.AUTOMATIC) and not names.is_linking(name)
    }
    if events and names.buying(best := max(events, key=names.buying)) > 1:
        table = tables.open(events[best].relation)
        if any(map(is_money, table.profiles.values())):
            with tables.trying(table.relation):
                yield *_reached(table, ids), []
                del events[best]
    if events:
        yield *_reached(tables.open(relation), ids), list(events)


def _reached(table: Table, ids: Ids) -> tuple[Table, Reach]:
    if table.relation.time is None:
        raise AbstatsError("has no rows, or no time column")
    if not (reach := ids.reach(table)).units:
        raise AbstatsError("no exposed id has a row in it after exposure")
    return table, reach


def is_money(column: Profile) -> bool:
    is_amount = column.distinct > 0 and column.numeric and names.has(column.name, names.MONEY)
    return is_amount and not names.has(column.name, [*names.PLUMBING, *names.NOT_ADDITIVE])


def _values(table: Table, reach: Reach) -> list[Profile]:
    relation = table.relation
    used = {relation.time_column, *reach.units.values(), *columns.person_ids(relation)}
    found = (column for column in table.profiles.values() if column.name not in used)
    return [column for column in found if not names.has(column.name, names.PLUMBING)]
