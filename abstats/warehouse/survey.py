"""One cheap scan of each table: rows and fingerprints by day, and whatever fails to evaluate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from abstats import limits
from abstats.config.calendar import DATES, Calendar
from abstats.config.experiments import Experiment
from abstats.config.metrics import Column
from abstats.errors import AbstatsError
from abstats.naming import as_name
from abstats.warehouse.entries import exposure_query
from abstats.warehouse.ids import as_written
from abstats.warehouse.logged import scan_faults, too_many_variants, without_ids
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, hashed_twice, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.storage import arrange
from abstats.warehouse.streams import BEFORE_ALL, EXPOSURES, Exposures, Stream, column_key, digest
from abstats.warehouse.tables import Table, failing_key
from abstats.warehouse.traits import trait_columns
from abstats.warehouse.workers import shares

Item = TypeVar("Item")


def time_step(calendar: Calendar, day: int) -> int:
    """A step of time that splits none of the calendar's days in the years up to `day`."""
    return calendar.time_step(range(day + 1, max(day - 3660, 0), -20))


def days_of(times: pl.Series, table: Table, calendar: Calendar) -> pl.Series:
    """The project's day for each time on the table's clock."""
    clock = DATES if table.daily else calendar
    return pl.Series([clock.day_of(time) for time in times], dtype=pl.Int64)


def survey_exposures(
    warehouse: Warehouse, experiments: Sequence[Experiment], day: int
) -> tuple[dict[str, Exposures], dict[str, str]]:
    """Each experiment's exposures up to `day`, or why they cannot be used."""
    table, project = warehouse.exposures, warehouse.project
    faults = without_ids(warehouse, experiments)
    excluded: dict[str, int] = {}
    known: dict[str, int] = {}
    for experiment in experiments:
        try:
            warehouse.eligibility(experiment)
            trait_columns(warehouse, [experiment])
            if (query := warehouse.excluded(experiment)) and query not in known:
                keys = fetch(warehouse.connection, query)["_key"].sort()
                known[query] = int(digest(keys.to_list()), 16)
            excluded[experiment.name] = known[query] if query else 0
        except AbstatsError as error:
            faults[experiment.name] = str(error)
        except QUERY_ERRORS as error:
            faults[experiment.name] = f"experiments.{experiment.name}.exclude_units: {cause(error)}"

    def scan(some: list[Experiment]) -> pl.DataFrame:
        query = exposure_query(warehouse, some, day)
        crowded = fetch(warehouse.connection, render("read/crowded", most=limits.VARIANTS, **query))
        for name, spellings in crowded.iter_rows():
            if _are_too_many(spellings):
                faults[name] = too_many_variants(warehouse)
        days = range(min(experiment.first_day for experiment in some), day + 1)
        task = partial(_scan_exposures, experiments=some, left_out=list(faults), days=days)
        return _by_shares(warehouse, task, days)

    sound = [experiment for experiment in experiments if experiment.name not in faults]
    scanned, errors = _isolated(scan, sound, lambda e: (e.keys.where, e.traits))
    faults |= scan_faults(warehouse, errors)

    found = {}
    for some, frame in scanned:
        by_name = frame.partition_by("experiment", as_dict=True)
        for experiment in some:
            name = experiment.name
            rows = by_name.get((name,), frame.clear())
            variants = list(filter(as_name, rows["variant"].unique().sort()))
            if _are_too_many(variants):
                faults[name] = too_many_variants(warehouse)
            if name in faults:
                continue
            incomplete = (
                pl.when(pl.col("variant").is_in(variants)).then("no_unit").otherwise("rows")
            )
            timed = rows.drop_nulls("first").with_columns(incomplete=incomplete)
            daily = _by_day(timed, table, project.calendar, ["incomplete", "fingerprint"])
            span = range(BEFORE_ALL, day + 1)
            found[name] = Exposures(
                stream=_stream(
                    EXPOSURES,
                    experiment,
                    table,
                    project.calendar,
                    span,
                    daily,
                    {EXPOSURES: "fingerprint"},
                ),
                variants=variants,
                incomplete=daily["incomplete"],
                untimed=int(rows["rows"].sum()) - int(timed["rows"].sum()),
                excluded=excluded[name],
            )
    return found, faults


