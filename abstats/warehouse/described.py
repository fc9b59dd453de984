"""Counting the exposed units that a table of attributes describes: the rows that can be lost."""

from collections.abc import Mapping, Sequence

import polars as pl

from abstats.config.experiments import Experiment
from abstats.errors import AbstatsError
from abstats.warehouse.entries import exposure_query, links_query
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, register, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.survey import time_step


def count_described(
    warehouse: Warehouse,
    name: str,
    experiments: Sequence[Experiment],
    days: range,
    counted: Mapping[int, int],
) -> list[tuple[str, int, int, int]]:
    """Each experiment, day of exposure, count and fingerprint. The experiments share a type of id.

    Counting is slow, so it is spared for the days whose fingerprints are in `counted`.
    """
    found = _scan(warehouse, name, experiments, list(days), counting=False)
    new = sorted({day for (_, day), fingerprint in found.items() if fingerprint not in counted})
    counts = _scan(warehouse, name, experiments, new, counting=True) if new else {}
    return [(*key, counts.get(key) or counted.get(own, 0), own) for key, own in found.items()]


def _scan(
    warehouse: Warehouse,
    name: str,
    experiments: Sequence[Experiment],
    days: list[int],
    counting: bool,
) -> dict[tuple[str, int], int]:
    exposures, table = warehouse.exposures, warehouse.attributes(name)
    calendar, unit_type, last = warehouse.project.calendar, experiments[0].unit_type, days[-1]
    step = time_step(calendar, last)
    edges = [[exposures.midnight(d, calendar) // step for d in (day, day + 1)] for day in days]
    steps = pl.DataFrame({"day": days, "time_step": [list(range(*own)) for own in edges]})
    register(warehouse.connection, "abstats_steps", steps.explode("time_step"))
    is_linked = not warehouse.ids(table, unit_type).own
    rows = exposure_query(warehouse, experiments, last)
    query = render(
        "read/described",
        counting=counting,
        text_ids=not warehouse.has_integer_ids(unit_type),
        rows=render("read/exposure_rows", start=exposures.midnight(days[0], calendar), **rows),
        exposures=exposures,
        table=table,
        unit=(warehouse.linked_key if is_linked else warehouse.key)(table, unit_type),
        links=is_linked and links_query(warehouse, unit_type, last),
        calendar=calendar,
        step=step,
    )
    try:
        return {(own, day): n for own, day, n in fetch(warehouse.connection, query).iter_rows()}
    except QUERY_ERRORS as error:
        raise AbstatsError(f"{table.place}: {cause(error)}") from None
