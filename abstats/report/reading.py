"""The rows that the report is drawn from, and no more: the store may hold years of results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from abstats.files.write import to_csv
from abstats.report.metrics import Row
from abstats.warehouse.memory import with_room
from abstats.warehouse.queries import Connection, fetch, register, render

Key = tuple[str, date]  # experiment and as-of day


@dataclass
class Details:
    """What one experiment's page shows. Most are named after their files in sql/report."""

    results: list[Row]
    series: list[Row]
    posteriors: list[Row]
    since_exposure: list[Row]
    bins: list[Row]
    interactions: list[Row]
    funnels: list[Row]
    days: list[Row]
    checks: list[Row]
    segment_tests: list[Row]


def standings(connection: Connection, day: date | None) -> list[Row]:
    return _rows(connection, render("report/standings"), {"day": day or date.max})


def described(connection: Connection, keys: Iterable[Key]) -> dict[str, dict[str, Row]]:
    """By experiment and metric, what its rows on that day were computed as."""
    _choose(connection, keys)
    found: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in _rows(connection, render("report/described")):
        found[row["experiment"]][row["metric"]] = row
    return found


def headlines(
    connection: Connection, keys: set[Key], earlier: set[Key]
) -> tuple[dict[Key, list[Row]], dict[Key, list[Row]]]:
    """The results that the overview shows, and the checks that did not pass then or `earlier`."""
    results: dict[Key, list[Row]] = defaultdict(list)
    checks: dict[Key, list[Row]] = defaultdict(list)
    for query, found, days in (("headlines", results, keys), ("troubles", checks, keys | earlier)):
        _choose(connection, days)
        for row in _rows(connection, render(f"report/{query}")):
            found[row["experiment"], row["as_of"]].append(row)
    return results, checks


def details(connection: Connection, keys: Sequence[Key]) -> dict[str, Details]:
    _choose(connection, keys)
    own = ("results", "series", "posteriors", "since_exposure", "bins", "interactions")
    queries = {name: render(f"report/{name}") for name in (*own, "funnels", "days")}
    queries |= {name: render("store/days", table=name) for name in ("checks", "segment_tests")}
    found = {name: Details(**{part: [] for part in queries}) for name, _ in keys}
    for part, query in queries.items():
        for row in _rows(connection, query):
            getattr(found[row["experiment"]], part).append(row)
    return found


def downloads(connection: Connection, keys: Sequence[Key]) -> dict[str, str]:
    """Each experiment's CSV."""
    _choose(connection, keys)
    rows = fetch(connection, render("report/download"))
    return {name: to_csv(rows.filter(experiment=name)) for name, _ in keys}


def _choose(connection: Connection, keys: Iterable[Key]) -> None:
    schema = {"experiment": pl.String, "as_of": pl.Date}
    register(connection, "abstats_keys", pl.DataFrame(list(keys), schema, orient="row"))


def _rows(connection: Connection, query: str, parameters: object = None) -> list[Row]:
    rows = with_room(connection, lambda: connection.execute(query, parameters).fetchall())
    columns = [column[0] for column in connection.description]
    return [dict(zip(columns, row, strict=True)) for row in rows]