def _scan_exposures(
    warehouse: Warehouse,
    share: range,
    experiments: list[Experiment],
    left_out: list[str],
    days: range,
) -> pl.DataFrame:
    """The first share of the days also takes the rows from before them, and those with no time."""
    table, calendar = warehouse.exposures, warehouse.project.calendar
    traits = [trait for trait in trait_columns(warehouse, experiments) if trait.table is None]
    hashed: dict[tuple[int, ...], list[str]] = {}
    for experiment in experiments:
        own = (traits.index(t) for t in trait_columns(warehouse, [experiment]) if t in traits)
        hashed.setdefault(tuple(own), []).append(experiment.name)
    query = exposure_query(warehouse, experiments, share.stop - 1, traits)
    query["names"] = [name for name in query["names"] if name not in left_out] or [""]
    if share.start > days.start:
        query["start"] = table.midnight(share.start, calendar)
    text_ids = not warehouse.has_integer_ids(experiments[0].unit_type)
    step = time_step(calendar, days.stop - 1)
    sql = render("read/survey_exposures", step=step, text_ids=text_ids, hashed=hashed, **query)
    return fetch(warehouse.connection, sql)


def survey_source(
    warehouse: Warehouse, columns: Sequence[Column], unit_type: str, span: range
) -> tuple[Stream | None, dict[Column, str]]:
    """The source that these columns are from, over `span`, and the columns that cannot be read."""
    name, calendar = columns[0].source, warehouse.project.calendar
    faults: dict[Column, str] = {}
    for column in columns:
        try:
            warehouse.column(column)
        except AbstatsError as error:
            faults[column] = str(error)
    if not (sound := sorted((column for column in columns if column not in faults), key=repr)):
        return None, faults
    table = warehouse.source(name)
    ids = warehouse.ids(table, unit_type)
    metrics = warehouse.project.metrics.values()
    added = {measure.column for metric in metrics if metric.adds_up for measure in metric.measures}
    totals = {column: f"total {at}" for at, column in enumerate(sound) if column in added}

    def scan(some: list[Column]) -> pl.DataFrame:
        task = partial(_scan_source, columns=some, unit_type=unit_type, totals=totals)
        return _by_shares(warehouse, task, span)

    scanned, errors = _isolated(scan, sound, lambda column: column)
    broken = failing_key(warehouse.connection, table) if errors else None
    for column, error_text in errors:
        place = table.place if column.is_every_row else f"metrics.{warehouse.metric_of(column)}"
        place = f"{table.place}.{broken}" if broken and not scanned else place
        faults[column] = f"{place}: {error_text}"
    if not scanned:
        return None, faults
    daily: dict[str, Any] = {}
    for _, frame in scanned:
        daily |= _by_day(frame, table, calendar, frame.columns[3:])
    sound = [column for column in sound if column not in faults]
    keys = [column_key(str(ids), column) for column in sound]
    stream = _stream(name, None, table, calendar, span, daily, {key: key for key in keys})
    sums = {column: daily[name] for column, name in totals.items() if name in daily}
    return replace(stream, columns=sound, totals=sums), faults


