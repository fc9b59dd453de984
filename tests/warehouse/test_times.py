"""Times in text, clocks that tick in whole steps, and an end in the middle of a day."""

import re
import tomllib
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from abstats.config.calendar import DAILY, DAY, EXACT, HOUR, SECOND, Calendar, Grain
from abstats.config.keys import SourceKeys
from abstats.config.project import load_project
from abstats.errors import AbstatsError
from abstats.warehouse.connection import connect
from abstats.warehouse.queries import render
from abstats.warehouse.tables import open_table
from tests.kit import REVENUE, START, at, day

NOON = Calendar().instant(datetime(2026, 7, 1, 12, 0, 1))
WRITTEN = [
    "2026-07-01 12:00:01",
    " 2026/7/1 12:00:01.0\t",
    "2026-07-01T12:00:01Z",
    "2026-07-01 12:00:01 z",
    "2026-07-01 12:00:01 UTC",
    "2026-07-01 12:00:01 +0000 UTC",
    "2026-07-01 07:00:01-05",
    "2026-07-01 07:00:01 -0500",
    "2026-07-01 07:00:01-05:00 ",
    "2026-07-01 07:00:01 GMT-5",
    "2026-07-01 07:00:01 EST",
    "2026-07-01 08:00:01 EDT",
    "2026-07-01 04:00:01 PST",
    "2026-07-01 08:00:01 America/New_York",
    "2026-07-01T08:00:01-04:00[America/New_York]",
    "2026-07-01 08:30:01 -03:30",
    "2026-07-01 17:30:01 UTC+05:30",
    "2026-07-01 14:00:01 GMT+0200 (Central European Summer Time)",
]
UNREADABLE = [f"2026-07-01 12:00:01 {end}" for end in ("IST", "BST", "+99", "soon")]
UNREADABLE += ["2026-13-01 12:00:01 EST", "2026-13-01 12:00:01", "01/07/26 12:00 EST"]


def clock(folder, zone="UTC", **keys):
    """A table's grain, and its times."""
    keys = SourceKeys(**{"unit": "id", "time": "t"} | keys)
    with connect(None) as connection:
        table = open_table(connection, "sources.s", keys, folder, Calendar(zone), ())
        times = pl.DataFrame(connection.sql(f"select {table.time} from {table.relation}"))
    return table.grain, times.to_series().to_list()


def holding(folder, kind, texts):
    """The keys of a source with these times."""
    if kind == "table":
        return {"sql": f"select 1 id, unnest({texts}) t".replace("\\t", "\t")}
    rows = pl.DataFrame({"id": 1, "t": texts})
    {"csv": rows.write_csv, "jsonl": rows.write_ndjson, "xlsx": rows.write_excel}[kind](
        folder / f"t.{kind}"
    )
    return {"file": f"t.{kind}"}


@pytest.mark.parametrize("kind", ["table", "csv", "jsonl", "xlsx"])
def test_a_zone_is_read_or_refused_but_never_dropped(tmp_path, kind):
    _, times = clock(tmp_path, **holding(tmp_path, kind, [*WRITTEN, ""]))
    assert times == [NOON] * len(WRITTEN) + [None]
    for text in WRITTEN if kind == "csv" else ():  # alone, a file's reader takes some itself
        assert clock(tmp_path, **holding(tmp_path, kind, [text] * 3))[1] == [NOON] * 3, text
    for text in UNREADABLE if kind in ("table", "csv") else UNREADABLE[:1]:
        with pytest.raises(AbstatsError) as refusal:
            clock(tmp_path, **holding(tmp_path, kind, [WRITTEN[2], text]))
        assert text in str(refusal.value)


def test_an_unknown_zone_is_named(tmp_path):
    with pytest.raises(AbstatsError, match="Mars/Tharsis"):
        clock(tmp_path, **holding(tmp_path, "table", ["2026-07-01 12:00 Mars/Tharsis"]))


def test_the_tables_zone_settles_bare_times_and_abbreviations(tmp_path):
    texts = ["2026-07-01 13:00:01", "2026-07-01 13:00:01 BST", *WRITTEN[2:]]
    _, times = clock(tmp_path, timezone="Europe/London", **holding(tmp_path, "table", texts))
    assert set(times) == {NOON}


