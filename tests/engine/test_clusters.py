"""A test of cities through the whole product."""

import numpy as np
import polars as pl
import pytest

import abstats
from abstats.config.project import load_project
from abstats.errors import AbstatsError
from abstats.report.densities import curve
from abstats.tools.aa.trial import run_aa
from abstats.tools.sizing.question import Question
from abstats.tools.sizing.sizes import size_experiment
from benchmarks.calibration import clusters
from tests.kit import START, assert_same, day


def cities(folder, per_arm=12, **keys):
    return clusters.cities(folder, 1, per_arm, users=80, **keys)


def flagged(shop):
    shop.backfill(6, final_only=True)
    checks = shop.table("latest_checks").filter(pl.col("status") != "ok")
    checks = checks.filter(pl.col("check_name") != "dominant_unit")
    return dict(checks.select("check_name", "status").rows())


@pytest.mark.parametrize("name", ["5 v 5 cities", "switchback, all together"])
def test_false_alarms_are_rare(name, tmp_path):
    found = clusters.outcomes(clusters.DESIGNS[name](tmp_path, 50), nightly=False)
    assert (found["p_value"] <= 0.05).sum() <= 6
    assert not found["invalid"].any()


def test_the_check_advises_the_key_and_then_passes(tmp_path):
    shop = cities(tmp_path, cluster=None)
    shop.sql("alter table exposures add column district text")
    shop.sql("update exposures set district = city || '-' || user_id % 3")
    shop.config["exposures"]["dimensions"] = ["city", "district"]
    assert flagged(shop)["clustered_units"] == "fail"
    assert 'cluster = "city"' in shop.decision()["reason"]
    shop.config["experiments"]["test0"]["cluster"] = "district"  # too fine
    assert flagged(shop)["clustered_units"] == "fail"
    shop.config["experiments"]["test0"]["cluster"] = "city"
    assert flagged(shop) == {}
    assert shop.check("sample_ratio")["message"].startswith("Clusters: a 12, b 12.")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("variant = 'a' where user_id % 100 = 0", {"mixed_clusters": "warn"}),
        ("variant = if(user_id % 2, 'a', 'b')", {"mixed_clusters": "fail"}),
        ("city = null where user_id % 30 = 0", {"missing_clusters": "warn"}),
        ("city = null where user_id % 3 = 0 and variant = 'b'", {"missing_clusters": "fail"}),
        ("city = city % 8", {"few_clusters": "warn"}),
        ("variant = 'a' where city > 1", {"few_clusters": "warn", "sample_ratio": "fail"}),
    ],
)
@pytest.mark.slow
def test_faults_in_the_clusters_are_named(change, expected, tmp_path):
    shop = cities(tmp_path)
    shop.sql(f"update exposures set {change}")
    assert flagged(shop) == expected
    assert shop.check("excluded_units")["statistic"] == 0
    if expected == {"few_clusters": "warn"}:
        assert "5 clusters" in shop.decision()["reason"]


def test_a_corrected_cluster_restates_and_small_jobs_agree(tmp_path, monkeypatch):
    nightly, rebuilt = (cities(tmp_path / name, metrics=clusters.METRICS) for name in "ab")
    nightly.backfill(2)
    for shop in (nightly, rebuilt):
        shop.sql("update exposures set city = 0 where city = 2")
    nightly.backfill(3)
    monkeypatch.setattr("abstats.engine.jobs._MOST_CELLS", 40)
    monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", 60_000)
    rebuilt.backfill(3)
    assert_same(nightly.snapshot(), rebuilt.snapshot())
    assert nightly.arms()["a"]["clusters"] == 11
    for metric in ("revenue", "bought"):  # the drawn density holds 95% within the stored HDI
        drawn = curve(nightly.arms(metric)["b"])
        assert np.trapezoid(drawn.heights[drawn.hdi], dx=drawn.step) == pytest.approx(0.95, 0.003)


def test_lost_clusters_are_held_until_the_loss_is_accepted(tmp_path):
    shop, rebuilt = (cities(tmp_path / name) for name in "ab")
    shop.backfill(2)
    stored = shop.table("results")
    for each in (shop, rebuilt):
        each.sql("delete from exposures where city >= 16")
    shop.backfill(3)
    assert shop.table("results").filter(pl.col("as_of") <= day(2)).equals(stored)
    assert shop.arms()["b"]["status"] == "source_expired"
    assert shop.decision()["decision"] == "invalid"
    shop.backfill(3, accept_deletions=True)
    rebuilt.backfill(3)
    assert_same(shop.snapshot(), rebuilt.snapshot())
    assert shop.arms()["b"]["clusters"] == 8


