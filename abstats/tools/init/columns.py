"""Which of a table's columns hold ids, and which its time."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from abstats.tools.init import names
from abstats.warehouse.catalog import Profile
from abstats.warehouse.relations import Relation
from abstats.warehouse.times import EPOCHS, per_second

_NEVER_IDS = ("date", "time", "boolean", "list", "struct", "map", "array", "interval")
_MOST_SEGMENTS = 50


def is_number(column: Profile) -> bool:
    kind = column.kind
    return kind in ("float", "double", "decimal") or kind.endswith(("int", "integer"))


def is_flag(column: Profile) -> bool:
    return column.kind == "boolean" or (is_number(column) and set(column.values) == {"0", "1"})


def is_label(column: Profile) -> bool:
    return column.kind in ("varchar", "enum") and not column.dated


def is_segment(column: Profile) -> bool:
    few = 2 <= column.distinct <= _MOST_SEGMENTS
    return few and (is_label(column) or column.kind == "boolean") and column.name != "all"


def is_group(column: Profile) -> bool:
    """Whether it is named like a city or a company, and not like something of theirs."""
    words = names.words(column.name)
    own = [word for word in words if word not in (*names.ID, "name", "code")][-1:]
    return any(word in names.CLUSTERS for word in own) and not column.dated


def id_type(column: str) -> str:
    if names.has(column, names.DEVICES):
        return "device"
    return "_".join(word for word in names.words(column) if word not in names.ID) or "unit"


def by_type(ids: Sequence[str]) -> dict[str, str]:
    """The first of the columns for each type of id."""
    found: dict[str, str] = {}
    for name in ids:
        found.setdefault(id_type(name), name)
    return found


def person_ids(relation: Relation) -> list[str]:
    """The columns that are named like a person's or a device's id, the likeliest first."""
    found = [
        name
        for name in _plain_columns(relation)
        if names.has(name, names.PEOPLE)
        if names.has(name, names.ID) or names.only(name, names.PEOPLE)
    ]
    own = [name for name in found if name not in relation.derived] or found
    return sorted(
        own,
        key=lambda name: (
            names.rank(name, names.DEVICES) if id_type(name) == "device" else -1,
            not names.only(name, [*names.PEOPLE, *names.ID]),
            names.rank(name, names.PEOPLE),
        ),
    )


def other_ids(relation: Relation, taken: Collection[str | None]) -> list[str]:
    """Any other id, with those of groups next to last and those that only number the rows last."""
    found = [n for n in _plain_columns(relation) if names.has(n, names.ID) and n not in taken]
    found = [name for name in found if not names.has(name, [*names.VARIANT, *names.EXPERIMENT])]

    def numbers_rows(name: str) -> bool:
        return len(names.words(name)) == 1 or names.has(name, [*names.HAPPENED, "message"])

    return sorted(found, key=lambda name: (numbers_rows(name), names.has(name, names.CLUSTERS)))


def _plain_columns(relation: Relation) -> list[str]:
    found = (name for name, kind in relation.columns.items() if not kind.startswith(_NEVER_IDS))
    return [name for name in found if not names.has(name, names.PLUMBING)]


def id_columns(relation: Relation, like: str, apart: Collection[str]) -> list[str]:
    """The column of the same name as `like`, or else those of people, but for the types `apart`.

    Values alone cannot tell: order numbers overlap with user numbers.
    """

    def letters(name: str) -> str:
        return "".join(names.words(name))

    same = [name for name in relation.columns if letters(name) == letters(like)]
    if same or not names.has(like, names.PEOPLE):
        return same
    found = {name: id_type(name) for name in person_ids(relation)}
    is_device = id_type(like) == "device"
    return [n for n, kind in found.items() if (kind == "device") == is_device and kind not in apart]


def timed(relation: Relation, columns: Sequence[Profile]) -> Relation:
    """With the `time` of the column that says when a row happened, if one does."""
    times = [c for c in columns if c.distinct and (is_time(c) or _epoch(c))]
    best = min(
        times,
        key=lambda c: (
            names.has(c.name, names.BOOKKEEPING),
            c.kind == "date",
            c.name in relation.derived,
            not names.has(c.name, names.HAPPENED) and names.words(c.name)[:1] == ["first"],
            names.rank(c.name, names.HAPPENED),
            len(names.words(c.name)),
        ),
        default=None,
    )
    if best and (epoch := _epoch(best)):
        return replace(relation, time={"column": best.name, "epoch": epoch})
    return replace(relation, time=best.name if best else None)


def is_time(column: Profile) -> bool:
    kind = column.kind
    return kind == "date" or kind.startswith("timestamp") or (kind == "varchar" and column.dated)


def _epoch(column: Profile) -> str | None:
    """For a column of Unix times, their unit."""
    if not (is_number(column) and names.has(column.name, [*names.TIME, "created"])):
        return None
    scale = per_second(column.high or 0)
    return next((unit for unit, units in EPOCHS.items() if units == scale), None)
