"""Finding the tables that say who saw which variant, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abstats.errors import AbstatsError, suggest
from abstats.tools.init import columns, names
from abstats.tools.init.tables import Table, Tables
from abstats.warehouse.catalog import Profile
from abstats.warehouse.entrants import Arm, Logged, list_arms
from abstats.warehouse.relations import Relation

_SMALL = 1 / 20  # of the largest table's rows: no name makes up for having fewer
# GA4's TOOL-EXPERIMENT-VARIANT.
_GA4_BOTH = "exp_variant_string"
_NAMES = [*names.ID, "name"]


@dataclass(frozen=True, eq=False)
class Exposures:
    parent: Relation  # the table or the log that holds them
    table: Table
    logged: Logged
    arms: list[Arm]
    is_daily: bool
    is_plain: bool  # its columns or values are an experiment's, whatever its own name

    @property
    def label(self) -> str:
        return self.table.relation.label

    @property
    def experiments(self) -> set[str]:
        return {arm.experiment for arm in self.arms}

    @property
    def other_columns(self) -> list[Profile]:
        used = {self.logged.experiment, self.logged.variant, self.table.relation.time_column}
        about = [*names.EXPERIMENT, *names.SURE_VARIANT]
        found = self.table.profiles.values()
        return [c for c in found if c.name not in used and not names.has(c.name, about)]


def find_exposures(tables: Tables, wanted: Sequence[str]) -> list[Exposures]:
    """The best table, and any others that hold the same event or quite other experiments."""
    found: list[Exposures] = []
    for relation in _named(tables, wanted) if wanted else tables.relations:
        with tables.trying(relation):
            found += _candidates(tables, relation, bool(wanted))
    if not found:
        raise AbstatsError(_none_found(tables, wanted))
    most = max(each.table.rows for each in list(filter(_naming, found)) or found)
    found.sort(
        key=lambda each: (
            not _naming(each),
            not each.is_plain,
            names.layer(each.label) == 3,
            each.table.rows < _SMALL * most,
            -_naming(each),
            names.layer(each.label),
            -each.table.rows,
        )
    )
    chosen = [found[0]]
    for each in found[1:]:
        rival = next((other for other in chosen if other.experiments & each.experiments), None)
        is_sibling = any(each.parent in tables.siblings(other.parent) for other in chosen)
        if any(each.parent is other.parent for other in chosen) and (rival or not _naming(each)):
            continue
        if wanted or is_sibling or (_naming(each) and not rival and names.layer(each.label) < 3):
            chosen.append(each)
        elif rival and names.subject(each.parent.name) == names.subject(rival.parent.name):
            tables.skipped[each.parent.label] = f"seems to repeat {rival.label}"
        elif _naming(each):
            tables.skipped[each.parent.label] = "also looks like exposures"
    return chosen


def _naming(exposures: Exposures) -> int:
    """How much the table's name says so.

    Orders may only carry their buyer's variant, and trial_started may have a cohort.
    """
    name = exposures.table.relation.name
    about = exposures.is_plain and names.has(name, names.EXPOSURE)
    return about + (about and names.has(name, [*names.SURE_EXPOSURE, *names.SEEN]))


def _named(tables: Tables, wanted: Sequence[str]) -> Iterator[Relation]:
    """A name with no schema stands for the tables of that name in every schema."""
    everything = tables.catalog.relations
    for name in wanted:
        found = [r for r in everything if r.label.casefold() == name.casefold()]
        found = found or [r for r in everything if r.name.casefold() == name.casefold()]
        if not found:
            hint = tables.skipped.get(name) or suggest(name, [r.label for r in everything])
            raise AbstatsError(f"--exposures: cannot read a table {name!r}. {hint}")
        best = min(names.layer(relation.label) for relation in found)
        yield from (relation for relation in found if names.layer(relation.label) == best)


def _candidates(tables: Tables, relation: Relation, is_wanted: bool) -> list[Exposures]:
    def read(parts: Sequence[Relation]) -> list[Exposures]:
        having = filter(_variant_columns, map(_with_ga4_columns, parts))
        return list(filter(None, (_exposures(tables, relation, p, is_wanted) for p in having)))

    if not (_variant_columns(relation) or (relation.bags and columns.person_ids(relation))):
        return []
    events = [event.relation for event in tables.events(relation).values()]
    if not tables.is_log(relation):
        return read([tables.whole(relation)])
    # Failing an event of their own, variants may be on every row, or on each page view.
    own = read([event for event in events if names.has(event.name, names.EXPOSURE)])
    carriers = [e for e in events if e.derived != relation.derived and not names.buying(e.name)]
    return own or read([relation]) or read([e for e in carriers if _has_experiment(e)][:1])


def _variant_columns(relation: Relation) -> list[str]:
    found = [name for name in relation.columns if names.has(name, names.VARIANT)]
    return [name for name in found if _may_be(relation, name, names.SURE_VARIANT)]


def _may_be(relation: Relation, name: str, sure: Sequence[str]) -> bool:
    """A tracker's own columns have versions, groups and campaigns of many kinds."""
    if names.has(name, sure):
        return True
    if name in relation.derived:
        return names.only(name, [*names.VARIANT, *names.EXPERIMENT, *names.EXPOSURE, *_NAMES])
    return not names.has(name, names.PLUMBING)