def test_a_registry_row_clusters_by_an_attribute_beside_another_test(tmp_path):
    plain, shop = (cities(tmp_path / name) for name in "ab")
    shop.sql("create table homes as select user_id, city as home from exposures")
    shop.sql(
        "insert into exposures by name select 'other' as experiment, user_id, e.at,"
        " if(user_id % 2, 'a', 'b') as variant from exposures e"
    )
    rows = "(values ('test0', 'home'), ('other', null)) t(experiment, cluster)"
    shop.config |= {
        "experiments": {},
        "registry": {"sql": f"select *, date '{START}' as start_date from {rows}"},
        "attributes": {"homes": {"table": "homes", "unit": "user_id", "columns": ["home"]}},
    }
    for each in (plain, shop):
        each.backfill(6, final_only=True)
    found = shop.arms(experiment="test0")["b"]
    assert found["effect_se"] == pytest.approx(plain.arms()["b"]["effect_se"])
    assert shop.arms(experiment="other")["b"]["clusters"] is None
    assert shop.table("interactions", experiment="test0")["p_value"].item() > 0.05


def test_analyze_agrees_with_a_run(tmp_path):
    shop = cities(tmp_path, cuped="classic")
    shop.sql("update exposures set city = null where user_id % 200 = 0")
    shop.backfill(13, final_only=True)
    rows = shop.sql("""
        select variant, city, coalesce(sum(amount) filter (o.at >= e.at), 0),
            coalesce(sum(amount) filter (o.at < e.at and o.at >= e.at - interval 14 days), 0)
        from exposures e left join orders o using (user_id) group by user_id, variant, city""")
    frame = pl.DataFrame(rows, ["variant", "city", "y", "x"], orient="row")
    found = abstats.analyze(frame, variant="variant", control="a", metrics="y:x", cluster="city")
    row, run = found.results.row(1, named=True), shop.arms()["b"]
    for column in ("units", "clusters", "effect", "effect_se", "p_value", "hdi_lower", "theta"):
        assert row[column] == pytest.approx(run[column]), column
    assert found.checks.filter(check_name="missing_clusters")["statistic"].item() > 0


def test_aa_and_plan_go_by_cluster(tmp_path):
    shop = cities(tmp_path)
    project = load_project(shop.path)
    [revenue] = run_aa(project, None, 100, 25_000).alarms
    assert (revenue.fixed.splits, revenue.fixed.share < 0.12) == (100, True)
    own = size_experiment(project, Question("revenue", days=14)).sizes
    shop.backfill(13, final_only=True)
    row = shop.arms()["b"]
    assert own[0].units == 24
    se = row["raw_effect_se"] / shop.arms()["a"]["mean"] * np.hypot(1, 1 + own[0].lift) / 2**0.5
    assert 3.3 < own[0].lift / se < 5.5  # a bar of about 2.4, and more for power and for doubt

    shop.config["experiments"]["test0"]["cluster"] = None
    shop.config["experiments"]["test0"]["trigger"] = "bought"  # which the new test cannot have
    shop.config["sources"]["visits"] = {"table": "exposures", "unit": "user_id", "time": "at"}
    project = load_project(shop.path)
    for traffic in (None, "visits"):
        question = Question("revenue", days=14, traffic=traffic, cluster="city")
        drawn = size_experiment(project, question).sizes
        assert (drawn[0].units, drawn[0].lift) == (24, pytest.approx(own[0].lift, rel=0.5))


def test_a_holdout_is_planned_from_as_if_it_were_measured_at_once(tmp_path):
    shop, question = cities(tmp_path), Question("revenue", days=14)
    plain = size_experiment(load_project(shop.path), question).sizes
    shop.config["experiments"]["test0"] |= {"kind": "holdout", "measure_from": day(7)}
    assert size_experiment(load_project(shop.path), question).sizes == plain


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"split": "adaptive"}, "cluster: needs a steady split"),
        ({"split": None, "phases": [{"from": START, "split": {"a": 1, "b": 1}}]}, "steady split"),
        ({"trigger": "bought"}, "Remove trigger"),
        ({"switchback": {}}, "already clustered"),
        ({"cluster": None, "switchback": {"washout": 5}}, "washout_minutes"),
    ],
)
def test_designs_that_cannot_be_paired_are_refused(keys, message, tmp_path):
    with pytest.raises(AbstatsError, match=message):
        load_project(cities(tmp_path, 1, **keys).path)