def test_zoned_nanoseconds_keep_their_zone(tmp_path):
    sql = "select 1 id, '2026-07-01 12:00:01+00'::timestamptz_ns t"
    assert clock(tmp_path, sql=sql, timezone="Asia/Tokyo")[1] == [NOON]


@pytest.mark.parametrize("digits", [0, 3, 6, 9])
def test_the_hint_for_unix_times_works(tmp_path, digits):
    rows = f"(select 1 id, {NOON // SECOND * 10**digits} t)"
    with pytest.raises(AbstatsError, match="Unix") as refusal:
        clock(tmp_path, sql=rows)
    keys = tomllib.loads(str(refusal.value).partition("use ")[2].removesuffix("."))
    assert clock(tmp_path, sql=rows, **keys)[1] == [NOON]


@pytest.mark.parametrize("kind", ["hugeint", "ubigint", "decimal(38, 6)", "double", "varchar"])
@pytest.mark.parametrize(("epoch", "digits"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
def test_unix_times_are_instants_in_any_type(tmp_path, kind, epoch, digits):
    values = [NOON // SECOND * 10**digits] * 200 + [0, 2**63 - 1]
    sql = f"select 1 id, unnest({values} || [null])::{kind} t"
    keys = {"time": {"column": "t", "epoch": epoch}, "timezone": "Asia/Tokyo"}
    assert clock(tmp_path, sql=sql, **keys)[1] == [NOON] * 200 + [0, None, None]


@pytest.mark.parametrize(
    ("value", "epoch", "message"),
    [
        (NOON // 1000, "s", 'after 2099, such as 1782907201000. Set epoch = "ms"'),
        (NOON // 1000, "us", 'before 1980, such as 1782907201000. Set epoch = "ms"'),
        (f"{NOON} // if(i < 95, 1, 1000)", "us", "5 of the 100 times .* Convert them"),
        (20260701, "s", "before 1980, such as 20260701. Convert them"),
        ("now()", "s", "not a number. Remove epoch"),
        ("'soon'", "s", "soon"),
    ],
)
def test_a_wrong_epoch_is_refused(tmp_path, value, epoch, message):
    sql = f"select 1 id, {value} t from range(100) r(i)"
    with pytest.raises(AbstatsError, match=f"sources.s.time: .*{message}"):
        clock(tmp_path, sql=sql, time={"column": "t", "epoch": epoch})


def test_a_scan_of_unix_times_is_given_their_range(tmp_path):
    rows = {"id": 1, "t": [(NOON + days * DAY) // 1000 for days in (-9, 0, 9)], "e": "x"}
    pl.DataFrame(rows).write_parquet(tmp_path / "t.parquet")
    time = {"column": "t", "epoch": "ms"}
    keys = SourceKeys(file="t.parquet", unit="id + 1", time=time, where="e = 'x'")
    with connect(None) as connection:
        table = open_table(connection, "sources.s", keys, tmp_path, Calendar(), ())
        span = {"start": NOON, "stop": NOON + 1}
        query = render("read/source_rows", table=table, unit=1, columns=[], **span)
        [(_, plan)] = connection.sql(f"explain (format json) {query}").fetchall()
        assert connection.sql(query).fetchall() == [(1, NOON)]
    assert re.search(rf'"Filters": [^]]*t ?>= ?{(NOON - DAY) // 1000}', plan)


@pytest.mark.parametrize(
    ("microseconds", "zone", "grain"),
    [
        ("i * 7919", "UTC", EXACT),
        ("i * 7000", "UTC", Grain(1000)),
        ("i * 7000000", "UTC", Grain(SECOND)),
        ("i * 60000000 + (i % 50 = 0)::int", "UTC", Grain(60 * SECOND)),
        ("i * 3600000000", "Asia/Kolkata", Grain(HOUR)),
        ("i * 3600000000 + 1800000000", "Asia/Kolkata", Grain(HOUR, HOUR // 2)),
        ("i * 3600000000 + 1800000000", "UTC", Grain(60 * SECOND)),
        ("i * if(i < 100000, 3600000000, 1000000)", "UTC", Grain(SECOND)),  # past the sample
        ("i % 9 * 86400000000", "UTC", DAILY),
    ],
)
def test_the_grain_is_found(tmp_path, microseconds, zone, grain):
    sql = f"select i id, timestamp '2001-01-01' + to_microseconds({microseconds}) t"
    assert clock(tmp_path, zone, sql=f"{sql} from range(120000) r(i)")[0] == grain


@pytest.mark.parametrize("step", ["second", "minute", "hour"])
@pytest.mark.slow
def test_a_coarse_row_is_on_one_side_of_each_edge(shop, step):
    """Just after entry: a visit, an order, and two more orders a day later and a day earlier."""
    entry = datetime(2026, 3, 1, 10, 20, 30, 400_001)
    shop.load("exposures", [{"experiment": "test", "user_id": 1, "variant": "a", "at": entry}])
    times = [entry + timedelta(days, milliseconds=9) for days in (0, 1, -1)]
    shop.load("orders", {"user_id": 1, "at": times, "amount": [1, 10, 100]})
    shop.sql("create table visits as from orders where amount = 1")
    shop.sql(f"""update orders set "at" = date_trunc('{step}', "at")""")
    shop.config["sources"]["visits"] = shop.config["sources"]["orders"] | {"table": "visits"}
    shop.config["metrics"] |= {
        "first_day": REVENUE | {"window_days": 1},
        "visited": {"type": "proportion", "source": "visits"},
        "path": {"type": "funnel", "steps": ["visited", "revenue"], "window_days": 1},
    }
    shop.config["defaults"]["metrics"] += ["first_day", "path"]
    shop.backfill(1)
    means = [shop.arms(metric)["a"]["mean"] for metric in ("revenue", "first_day", "path")]
    assert means == [11, 1, 1]


def test_a_change_of_grain_restates_days_whose_rows_are_the_same(shop):
    shop.expose([(1, "a", 0.51)]).order([(1, 0.5, 3)])
    shop.backfill(0)
    assert shop.arms()["a"]["mean"] == 3
    shop.order([(2, 400.123, 1)])
    shop.backfill(0)
    assert shop.arms()["a"]["mean"] == 0


def test_an_end_at_midday_stops_entries_and_rows_without_a_window(shop):
    shop.expose([(1, "a", 0.1), (2, "a", 1.5), (1, "b", 1.6)])
    shop.order([(1, 1.499, 1), (1, 1.5, 10), (2, 1.7, 100)])
    shop.config["metrics"]["windowed"] = REVENUE | {"window_days": 2}
    shop.config["defaults"]["metrics"] += ["windowed"]
    for end, units, mean in [(at(1.5), 1, 1), (at(1.55), 2, 5.5), (at(1), 1, 100), (at(1.5), 1, 1)]:
        shop.config["experiments"]["test"]["end_date"] = end
        shop.backfill(9)
        row = shop.table("results", metric="revenue", variant="a", as_of=day(1))
        assert row.select("units", "mean").row(0) == (units, mean)
    assert shop.arms("windowed")["a"]["mean"] == 11


def test_no_rows_are_due_after_an_end_at_midday(shop):
    shop.populate(units=2000).sql(f"""delete from orders where "at" > '{at(7.3)}'""")
    for end, status in ((day(7), "fail"), (at(7.3), "ok")):
        shop.config["experiments"]["test"]["end_date"] = end
        shop.backfill(9, final_only=True)
        assert shop.check("source_freshness", "orders")["status"] == status


def test_a_registrys_midnight_is_a_whole_day(shop):
    shop.config |= {"timezone": "America/New_York", "experiments": {}}
    ends = [
        day(3),
        at(3),
        "2026-03-04",
        at(3).replace(tzinfo=UTC),
        at(3 + 5 / 24).replace(tzinfo=UTC),
    ]
    rows = [{"experiment": str(n), "start_date": START, "end_date": e} for n, e in enumerate(ends)]
    experiments = load_project(shop.path).with_registry(rows).experiments.values()
    assert [e.stop for e in experiments] == [Calendar().instant(at(4 + 5 / 24))] * len(ends)
