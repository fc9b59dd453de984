"""A switchback's periods, against a loop over its schedule."""

from datetime import timedelta
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.engine.oracle import Observed, clusters
from tests.kit import EXPOSURES, ORDERS, REVENUE, START, Shop, assert_same, at, day, times

WASHOUT, WEEK = timedelta(minutes=20), timedelta(7)
KEYS = {"start_date": START, "switchback": {"washout_minutes": 20}, "pre_period_days": 14}


def scheduled(folder, **keys):
    """Four places with periods of 10 minutes to 9 hours, duplicates, and pauses that are `off`."""
    rng, rows = np.random.default_rng(0), []
    switches = np.unique(rng.integers(-100, 9 * 144, 90)) / 144
    for place in range(4):
        own = switches[rng.random(len(switches)) < 0.8]
        rows += [(place, str(rng.choice([*"aaabbb", "off"])), days) for days in own]
    shop = Shop(folder, experiments={"test": KEYS | keys})
    shop.config["exposures"] = EXPOSURES | {"ignore_variants": ["off"]}
    orders = rng.integers(0, 4, 6000), rng.uniform(-15, 9, 6000), rng.gamma(2, 9, 6000)
    shop.expose(rows + rows[::7]).order(zip(*(column.tolist() for column in orders), strict=True))
    return shop


def periods(shop, as_of, stop):
    orders = shop.sql('select user_id, "at", amount from orders')

    def total(place, begin, end):
        return sum(a for p, when, a in orders if p == place and begin <= when < end)

    for place in range(4):
        query = 'select distinct "at", variant from exposures where user_id = ? order by 1'
        rows = [row for row in shop.sql(query, place) if row[0] < min(stop, at(as_of + 1))]
        rows += [(stop, None)] * (stop <= at(as_of + 1))
        for (start, variant), (end, _) in pairwise(rows):
            begin = start + WASHOUT
            if start >= at(0) and variant != "off" and begin < end:
                back = WEEK if end <= at(7) else 2 * WEEK
                weeks = [(max(begin - s, at(-14)), end - s) for s in (back, back + WEEK)]
                before = sum(total(place, *week) for week in weeks) / 2
                unit = SimpleNamespace(variant=variant, start=start)
                yield Observed(unit, (total(place, begin, end), 1), (before, 1))


@pytest.mark.parametrize("as_of", [4, 7])
def test_periods_and_their_errors_equal_the_reference(as_of, tmp_path, monkeypatch):
    monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", 50_000)
    shop = scheduled(tmp_path, end_date=day(7))
    shop.backfill(7)
    observed = list(periods(shop, as_of, at(8)))
    expected = clusters.compare(REVENUE, "a", observed, lambda unit: unit.start)["b"]
    found = shop.table("results", as_of=day(as_of), variant="b").row(0, named=True)
    for column in ("units", "clusters", "mean", "raw_effect_se", "effect", "effect_se"):
        assert found[column] == pytest.approx(expected[column]), column


def test_rows_of_linked_ids_reach_their_places_periods(tmp_path):
    """Orders carry only a store. Store 8 opens on day 3, and every link is logged twice."""
    shop = scheduled(tmp_path, end_date=day(7))
    shop.sql(
        f"""
        create table sales as select user_id + 4 * (rowid % 3) as store, "at", amount from orders;
        create table stores as select i % 12 as store, i % 4 as user_id,
            if(store = 8, timestamp '{at(3.1)}', timestamp '{at(-30.1)}') as "at"
        from range(24) t(i);
        delete from orders where user_id = 0 and rowid % 3 = 2 and "at" < '{at(3.1)}'
        """
    )
    links = {"table": "stores", "unit": {"place": "user_id", "store": "store"}, "time": "at"}
    shop.config["identities"] = links
    shop.config["sources"]["orders"] = ORDERS | {"table": "sales", "unit": "store"}
    shop.backfill(7)
    observed = list(periods(shop, 7, at(8)))
    expected = clusters.compare(REVENUE, "a", observed, lambda unit: unit.start)["b"]
    for column in ("units", "clusters", "mean", "raw_effect_se", "effect", "effect_se"):
        assert shop.arms()["b"][column] == pytest.approx(expected[column]), column
    assert set(shop.table("latest_checks")["status"]) == {"ok"}


def test_nights_and_a_late_end_date_equal_a_rebuild(tmp_path):
    nightly, rebuilt = scheduled(tmp_path / "nightly"), scheduled(tmp_path / "rebuilt")
    for shop in (nightly, rebuilt):
        shop.config["experiments"]["test"]["planned_days"] = 9
    for night in (2, 3, 4):
        nightly.backfill(night)
    for shop in (nightly, rebuilt):
        shop.config["experiments"]["test"]["end_date"] = day(4)
        shop.backfill(5)
    assert_same(nightly.snapshot(), rebuilt.snapshot())


def test_windows_and_days_cannot_be_measured_in_hours(tmp_path):
    shop = scheduled(tmp_path, metrics=["revenue", "windowed", "by_day"])
    shop.sql('create table days as select user_id, "at"::date as "at", amount from orders')
    shop.config["sources"]["days"] = ORDERS | {"table": "days"}
    shop.config["metrics"]["windowed"] = REVENUE | {"window_days": 1}
    shop.config["metrics"]["by_day"] = REVENUE | {"source": "days"}
    shop.backfill(7)
    statuses = {name: shop.arms(name)["b"]["status"] for name in shop.config["metrics"]}
    assert statuses == {"revenue": "ok", "windowed": "unsupported", "by_day": "unsupported"}


def test_a_daily_schedule_takes_a_daily_source(tmp_path):
    shop = Shop(tmp_path, experiments={"test": KEYS | {"switchback": {}}})
    place, days = np.divmod(np.arange(60), 6)
    rows = pl.DataFrame({"user_id": place, "at": times(days)}).cast({"at": pl.Date})
    variant = np.where((place + days) % 2, "b", "a")
    shop.load("exposures", rows.with_columns(experiment=pl.lit("test"), variant=variant))
    shop.load("orders", rows.with_columns(amount=np.where(variant == "b", 3.0, 2.0))).backfill(5)
    assert [(row["units"], row["mean"]) for _, row in sorted(shop.arms().items())] == [
        (25, 2),
        (25, 3),
    ]
