"""Counting the exposed units that a table of attributes describes: the rows that can be lost."""

from collections.abc import Sequence

import polars as pl

from abstats.config.experiments import Experiment
from abstats.errors import AbstatsError
from abstats.warehouse.entries import exposure_query, links_query
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, register, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.survey import time_step


def count_described(
    warehouse: Warehouse, name: str, experiments: Sequence[Experiment], days: range
) -> list[tuple[str, int, int]]:
    """Each experiment, day of exposure and count. The experiments share a type of id."""
    exposures, table = warehouse.exposures, warehouse.attributes(name)
    calendar, unit_type, last = warehouse.project.calendar, experiments[0].unit_type, days.stop - 1
    step = time_step(calendar, last)
    edges = [[exposures.midnight(d, calendar) // step for d in (day, day + 1)] for day in days]
    steps = pl.DataFrame({"day": days, "time_step": [list(range(*own)) for own in edges]})
    register(warehouse.connection, "abstats_steps", steps.explode("time_step"))
    is_linked = not warehouse.ids(table, unit_type).own
    query = render(
        "read/described",
        rows=render("read/exposure_rows", **exposure_query(warehouse, experiments, last)),
        exposures=exposures,
        table=table,
        unit=(warehouse.linked_key if is_linked else warehouse.key)(table, unit_type),
        links=is_linked and links_query(warehouse, unit_type, last),
        calendar=calendar,
        step=step,
    )
    try:
        return fetch(warehouse.connection, query).rows()
    except QUERY_ERRORS as error:
        raise AbstatsError(f"{table.place}: {cause(error)}") from None
