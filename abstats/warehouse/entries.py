"""Queries on who was exposed and when, and on the links and attributes that they had."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from abstats.config.calendar import NEVER, SECOND
from abstats.config.experiments import Experiment
from abstats.config.exposures import IGNORED
from abstats.config.metrics import LINKS
from abstats.naming import as_name
from abstats.warehouse.demand import FIRST_LINK_DAY
from abstats.warehouse.queries import render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.traits import TraitColumn, trait_columns


def exposure_query(
    warehouse: Warehouse,
    experiments: Sequence[Experiment],
    day: int,
    traits: Sequence[TraitColumn] = (),
) -> dict[str, Any]:
    """The parameters of exposure_rows.sql."""
    table = warehouse.exposures
    filters: dict[str, list[str]] = {}
    for experiment in experiments:
        if condition := warehouse.eligibility(experiment):
            filters.setdefault(condition, []).append(experiment.name)
    own = {e.name: trait_columns(warehouse, [e]) for e in experiments} if traits else {}
    tables = warehouse.project.keys.exposures.tables.values()
    ignored = sorted({variant for keys in tables for variant in keys.ignore_variants})
    return {
        "table": table,
        "ignored": IGNORED,
        "spared": [
            (e.name, variant)
            for e in experiments
            for variant in filter(replace(e.variants, ignored=ignored).is_arm, ignored)
        ],
        "unit": warehouse.key(table, experiments[0].unit_type),
        "names": [experiment.name for experiment in experiments],
        "logged": {e.name: e.key for e in experiments if e.key != e.name},
        "filters": filters,
        "traits": traits,
        "users": [[name for name in own if trait in own[name]] for trait in traits],
        "stop": table.midnight(day + 1, warehouse.project.calendar),
    }


def bounds(experiment: Experiment, daily: bool, warehouse: Warehouse) -> tuple[int, int]:
    """The experiment's start and stop on the exposure table's clock."""
    if not daily:
        return experiment.start, experiment.stop
    table, calendar = warehouse.exposures, warehouse.project.calendar
    stop = NEVER if experiment.stop == NEVER else table.midnight(experiment.end_day + 1, calendar)
    return table.midnight(experiment.first_day, calendar), stop


def entries_query(
    warehouse: Warehouse, experiments: Sequence[Experiment], variants: Sequence[str], day: int
) -> str:
    """`variants` are as the warehouse spells them."""
    table, calendar = warehouse.exposures, warehouse.project.calendar
    arms = [
        (e.name, variant, *span, *bounds(e, table.daily, warehouse))
        for e in experiments
        for phase, span in zip(e.phases, pairwise(turns(warehouse, e)), strict=True)
        for variant in variants
        if replace(e.variants, split=phase.split).is_arm(as_name(variant))
    ]
    arms += [  # a variant of the first try alone still ends the pre-period
        (e.name, variant, -NEVER, start, start, stop)
        for e in experiments
        if e.name in warehouse.project.earlier_tries
        for start, stop in [bounds(e, table.daily, warehouse)]
        for variant in variants
        if as_name(variant) not in e.variants.ignored
    ]
    no_arm = experiments[0].name, "", 0, 0, 0, 0
    query = exposure_query(warehouse, experiments, day) | {"arms": arms or [no_arm]}
    return warehouse.kept(render("read/entries", calendar=calendar, **query))


def turns(warehouse: Warehouse, experiment: Experiment) -> list[int]:
    """Where each phase begins and the last ends, on the exposure table's clock."""
    table, calendar = warehouse.exposures, warehouse.project.calendar
    later = experiment.phases[1:]
    starts = (table.midnight(p.first_day, calendar) if table.daily else p.start for p in later)
    return [-NEVER, *starts, NEVER]


def links_query(warehouse: Warehouse, unit_type: str, day: int) -> str:
    table, calendar = warehouse.source(LINKS), warehouse.project.calendar
    return render(
        "read/links",
        table=table,
        calendar=calendar,
        unit=warehouse.key(table, unit_type),
        columns=[warehouse.linked_key(table, unit_type)],
        start=table.midnight(FIRST_LINK_DAY, calendar),
        stop=table.midnight(day + 1, calendar),
    )


def attribute_queries(
    warehouse: Warehouse,
    experiments: Sequence[Experiment],
    variants: Sequence[str],
    day: int,
    traits: Sequence[TraitColumn],
) -> dict[str, str]:
    """attributes.sql, for each table that the traits come from."""
    queries, unit_type = {}, experiments[0].unit_type
    for name in sorted({trait.table for trait in traits if trait.table}):
        table = warehouse.attributes(name)
        users = [e for e in experiments if any(trait.table == name for trait in e.traits)]
        is_linked = not warehouse.ids(table, unit_type).own
        # A version that is dated, or timed to the hour, may be from after an entry in that step.
        lag = table.grain.step if table.grain.step > SECOND else 0
        queries[name] = render(
            "read/attributes",
            entries=entries_query(warehouse, users, variants, day),
            links=is_linked and links_query(warehouse, unit_type, day),
            table=table,
            unit=(warehouse.linked_key if is_linked else warehouse.key)(table, unit_type),
            since=table.time and table.instant(f"_time + {lag}", warehouse.project.calendar),
            columns={at: trait.sql for at, trait in enumerate(traits) if trait.table == name},
        )
    return queries
