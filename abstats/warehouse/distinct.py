"""Counting a day's rows less those with no id and less duplicates: the rows that can be lost.

Rows are duplicates if they share id and time or, in a daily table, every column. Small days are
counted exactly. On a large one, the share of duplicates comes from a sample.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from abstats.config.experiments import Experiment
from abstats.config.metrics import LINKS
from abstats.errors import TransientError
from abstats.warehouse.entries import exposure_query
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, hashed_twice, register, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.streams import EXPOSURES
from abstats.warehouse.survey import time_step

_SAMPLE = 2_048  # at least, from each day
_SLACK = 0.1  # over four standard errors of a count made from that sample

Days = Mapping[tuple[str, int], int]  # rows, by experiment ("" for a source) and day


def count_distinct(
    warehouse: Warehouse, source: str, experiments: Sequence[Experiment], days: Days
) -> Days:
    """`days` are those to count, with all of their rows. The experiments share a type of id."""
    calendar, unit_type = warehouse.project.calendar, experiments[0].unit_type
    first, last = (end(day for _, day in days) for end in (min, max))
    table = warehouse.exposures if source == EXPOSURES else warehouse.source(source)
    start, stop = (table.midnight(day, calendar) for day in (first, last + 1))
    identity = ["_key" if warehouse.has_integer_ids(unit_type) else hashed_twice("_key"), "_time"]
    if source == EXPOSURES:
        names = {name for name, _ in days}
        own = exposure_query(warehouse, [e for e in experiments if e.name in names], last)
        rows, experiment = render("read/exposure_rows", **own), "_experiment"
    else:
        whole = ["hash(*columns(*))"] if table.daily else []
        unit = warehouse.key(table, unit_type)
        if name := warehouse.ids(table, unit_type).linked:
            linked = table.key(name, table.has_integer(name))  # even if the links cannot be read
            # A link needs both of its ids, and any other row either.
            both = f"({unit})::varchar", f"({linked})::varchar"
            unit = " || ' ' || ".join(both) if source == LINKS else f"coalesce({', '.join(both)})"
            identity[0] = hashed_twice("_key")
        own = {"table": table, "unit": unit, "columns": whole}
        rows, experiment = render("read/source_rows", start=start, stop=stop, **own), "''"
        identity += ["_value0"] if whole else []

    step, masks = time_step(calendar, last), list(map(_mask, days.values()))
    steps = pl.DataFrame(
        [
            (name, place, *(table.midnight(d, calendar) // step for d in (day, day + 1)))
            for place, (name, day) in enumerate(days)
        ],
        ["experiment", "place", "first", "stop"],
        orient="row",
    ).with_columns(time_step=pl.int_ranges("first", "stop"), mask=pl.Series(masks))
    register(warehouse.connection, "abstats_days", steps.explode("time_step"))
    values = {"experiment": experiment, "identity": ", ".join(identity), "mask": min(masks)}
    query = render("read/distinct_rows", rows=rows, start=start, step=step, **values)
    try:
        found = {place: own for place, *own in fetch(warehouse.connection, query).iter_rows()}
    except QUERY_ERRORS as error:
        raise TransientError(f"{table.place}: {cause(error)}") from None
    return {
        key: _estimate(count, *found.get(place, (0, 0, 0)))
        for place, (key, count) in enumerate(days.items())
    }


def _mask(rows: int) -> int:
    return (1 << max((rows // _SAMPLE).bit_length() - 1, 0)) - 1


def _estimate(total: int, no_id: int, sampled: int, sampled_distinct: int) -> int:
    rows, one_in = total - no_id, _mask(total) + 1
    by_share = rows * sampled_distinct / max(sampled, 1)  # exact if there are no duplicates
    # One row with a great many copies misleads that, whether it is sampled or not.
    scaled = sampled_distinct * one_in
    return round(min(max(by_share, (1 - _SLACK) * scaled), (1 + _SLACK) * scaled, rows))
