"""Ramps and bandits, from the config to the checks."""

import json
import re
import tomllib
from datetime import datetime

import numpy as np
import pytest
from pytest import approx

from abstats.config.errors import ConfigError
from abstats.config.project import load_project
from abstats.tools.aa.trial import run_aa
from abstats.tools.sizing.question import Question
from abstats.tools.sizing.sizes import size_experiment
from benchmarks.calibration import strata
from tests.config.test_docs import examples
from tests.kit import REVENUE, START, Shop, assert_same, at, day, times

SLOW, EVEN = {"a": 0.9, "b": 0.1}, {"a": 0.5, "b": 0.5}
PHASES = [{"from": START, "split": SLOW}, {"from": day(4), "split": EVEN}]


def ramped(folder, changes=(4,), shares=(0.1, 0.5), units=6000, **keys):
    """An A/A ramp over 8 days. Units are logged at each order, in the variant they then have."""
    rng, shop = np.random.default_rng(0), Shop(folder, experiments={"test": keys})
    shop.config["exposures"]["dimensions"] = ["side"]
    bucket, entry = rng.random(units), rng.uniform(0, 8, units)
    buyer = np.repeat(np.arange(units), rng.poisson(rng.gamma(0.6, 4, units)))
    when = rng.uniform(-4, 8, len(buyer))
    later = when > entry[buyer]
    unit, seen = np.r_[np.arange(units), buyer[later]], np.r_[entry, when[later]]
    treated = bucket[unit] < np.take(shares, np.searchsorted(changes, seen))
    rows = {"user_id": unit, "variant": np.where(treated, "b", "a"), "side": unit % 2}
    shop.load("exposures", {"experiment": "test", "at": times(seen)} | rows)
    amount = rng.gamma(4, 5, len(buyer))
    return shop.load("orders", {"user_id": buyer, "at": times(when), "amount": amount})


def troubles(shop):
    found = shop.table("checks").filter(status="fail")
    return sorted(set(found.select("check_name", "subject").rows()))


@pytest.mark.parametrize(
    ("changes", "shares"), [((4,), (0.1, 0.5)), ((2, 5.6), (0.05, 0.2, 0.5)), ((6,), (0.5, 1))]
)
@pytest.mark.slow
def test_an_undeclared_ramp_prints_phases_that_are_valid(tmp_path, changes, shares):
    shop = ramped(tmp_path, changes, shares, start_date=START)
    shop.backfill(7)
    assert shop.decision()["decision"] == "invalid"
    pasted = tomllib.loads(re.search(r"phases = \[.*\]", shop.decision()["reason"])[0])
    assert [pasted["phases"][end]["split"]["b"] for end in (0, -1)] == [shares[0], shares[-1]]
    shop.config["experiments"]["test"] |= pasted
    shop.backfill(7)
    assert (troubles(shop), shop.decision()["decision"]) == ([], "keep_running")
    assert shop.arms()["b"]["lift_lower"] < 0 < shop.arms()["b"]["lift_upper"]


def test_each_phase_is_held_to_its_own_split(tmp_path):
    shop = ramped(tmp_path, shares=(0.16, 0.44), phases=PHASES)  # the totals alone would pass
    shop.backfill(7)
    assert troubles(shop) == [("sample_ratio", s) for s in ("all", "side = 0", "side = 1")]
    assert f"Units of the phase from {START}" in shop.check("sample_ratio")["message"]


def test_a_change_within_a_phase_or_a_move_in_a_sticky_ramp_fails(tmp_path):
    shop = ramped(tmp_path, (2, 4), (0.02, 0.2, 0.5), phases=PHASES, sticky=True)
    shop.backfill(7)
    assert {("allocation_drift", "all"), ("multiple_variants", "all")} <= set(troubles(shop))
    assert shop.check("allocation_drift")["message"].count("from = ") == 3