def _scan_source(
    warehouse: Warehouse,
    days: range,
    columns: list[Column],
    unit_type: str,
    totals: dict[Column, str],
) -> pl.DataFrame:
    table, calendar = warehouse.source(columns[0].source), warehouse.project.calendar
    ids, storage = warehouse.ids(table, unit_type), arrange(columns)
    raw = [as_written(*table.column(name, "unit")) for name in ids.names]
    sums = [column for column in columns if column in totals and column.value]
    counts = [column for column in columns if column in totals and not column.value]
    query = render(
        "read/survey_source",
        table=table,
        unit=raw[0] if len(raw) == 1 else f"hash(hash({', '.join(map(hashed_twice, raw))}))",
        columns=[warehouse.column(column) for column in storage.stored],
        text_ids=len(raw) == 1 and not table.has_integer(ids.names[0]),
        texts=[column.distinct for column in storage.stored],
        flags=[column.value is None for column in storage.stored],
        places=[storage.places[column] for column in columns],
        sums=[storage.places[column] for column in sums],
        counts=[storage.places[column] for column in counts],
        start=table.midnight(days.start, calendar),
        stop=table.midnight(days.stop, calendar),
        step=time_step(calendar, days.stop),
    )
    frame = fetch(warehouse.connection, query)
    keys = (column_key(str(ids), column) for column in columns)
    frame.columns = [*frame.columns[:3], *keys, *(totals[c] for c in sums + counts)]
    return frame


def _by_shares(
    warehouse: Warehouse, scan: Callable[[Warehouse, range], pl.DataFrame], days: range
) -> pl.DataFrame:
    """Each worker scans some of the days."""
    workers = warehouse.workers
    return pl.concat(workers.query(warehouse, scan, shares(days, workers.scans)))


def hash_probe(warehouse: Warehouse) -> int:
    """A number that changes if DuckDB's way of hashing does."""
    return fetch(warehouse.connection, render("read/hash_probe")).item()


def rows_before(warehouse: Warehouse, stream: Stream, day: int) -> int:
    table = warehouse.exposures if stream.experiment else warehouse.source(stream.source)
    stop = table.midnight(day, warehouse.project.calendar)
    return fetch(warehouse.connection, render("read/rows_before", table=table, stop=stop)).item()


def _isolated(
    scan: Callable[[list[Item]], pl.DataFrame], items: list[Item], suspect: Callable[[Item], object]
) -> tuple[list[tuple[list[Item], pl.DataFrame]], list[tuple[Item, str]]]:
    """Scan for all items at once. If that fails, find the ones at fault by halving."""
    if not items:
        return [], []
    try:
        return [(items, scan(items))], []
    except QUERY_ERRORS as error:
        suspects = list(dict.fromkeys(map(suspect, items)))
        if len(suspects) == 1:
            return [], [(item, cause(error)) for item in items]
    half = suspects[: len(suspects) // 2]
    left = _isolated(scan, [item for item in items if suspect(item) in half], suspect)
    right = _isolated(scan, [item for item in items if suspect(item) not in half], suspect)
    return left[0] + right[0], left[1] + right[1]


def _by_day(
    steps: pl.DataFrame, table: Table, calendar: Calendar, summed: list[str]
) -> dict[str, Any]:
    steps = steps.sort("first")
    days = days_of(steps["first"], table, calendar).to_numpy()
    unique, starts = np.unique(days, return_index=True)
    reducers: dict[str, Any] = {"first": np.minimum, "last": np.maximum}
    reducers |= dict.fromkeys(["rows", *summed], np.add)
    reduced = {name: r.reduceat(steps[name].to_numpy(), starts) for name, r in reducers.items()}
    return reduced | {"day": unique}


def _stream(
    source: str,
    experiment: Experiment | None,
    table: Table,
    calendar: Calendar,
    span: range,
    daily: Mapping[str, Any],
    fingerprints: Mapping[str, str],
) -> Stream:
    days, rows, first, last = (daily[name] for name in ("day", "rows", "first", "last"))
    sums = {key: daily[name] for key, name in fingerprints.items()}
    keys = table.keys
    name = experiment.name if experiment else None
    # Another key picks other rows, as another query does.
    key = [experiment.key] if experiment and experiment.key != name else []
    origin = digest(
        keys.selection, name is None, keys.time, keys.timezone, table.daily, calendar, *key
    )
    return Stream(source, name, origin, span, table.grain, days, rows, first, last, sums)


def _are_too_many(spellings: Iterable[str | None]) -> bool:
    return len(set(filter(None, map(as_name, spellings)))) > limits.VARIANTS
