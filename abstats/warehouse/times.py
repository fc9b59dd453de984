"""A table's time column as SQL for microseconds, and how finely it tells the time."""

import json
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from abstats.config.calendar import DAILY, DAY, EXACT, HOUR, SECOND, Calendar, Grain, to_day
from abstats.config.keys import TableKeys, UnixTime
from abstats.errors import AbstatsError
from abstats.warehouse.ids import FRACTIONS, NUMBERS, TEXTS, as_text
from abstats.warehouse.queries import Connection, fetch, identifier, literal, render

EPOCHS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # how many of each make a second

_SAMPLE = 100_000
_NEARLY_ALL, _WORTH_A_SCAN = 0.95, 0.5
_EPOCH_SECONDS = 9e8, 4e9  # 1998 to 2096
_LIKELY_SECONDS = 315_532_800, 4_102_444_800  # 1980 to 2100, which no two epochs share
_MOST_UNLIKELY = 0.01  # of rows, as from devices whose clocks were never set
_FURTHEST_SECONDS = 9 * 10**9  # nanoseconds fit in 64 bits that far from 1970
# Hours east of UTC. CST, IST, BST and the like each name several zones, so they are not here.
# DuckDB would take BST for Bangladesh, and EST for five hours but PST for seven in summer.
_ABBREVIATIONS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10},
    **{"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


class Times(NamedTuple):
    sql: str  # microseconds: an instant, or in a daily table a date's midnight in UTC
    grain: Grain


def read_times(
    connection: Connection, relation: str, name: str, kind: str, keys: TableKeys, days: Calendar
) -> Times:
    """The times in a relation's column of this name and type."""
    column, zone = identifier(name), keys.timezone or "UTC"
    zones = list(dict.fromkeys([keys.timezone] if keys.timezone else ["UTC", days.timezone]))
    around = [days.timezone, zone]
    # `walls` are the wall clocks on which the rows could be dated midnights.
    if isinstance(keys.time, UnixTime):
        instant = _from_epoch(connection, relation, column, kind, keys.time)
        walls = [_to_wall(instant, each) for each in zones]
    elif kind == "date":
        walls = [f"epoch_us({column})"]
        if keys.daily is not False:
            return Times(walls[0], DAILY)
        instant = from_wall(walls[0], keys.timezone or days.timezone)
    elif kind in ("timestamp with time zone", "timestamptz_ns"):
        instant = f"epoch_us({column}::timestamptz)"
        walls = [_to_wall(instant, each) for each in zones]
    elif kind.startswith("timestamp"):
        walls = [f"epoch_us({column}::timestamp)"]
        instant = from_wall(walls[0], zone)
    elif kind in TEXTS:
        values = {"name": keys.time, "text": as_text(name, kind), "offsets": _offsets(around)}
        text_time = partial(render, "read/text_time", **values)
        instant = text_time(bare=partial(from_wall, zone=zone), zoned=str)
        walls = [text_time(bare=str, zoned=None)]
        walls += [text_time(bare=str, zoned=partial(_to_wall, zone=each)) for each in zones]
    else:
        raise AbstatsError(
            f"column {keys.time!r} is {kind.upper()}, not a timestamp or a date."
            + (_epoch_hint(connection, relation, column, str(keys.time)) if kind in NUMBERS else "")
        )
    candidates = [] if keys.daily is False else [Times(wall, DAILY) for wall in walls]
    if not keys.daily:
        candidates += [Times(instant, grain) for grain in _grains(around)]
    last_resort = Times(walls[-1], DAILY) if keys.daily else Times(instant, EXACT)
    found = _first_that_fits(connection, relation, candidates) or last_resort
    return Times(f"({found.sql}) // {DAY} * {DAY}", DAILY) if found.grain.daily else found


def per_second(latest: float) -> int | None:
    """How many units of a Unix time make a second, if `latest` could be one."""
    scales = EPOCHS.values()
    return next((n for n in scales if _EPOCH_SECONDS[0] < latest / n < _EPOCH_SECONDS[1]), None)


def _epoch_hint(connection: Connection, relation: str, column: str, written: str) -> str:
    query = f"select median({column}::double) from (select {column} from {relation} limit 1000)"
    epoch = _epoch_of(fetch(connection, query).item() or 0)
    keys = f'{{ column = {json.dumps(written, ensure_ascii=False)}, epoch = "{epoch or "s"}" }}'
    if epoch:
        return f" For these Unix times, use time = {keys}."
    return f" Give SQL that converts it or, for Unix times, time = {keys}."


def _epoch_of(value: float) -> str | None:
    low, high = _LIKELY_SECONDS
    return next((epoch for epoch, scale in EPOCHS.items() if low <= value / scale < high), None)


def _from_epoch(
    connection: Connection, relation: str, column: str, kind: str, time: UnixTime
) -> str:
    """Microseconds, or NULL for a placeholder such as the largest integer."""
    if kind in TEXTS:
        column = f"nullif(trim({column}::varchar), '')::double"
    elif kind not in NUMBERS or kind == "boolean":
        raise AbstatsError(f"column {time.column!r} is {kind.upper()}, not a number. Remove epoch.")
    _refuse_wrong_epoch(connection, relation, column, time)
    scale = EPOCHS[time.epoch]
    if kind in TEXTS | FRACTIONS:
        instant = f"round({column}::double * {SECOND / scale})::bigint"
    elif scale > SECOND:
        instant = f"{column}::bigint // {scale // SECOND}"
    else:
        instant = f"{column}::bigint * {SECOND // scale}"
    furthest = _FURTHEST_SECONDS * scale
    return f"(case when {column} between -{furthest} and {furthest} then {instant} end)"


def _refuse_wrong_epoch(connection: Connection, relation: str, column: str, time: UnixTime) -> None:
    """Rows in 1970, or in the year 50,000, would just be outside every experiment."""
    low, high = (seconds * EPOCHS[time.epoch] for seconds in _LIKELY_SECONDS)
    query = render("read/stray_epochs", relation=relation, column=column, low=low, high=high)
    strays = fetch(connection, query)
    if not (count := strays["rows"].sum()):
        return
    rows = fetch(connection, f"select count(*) from {relation} where {column} > 0").item()
    if count > _MOST_UNLIKELY * rows:
        example = strays["example"][0]
        fix = "Convert them in SQL, or leave them out with where."
        if (epoch := _epoch_of(example)) and count >= (1 - _MOST_UNLIKELY) * rows:
            fix = f'Set epoch = "{epoch}".'
        raise AbstatsError(
            f'with epoch = "{time.epoch}", {count:,} of the {rows:,} times in {time.column!r} are'
            f" {'before 1980' if example < low else 'after 2099'}, such as {example:.0f}. {fix}"
        )


def _grains(zones: Sequence[str]) -> list[Grain]:
    """The coarsest first. In some zones the hours begin at half past UTC's."""
    some_day = to_day(date(2025, 1, 1))
    phases = dict.fromkeys([0, *(Calendar(zone).midnight(some_day) % HOUR for zone in zones)])
    steps = (60 * SECOND, SECOND, SECOND // 1000)
    return [*(Grain(HOUR, phase) for phase in phases), *map(Grain, steps)]


def _first_that_fits(
    connection: Connection, relation: str, candidates: list[Times]
) -> Times | None:
    """Judged on the table as a whole, whichever of its days a run goes on to read."""

    def shares(some: list[Times], limit: int | None) -> tuple[int, dict[Times, float]]:
        clocks = list(dict.fromkeys(times.sql for times in some))
        values = {"relation": relation, "clocks": clocks, "candidates": some, "limit": limit}
        rows, *found = fetch(connection, render("read/whole_steps", **values)).row(0)
        return rows, {times: share or 0 for times, share in zip(some, found, strict=True)}

    # The sample spares most tables a full scan. Taking seconds on its word risks one second.
    rows, found = shares(candidates, _SAMPLE)
    likely = [times for times in candidates if found[times] >= _WORTH_A_SCAN]
    if rows == _SAMPLE and likely and (likely[0].grain.step > SECOND or found[likely[0]] < 1):
        _, found = shares(likely, None)
    return next((times for times in likely if found[times] >= _NEARLY_ALL), None)


def _offsets(zones: Sequence[str]) -> dict[str, int]:
    """Microseconds east of UTC by abbreviation. The zones settle theirs, the last one above all."""
    found = {name: hours * HOUR for name, hours in _ABBREVIATIONS.items()}
    for zone in zones:
        for month in (1, 7):
            moment = datetime(2025, month, 1, tzinfo=ZoneInfo(zone))
            offset = moment.utcoffset() or timedelta()
            found[str(moment.tzname()).upper()] = offset // timedelta(microseconds=1)
    return found


def _to_wall(instant: str, zone: str) -> str:
    if zone == "UTC":
        return instant
    return f"epoch_us(timezone({literal(zone)}, make_timestamptz({instant})))"


def from_wall(wall: str, zone: str) -> str:
    """Wall-clock microseconds as an instant. A table of offsets beats ICU about twentyfold."""
    if zone == "UTC":
        return wall
    days = range(to_day(date(2000, 1, 1)), to_day(date.today()) + 370)
    changes = Calendar(zone).offsets(days)
    cases = " ".join(f"when {wall} >= {at} then {offset}" for at, offset in reversed(changes))
    older = f"{wall} - epoch_us(timezone({literal(zone)}, make_timestamp({wall})))"
    return f"({wall} - case {cases} else {older} end)"