def _has_experiment(relation: Relation) -> bool:
    return any(names.has(name, names.SURE_EXPERIMENT) for name in relation.derived)


def _with_ga4_columns(relation: Relation) -> Relation:
    if (both := relation.derived.get(_GA4_BOTH)) is None:
        return relation
    return relation.with_columns(
        {
            "experiment": f"regexp_extract({both}, '(.*)-', 1)",
            "variant": f"split_part({both}, '-', -1)",
        }
    )


def _exposures(tables: Tables, parent: Relation, part: Relation, sure: bool) -> Exposures | None:
    table = tables.open(part)
    relation, people = table.relation, columns.person_ids(part)
    labels = [c for c in table.profiles.values() if c.distinct and not c.dated]
    labels = [c for c in labels if c.name not in (*people, relation.time_column)]
    # An app may send only the ids of variants whose names the site sends too.
    shared = set.intersection(*(set(each.columns) for each in tables.siblings(parent)))
    variants = [c for c in labels if c.name in _variant_columns(part)]
    variant = _best(variants, names.VARIANT, shared)
    if relation.time is None or variant is None:
        return None
    labels = [c for c in labels if not names.has(c.name, names.VARIANT) and c.kind != "boolean"]
    labels = [c for c in labels if _may_be(part, c.name, names.SURE_EXPERIMENT)]
    experiment = _best(labels, names.EXPERIMENT, shared)
    named = experiment.name if experiment else None
    # A shop's orders have a product variant too, so the column's name alone is not enough.
    is_named = names.has(part.name, names.EXPOSURE)
    is_plain = (
        (is_named and names.has(variant.name, names.SURE_VARIANT))
        or (named is not None and names.has(named, names.SURE_EXPERIMENT))
        or any(names.has(value, names.SURE_CONTROL) for value in variant.values)
        or {"a", "b"} <= {value.lower() for value in variant.values}
    )
    others = [n for n in columns.other_ids(part, people) if n not in part.derived or not people]
    ids = columns.by_type([*people[:3], *others[:2]])
    if not ids or not (is_named or is_plain or sure):
        return None
    logged = Logged(relation, named, variant.name, ids)
    arms = list_arms(tables.catalog, logged)
    if len(arms) == len({arm.experiment for arm in arms}):
        if not (sure or (is_named and is_plain)):
            return None
        raise AbstatsError("no experiment in it has two variants")
    return Exposures(parent, table, logged, arms, tables.catalog.table(relation).daily, is_plain)


def _best(labels: list[Profile], meanings: list[str], shared: set[str]) -> Profile | None:
    """The column that is named most like this, and rather a name than a number."""
    found = [column for column in labels if names.has(column.name, meanings)]
    fullest = max((column.filled for column in found), default=0)
    return min(
        found,
        key=lambda column: (
            not names.only(column.name, [*meanings, *names.EXPOSURE, *_NAMES]),
            names.rank(column.name, meanings),
            column.name not in shared,
            column.filled < 0.99 * fullest,
            not columns.is_label(column),
            names.has(column.name, names.ID),
        ),
        default=None,
    )


def _require_columns(table: Table) -> None:
    relation = table.relation
    if not table.rows:
        raise AbstatsError("has no rows")
    if not _variant_columns(relation):
        raise AbstatsError("has no column that is named like a variant")
    if relation.time is None:
        raise AbstatsError("has no column of timestamps, dates, ISO text or Unix times")
    if not (columns.person_ids(relation) or columns.other_ids(relation, ())):
        raise AbstatsError("has no column that is named like an id")


def _none_found(tables: Tables, wanted: Sequence[str]) -> str:
    seen = [relation.label for relation in tables.relations]
    if not (seen or tables.skipped):
        return (
            "Found no tables, and no Parquet files. For CSV and other files, write the config"
            " yourself, with a `file` for each table."
        )
    needs = "with an id, a variant and a time on each row"
    if wanted:
        message = (
            f"--exposures: {' and '.join(wanted)} has no columns that look like exposures, {needs}."
        )
    else:
        found = ", ".join(seen[:15]) or "none that can be read"
        message = f"No table looks like exposures, {needs}. Found: {found}"
        message += ", ..." if len(seen) > 15 else "."
    likely = [r for r in tables.relations if names.has(r.name, names.EXPOSURE)]
    for relation in _named(tables, wanted) if wanted else likely:
        with tables.trying(relation):
            _require_columns(tables.open(tables.whole(relation)))
    return (
        message
        + "".join(f"\n{name}: {fault}" for name, fault in tables.skipped.items())
        + "\nIf there is one, name it with --exposures, or make a view of it with the columns"
        " experiment, user_id, variant and exposed_at. For a table with no times, use abstats"
        " analyze."
    )