def test_a_unit_counts_until_its_phase_ends(tmp_path):
    phases = [{"from": START, "split": EVEN}, {"from": at(2.5), "split": {"a": 1, "c": 1}}]
    shop = Shop(tmp_path, experiments={"test": {"phases": phases}})
    shop.config["metrics"]["day_one"] = REVENUE | {"window_days": 1}
    shop.config["defaults"] |= {"metrics": ["revenue", "day_one"], "cuped": "off"}
    shop.expose([(1, "a", 0.1), (1, "c", 3), (2, "b", 0.1), (2, "b", 3), (3, "a", 2)])
    shop.expose([(4, "c", 1), (5, "b", 3), (6, "a", 1), (6, "b", 2.4)])
    shop.order([(1, 0.5, 1), (1, 2.4, 2), (1, 2.5, 4), (2, 1, 8), (2, 3.3, 16), (3, 2.2, 32)])
    shop.backfill(4)

    def seen(metric):
        return {arm: (row["units"], row["mean"]) for arm, row in shop.arms(metric).items()}

    assert seen("revenue") == {"a": (2, 17.5), "b": (1, 8), "c": (0, None)}
    assert seen("day_one") == {"a": (1, 1), "b": (1, 8), "c": (0, None)}
    assert "such rows: 2; with no others: 2" in shop.check("stray_variants")["message"]
    assert shop.table("results", variant="c")["as_of"].min() == day(2)


def test_a_new_phase_restates_no_earlier_day(tmp_path):
    shop = ramped(tmp_path / "nightly", start_date=START, split=SLOW)
    shop.backfill(3)
    before = shop.table("results")
    phases = [*PHASES, {"from": day(6), "split": {"a": 1, "b": 1, "c": 1}}]
    for today, known in ((4, 2), (5, 3), (7, 3)):
        shop.config["experiments"]["test"] = {"phases": phases[:known]}
        shop.backfill(today)
    assert shop.table("results").join(before, on="as_of", how="semi").equals(before)
    assert (
        shop.table("results", as_of=day(4))["run_id"][0]
        not in shop.table("latest_results")["run_id"]
    )
    rebuilt = ramped(tmp_path / "rebuilt", phases=phases)
    rebuilt.backfill(7)
    assert_same(shop.snapshot(), rebuilt.snapshot())

    then = shop.table("results", dimension="all", variant="a").sort("as_of")["mean"]
    shop.config["experiments"]["test"]["sticky"] = True
    shop.backfill(7)
    now = shop.table("results", dimension="all", variant="a").sort("as_of")["mean"]
    assert (now == then).to_list() == [True] * 4 + [False] * 4


def test_a_funnel_and_a_quantile_are_weighted_as_a_mean_is(tmp_path):
    shop = ramped(tmp_path, phases=PHASES, shares=(0.1, 0.5))
    shop.sql(f"update orders set amount = amount + 100 where \"at\" >= '{day(4)}'")
    shop.config["metrics"] |= {
        "median": REVENUE | {"type": "quantile", "quantile": 0.5},
        "twice": {"type": "funnel", "steps": ["revenue", "revenue"]},
    }
    shop.config["defaults"]["metrics"] = ["median", "twice"]
    shop.backfill(7)
    assert abs(shop.arms("median")["b"]["effect"]) < 2 * shop.arms("median")["b"]["effect_se"] < 3
    for row in shop.table("funnel_steps", as_of=day(7), step=2).to_dicts():
        mean = shop.arms("twice")[row["variant"]]["mean"]
        assert row["reached"] == approx(mean * row["units"], abs=0.5)


def test_a_phase_with_too_few_rows_to_rank_still_has_its_units(tmp_path):
    shop = ramped(tmp_path, changes=(7.99,), phases=[PHASES[0], PHASES[1] | {"from": at(7.99)}])
    shop.config["metrics"]["median"] = REVENUE | {"type": "quantile", "quantile": 0.5}
    shop.config["defaults"]["metrics"] = ["revenue", "median"]
    shop.backfill(7, final_only=True)
    assert shop.arms("median")["a"]["units"] == shop.arms("revenue")["a"]["units"]


