"""Finding the tables that describe units."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from abstats.errors import AbstatsError
from abstats.tools.init import columns, names
from abstats.tools.init.links import Ids, Reach
from abstats.tools.init.tables import Tables, lists_units
from abstats.warehouse.relations import Relation

_MOST_COLUMNS = 3
# Columns of few values that say nothing of a unit, or that name people.
_USELESS = [*names.PLUMBING, *names.VARIANT, *names.EXPERIMENT, "name", "email", "phone", "address"]


@dataclass(frozen=True)
class Attributes:
    name: str
    relation: Relation  # with a time only if its rows are versions
    reach: Reach
    segments: list[str]
    groups: list[str]  # the columns that may have been randomised


def find_attributes(tables: Tables, ids: Ids, taken: Collection[str]) -> list[Attributes]:
    """No column has the name of one in `taken`, or of one in another table."""
    found: dict[str, Attributes] = {}
    used = {name.casefold() for name in taken}
    lists = [
        r for r in tables.relations if lists_units(r, ids.types) and r.label not in tables.skipped
    ]
    for relation in sorted(lists, key=lambda relation: not _valid_from(relation)):
        if relation is not (members := tables.siblings(relation))[0]:
            continue
        with tables.trying(relation):
            relation = tables.together(members)
            table = tables.open(relation)
            time = _valid_from(relation)  # any other time is of a row that has changed since
            if time and not columns.is_time(table.profiles[time]):
                raise AbstatsError(f"has versions, but {time} is no time")
            table = replace(table, relation=replace(relation, time=time))
            free = [c for c in table.profiles.values() if c.name.casefold() not in used]
            plain = [c for c in free if columns.is_segment(c) and not names.has(c.name, _USELESS)]
            segments = sorted((c.name for c in plain), key=lambda n: names.rank(n, names.TRAITS))
            key = next((name for name in relation.columns if name.lower() == "id"), None)
            reach = ids.reach(table, before=True, key=key)
            own = [*reach.units.values(), *columns.person_ids(relation)[:1]]
            segments = [name for name in segments if name not in own][:_MOST_COLUMNS]
            groups = [c.name for c in free if columns.is_group(c) and c.name not in own]
            if not reach.units:
                raise AbstatsError("no unit has a row in it, or a link to one, by its entry")
            if not segments + groups:
                raise AbstatsError("has no further column of a few values")
            name = names.fresh(names.bare(relation.name), found)
            found[name] = Attributes(name, table.relation, reach, segments, groups)
            used.update(map(str.casefold, segments + groups))
    return list(found.values())


def _valid_from(relation: Relation) -> str | None:
    starts = (["valid", "from"], ["effective", "from"])
    return next((name for name in relation.columns if names.words(name)[-2:] in starts), None)
