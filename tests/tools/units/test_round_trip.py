"""The units equal the slow reference's, and `analyze` makes the stored rows of them.

ABSTATS_TEST_SEEDS=100:400 runs that range of seeds instead of the usual one.
"""

from datetime import timedelta
from itertools import product

import polars as pl
import pytest
from pytest import approx

import abstats
from tests.engine.dirty import TWINS, Clustered, Dirty, LinkedCrowd, LinkedRamps
from tests.engine.oracle import Oracle
from tests.engine.oracle.values import winsorise
from tests.engine.test_against_oracle import assert_none
from tests.engine.test_switchback import scheduled
from tests.kit import REVENUE, START, day, seeds
from tests.tools.units.audit import analysed, differences, write

CASES = [(LinkedRamps, 1)]
if asked := seeds(0):
    CASES = [*product([Dirty, LinkedRamps, Clustered], asked), (LinkedCrowd, asked[0])]


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_on_dirty_warehouses(kind, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", kind.sizes[-1] * 3000)
    dirty = kind(seed)
    shop, oracle = dirty.shop(tmp_path), Oracle(dirty.config, dirty.tables, TWINS)
    last = dirty.last - timedelta(seed % 4)
    names = list(dirty.config["experiments"])[: None if asked else 1]
    abstats.backfill(shop.path, to_date=last, experiments=names, final_only=True)
    for name in names:
        days = oracle.population.days(name, last)
        if asked and not (days and oracle.population.units(name, days[-1])):
            continue
        file = tmp_path / ("units.csv" if seed % 2 else "units.parquet")
        result = write(shop, name, file)
        assert not result.stderr
        assert_as_reference(abstats.units(shop.path, name), oracle, name, days[-1])
        if "analyze needs units in control" not in result.stdout:
            found = analysed(result.stdout)
            assert_none(differences(shop, name, days[-1], found))


def assert_as_reference(frame, oracle, name, as_of):
    population, values = oracle.population, oracle.values
    rows = {str(row["unit"]): row for row in frame.to_dicts()}
    assert len(rows) == frame.height
    assert {unit: (row["variant"], row["entered_at"]) for unit, row in rows.items()} == {
        unit.id: (unit.variant, unit.entered) for unit in population.units(name, as_of)
    }
    for metric_name in population.metrics(name):
        metric = population.config["metrics"][metric_name]
        if metric["type"] == "quantile" and population.is_adaptive(name):
            assert metric_name not in frame.columns
            continue
        units = population.counted(name, metric, as_of)
        after = [
            values.value(name, metric, u, values.period(name, metric, u, as_of)) for u in units
        ]
        if metric["type"] == "quantile":
            for unit, own in zip(units, after, strict=True):
                finite = [v for v in own if abs(v) < float("inf")]
                assert sorted(v for v in rows[unit.id][metric_name] if v == v) == sorted(finite)
            continue
        periods = {"": after}
        if population.keys(name)["cuped"] != "off":
            periods["before"] = [values.history(name, metric, unit) for unit in units]
        halves = ["numerator", "denominator"] if metric["type"] == "ratio" else [""]
        for (period, pairs), (at, half) in product(periods.items(), enumerate(halves)):
            column = f"{metric_name}__{f'{half}_{period}'.strip('_')}".rstrip("_")
            expected = [pair[at] for pair in winsorise(metric, pairs)[0]]
            assert [rows[unit.id][column] for unit in units] == approx(expected, nan_ok=True), (
                column
            )
            assert period or frame[column].count() == len(units)


METRICS = {
    "revenue": REVENUE | {"covariates": ["orders"]},
    "orders": {"type": "mean", "source": "orders", "better": "lower"},
    "capped": REVENUE | {"cap_quantile": 0.9, "window_days": 2},
    "bought": {"type": "proportion", "source": "orders", "beta_prior": [30, 2.5]},
    "flag": REVENUE | {"value": "1", "aggregate": "max"},
    "order_value": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
    "net": {"type": "mean", "formula": "revenue - 3 * orders"},
    "twice": {"type": "funnel", "steps": ["orders", "orders"]},
    "p80": REVENUE | {"type": "quantile", "quantile": 0.8, "window_days": 1},
    "rounded": REVENUE | {"type": "quantile", "quantile": 0.5, "value": "round(amount / 4) - 6"},
}
PHASES = [{"from": START, "split": {"a": 1, "b": 1}}, {"from": day(3), "split": {"a": 1, "b": 1}}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "suffix"),
    [
        ({"covariates": ["size", "country"], "alpha": 0.1, "split": {"a": 1, "b": 1}}, "csv"),
        ({"start_date": None, "phases": PHASES, "cuped": "classic"}, "parquet"),
        ({"split": "adaptive", "cuped": "off"}, "parquet"),
        ({"cluster": "city"}, "csv"),
        ({"trigger": "orders"}, "parquet"),
    ],
)
def test_with_enough_units_for_every_estimate(shop, keys, suffix, monkeypatch):
    monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", 3_000_000)
    shop.populate(units=3000, days=7, lift=0.1).sql(
        """create or replace table exposures as select *, nullif(user_id % 7, 0) as size,
            variant || user_id % 20 as city, 'c' || nullif(user_id % 97 // 4, 3) as country
        from exposures"""
    )
    shop.config["metrics"] = METRICS
    shop.config["experiments"]["test"] |= {
        "metrics": list(METRICS),
        "dimensions": ["country"],
    } | keys
    shop.backfill(6)
    result = write(shop, "test", shop.folder / f"units.{suffix}", "--date", day(5))
    assert_none(differences(shop, "test", day(5), analysed(result.stdout)))
    modes = {row["cuped"] for row in shop.arms().values()}
    assert modes == {keys.get("cuped", "multi")}
    assert ("p80 has no column" in result.stdout) == (keys.get("split") == "adaptive")


def test_a_switchbacks_units_are_its_periods(tmp_path):
    shop = scheduled(tmp_path)
    shop.backfill(7, final_only=True)
    result = write(shop, "test", tmp_path / "periods.parquet")
    assert_none(differences(shop, "test", day(7), analysed(result.stdout)))
    rows = pl.read_parquet(tmp_path / "periods.parquet")
    assert set(rows["unit"]) == {0, 1, 2, 3} and (rows["ended_at"] > rows["entered_at"]).all()