def test_a_bandit_has_no_quantiles_and_goes_on(tmp_path):
    shop = ramped(tmp_path, (), (0.3,), start_date=START, split="adaptive")
    shop.config["metrics"]["median"] = REVENUE | {"type": "quantile", "quantile": 0.5}
    shop.config["defaults"]["metrics"] = ["revenue", "median"]
    shop.run(7)
    assert [shop.arms(m)["b"]["status"] for m in ("revenue", "median")] == ["ok", "unsupported"]
    assert (troubles(shop), shop.decision()["decision"]) == ([], "keep_running")
    page = next((shop.folder / "report").rglob("test*.html")).read_text()
    assert "compared within days of entry" in page
    shop.config["defaults"]["metrics"].reverse()
    shop.run(7)
    assert "cannot measure" in shop.decision()["reason"]


@pytest.mark.parametrize("keys", [{"phases": PHASES}, {"start_date": START, "split": "adaptive"}])
def test_plan_and_aa_take_the_design(tmp_path, keys):
    shop = ramped(tmp_path, shares=(0.1, 0.5 if "phases" in keys else 0.1), **keys)
    project = load_project(shop.path)
    [alarms] = run_aa(project, "test", 100, 10**6).alarms
    assert alarms.fixed.splits == 100
    assert alarms.fixed.share < 0.11
    assert size_experiment(project, Question("revenue", days=14)).design.control_share == 0.5


def test_registry_rows_may_hold_phases(tmp_path):
    shop = ramped(tmp_path, phases=PHASES)
    text = json.dumps(PHASES, default=str)
    structs = ", ".join(
        f"{{'from': date '{p['from']}', 'split': {p['split'] | {'c': 'null'}}}}".replace(
            "'null'", "null"
        )
        for p in PHASES
    )
    shop.backfill(7)
    stored = shop.snapshot()
    for column in (f"'{text}'", f"[{structs}]"):
        shop.config["experiments"] = {}
        shop.config["registry"] = {"sql": f"select 'test' as experiment, {column} as phases"}
        shop.backfill(7, force=True)
        assert_same(stored, shop.snapshot())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"phases": PHASES, "split": EVEN}, "phases: takes the place of split"),
        ({"phases": PHASES[::-1]}, "phases: phase 2 does not begin after phase 1"),
        ({"phases": PHASES, "start_date": day(-1)}, "first phase begins after start_date"),
        ({"phases": [{"from": START, "split": {"b": 1, "c": 1}}]}, "no share for the control"),
        ({"phases": [{"from": START, "split": {"a": 0}}]}, "0.split: gives no variant a share"),
        ({"phases": [{"form": START, "split": EVEN}]}, "phases.0.form: unknown key.*from"),
        ({"phases": [{"from": datetime(26, 3, 1), "split": EVEN}]}, "26 is not a likely year"),
        ({"phases": [*PHASES, {"from": datetime(9999, 12, 31), "split": EVEN}]}, "likely year"),
        ({"start_date": START, "split": "bandit"}, 'split: use "adaptive" or a table'),
        ({"start_date": START, "split": {"a": -1, "b": 1}}, "split.a: should be greater"),
    ],
)
def test_faulty_designs_are_named(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        load_project(Shop(tmp_path, experiments={"test": keys}).path)


def test_the_documented_designs_load(tmp_path):
    written = tomllib.loads("\n".join(examples("designs.md", "toml")[:3]))
    shop = Shop(tmp_path, **written)
    shop.config["defaults"]["control"] = "control"
    found = load_project(shop.path).experiments.values()
    assert sorted((len(e.phases), e.is_adaptive) for e in found) == [
        (1, False),
        (1, True),
        (3, False),
    ]


@pytest.mark.parametrize("sticky", [True, False])
@pytest.mark.slow
def test_a_simulated_ramp_is_unbiased(tmp_path, sticky):
    found = strata.figures(strata.ramp, tmp_path, 20, 6000, 0.2, sticky=sticky)
    assert found.lift == approx(0.2, abs=2.5 * found.lift_se)
    assert (found.invalid, found.pooled < 0.1, found.covered >= 0.85) == (0, True, True)


@pytest.mark.slow
def test_a_simulated_bandit_is_unbiased(tmp_path, monkeypatch):
    monkeypatch.setattr(strata, "DAYS", 7)
    found = strata.figures(strata.bandit, tmp_path, 12, 15_000, 0.3)
    assert found.lift == approx(0.3, abs=2.5 * found.lift_se)
    assert (found.invalid, found.pooled < 0.2) == (0, True)
