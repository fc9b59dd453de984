"""Several exposure tables as one, with a column for each thing that their keys name."""

from collections.abc import Collection, Sequence

from abstats.config.exposures import ExposureUnion
from abstats.config.id_types import unit_types
from abstats.config.keys import ExposureKeys
from abstats.errors import AbstatsError
from abstats.naming import WHITE_SPACE
from abstats.warehouse.ids import FRACTIONS, INTEGERS, NUMBERS, TEXTS, as_text
from abstats.warehouse.queries import (
    QUERY_ERRORS,
    Connection,
    cause,
    describe,
    identifier,
    literal,
    render,
)
from abstats.warehouse.tables import Table

Found = list[tuple[str, str] | None]  # each table's column and its type, if it has one


def union_of(
    connection: Connection,
    keys: ExposureUnion,
    members: Sequence[Table],
    expressions: Sequence[str],
) -> Table:
    """Of their other columns, it has those that `expressions` may use. NULL fills the gaps."""
    from abstats.files.for_sql import names_in

    _refuse_mixed_clocks(members)
    own = list(zip(members, keys.members.values(), strict=True))
    columns = {
        "_abstats_table": list(map(str, range(len(members)))),
        "_abstats_time": [table.time for table in members],
        "_abstats_variant": [table.text(its.variant) for table, its in own],
        "_abstats_ignored": [_ignored(table, its, keys.ignore_variants) for table, its in own],
    }
    if keys.experiment:
        columns[keys.experiment] = [table.text(str(its.experiment)) for table, its in own]
    aliases = {}
    for at, (unit_type, name) in enumerate(unit_types(keys).items()):
        names = (unit_types(its).get(unit_type) for _, its in own)
        ids = [table.find(n) if n else None for table, n in zip(members, names, strict=True)]
        aliases[name] = f"_abstats_id{at}"
        columns[aliases[name]] = _alike(ids, INTEGERS)
    for at, name in enumerate(keys.dimensions):
        aliases[name] = f"_abstats_dimension{at}"
        columns[aliases[name]] = _alike([table.find(name) for table in members], NUMBERS)
    used = {name.casefold() for name in names_in(expressions)}
    for name in {n.casefold(): n for table in members for n in table.kinds}.values():
        if name.casefold() in used and name.casefold() not in columns:
            columns[name] = _alike([table.find(name) for table in members], NUMBERS)

    relation = render("read/union", members=members, columns=columns)
    try:
        kinds = describe(connection, f"from {relation}")
    except QUERY_ERRORS as error:
        raise AbstatsError(
            f"exposures: the tables' columns do not fit together: {cause(error)} Give each the same"
            " type with derived."
        ) from None
    aliases |= {name: name for name in kinds if name.startswith("_abstats_")}
    return Table(
        place="exposures",
        keys=keys,
        relation=relation,
        kinds={name: kind for name, kind in kinds.items() if not name.startswith("_abstats_")},
        time="_abstats_time",
        grain=min(table.grain for table in members),
        aliases={name: (alias, kinds[alias]) for name, alias in aliases.items()},
        members=tuple(members),
    )


def _refuse_mixed_clocks(members: Sequence[Table]) -> None:
    places = {table.daily: table.place for table in reversed(members)}
    if len(places) > 1:
        raise AbstatsError(
            f"{places[True]}.time: its rows are dated, and those of {places[False]} are timed. Set"
            " daily = true on every table to use dates alone, or daily = false here to take each"
            " date as its midnight."
        )


def _ignored(table: Table, keys: ExposureKeys, by_all: Collection[str]) -> str:
    """The variant's name, if its table ignores it and some other does not."""
    if not (names := [literal(name) for name in keys.ignore_variants if name not in by_all]):
        return "null::varchar"
    name = f"nfc_normalize(trim({table.text(keys.variant)}, {literal(WHITE_SPACE)}))"
    return f"case when {name} in ({', '.join(names)}) then {name} end"


def _alike(columns: Found, numbers: set[str]) -> list[str]:
    """SQL for each, in one type: text, unless all are of one kind, all times or all `numbers`."""
    kinds = {column[1] for column in columns if column} - {"null"}
    are_times = all(kind == "date" or kind.startswith("timestamp") for kind in kinds)
    fit = (len(kinds) == 1 and not kinds & TEXTS) or are_times or kinds <= numbers
    cast = "::double" if len(kinds) > 1 and kinds & FRACTIONS else ""  # FLOAT would round integers
    return [
        "null" if column is None else identifier(column[0]) + cast if fit else as_text(*column)
        for column in columns
    ]
