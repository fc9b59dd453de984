"""`abstats plan` and `abstats aa` on real warehouses."""

import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from typer.testing import CliRunner

import abstats
from abstats.cli import app
from abstats.config.project import load_project
from abstats.errors import AbstatsError
from abstats.tools.aa.trial import Rate, run_aa
from abstats.tools.sizing.question import Question
from abstats.tools.sizing.sizes import size_experiment
from tests.kit import ORDERS, REVENUE, START, Shop, day

METRICS = {
    "revenue": REVENUE,
    "orders": {"type": "mean", "source": "orders"},
    "bought": {"type": "proportion", "source": "orders", "window_days": 3},
    "order_value": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
    "median": REVENUE | {"type": "quantile", "quantile": 0.5},
    "nothing": REVENUE | {"where": "amount < 0"},
    "broken": REVENUE | {"value": "no_such_column"},
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("design"), metrics=METRICS).populate(units=4000, days=14)


@pytest.fixture
def shop(filled):
    return copy.deepcopy(filled)


def plan(shop, metric="revenue", **options):
    return size_experiment(load_project(shop.path), Question(metric, **options))


def printed(shop, line):
    arguments = [*line.split(), "--config", str(shop.path)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_plan_agrees_with_the_experiments_own_standard_error(tmp_path):
    shop = Shop(tmp_path).populate(units=4000, days=14)
    sizing = plan(shop, days=14)
    shop.backfill(13, final_only=True)
    off, planned = sizing.sizes
    assert planned.lift < off.lift
    assert (planned.units, planned.cuped) == (4000, "multi")
    z = 2.12 + stats.norm.ppf(0.8)
    assert planned.lift == approx(z * shop.arms()["b"]["lift_se"], rel=0.1)


@pytest.mark.parametrize("metric", ["revenue", "bought", "order_value", "median"])
def test_days_for_a_lift_undo_the_lift_for_days(shop, metric):
    lift = plan(shop, metric, days=40).sizes[-1].lift
    assert plan(shop, metric, lift=lift).sizes[-1].days == 40


def test_extrapolation_is_near_what_is_measured_later(shop):
    measured = plan(shop, days=14).sizes[-1]
    shop.config["experiments"]["test"]["end_date"] = day(6)
    early = plan(shop, days=14)
    assert len(early.scope.days) == 7
    assert (early.sizes[-1].units, early.sizes[-1].lift) == approx((4000, measured.lift), rel=0.15)


def test_a_share_of_units_is_scaled_up(shop):
    sizing = plan(shop, days=14, most_units=1000)
    assert sizing.scope.buckets >= 4 and sizing.sizes[0].units == approx(4000, rel=0.1)


def test_more_variants_or_power_need_more_days(shop):
    options = ({}, {"variants": 4}, {"power": 0.95})
    usual, *harder = (plan(shop, lift=0.1, **o).sizes[0].days for o in options)
    assert usual < min(harder)


def test_the_default_is_the_latest_experiment_with_exposures(shop):
    shop.config["experiments"] |= {"unstarted": {"start_date": day(5)}}
    shop.config["defaults"]["cuped"] = "off"
    sizing = plan(shop, lift=0.1)
    assert (sizing.scope.name, sizing.sizes[1].cuped) == ("test", "multi")
    with pytest.raises(AbstatsError, match="'unstarted' has no exposures"):
        plan(shop, lift=0.1, experiment="unstarted")


def test_before_any_experiment_a_source_stands_for_the_exposures(shop):
    expected = plan(shop, days=14).sizes
    shop.config["experiments"] = {}
    shop.config["sources"]["visits"] = ORDERS | {"table": "exposures"}
    with pytest.raises(AbstatsError, match="pass --traffic"):
        plan(shop, days=14)
    found = plan(shop, days=14, traffic="visits").sizes
    assert [size.lift for size in found] == approx([size.lift for size in expected], rel=0.06)
    assert found[0].units == 4000


@pytest.mark.parametrize("origin", ["test", "visits"])
def test_a_filtered_share_of_traffic_agrees_with_the_textbook(shop, origin, tmp_path):
    shop.config["experiments"]["test"] = {"start_date": START, "where": "user_id % 2 = 0 -- even"}
    rows = shop.sql("""select variant, e.at, user_id from exposures e""")
    pl.DataFrame(rows, ["page", "at", "user_id"], orient="row").write_csv(tmp_path / "v.csv")
    shop.config["sources"]["visits"] = ORDERS | {"table": None, "file": str(tmp_path / "v.csv")}
    where = "user_id % 2 = 0" if origin == "test" else "variant = 'a'"
    totals = shop.sql(
        f"""select variant = 'a', coalesce(sum(amount) filter (o.at >= e.at), 0)
        from exposures e left join orders o using (user_id)
        where {where} and user_id < 3000 group by user_id, variant"""
    )
    asked = {"experiment": "test", "where": "user_id < 3000"}
    if origin == "visits":
        asked = {"traffic": "visits", "where": "user_id::int < 3000 and page = 'a'"}
    found = abstats.plan(shop.path, metric="revenue", days=14, traffic_share=0.4, **asked)
    off = found.row(0, named=True)
    assert off["units"] == approx(0.4 * len(totals)) and origin in off["traffic"]
    # Two equal arms, and a lift that scales every value. 2.12 is the last bar of 14 days.
    control = np.array([total for is_control, total in totals if is_control])
    se = control.std(ddof=1) * np.sqrt((1 + (1 + off["lift"]) ** 2) / (off["units"] / 2))
    assert off["lift"] * control.mean() / se == approx(2.12 + stats.norm.ppf(0.8), rel=0.005)


def test_it_says_first_whose_traffic_it_models(shop):
    output = printed(shop, "plan --metric revenue --days 7 --where user_id<2000 --traffic-share .5")
    assert output.output.split("\n")[0] == (
        "Traffic is from the experiment test where user_id<2000: 2,000 units over 14 days,"
        " 2026-03-01 to 2026-03-14. The test gets 50% of the units."
    )


def test_a_source_brings_its_own_type_of_id(shop):
    devices = {"unit": {"device": "user_id"}}
    shop.config["exposures"]["unit"] = {"user": "variant", "device": "user_id"}
    shop.config["sources"] = {"orders": ORDERS | devices}
    shop.config["experiments"] = {}
    assert plan(shop, days=7, traffic="orders").sizes[0].lift > 0


def test_commands_say_what_they_assume_and_write_nothing(shop):
    shop.config["experiments"]["test"] = {"start_date": START, "planned_days": 14}
    before = {path: path.read_bytes() for path in shop.path.parent.iterdir()}
    output = printed(shop, "plan --metric revenue --lift 0.05 --max-units 2000").output
    assert all(words in output for words in ("extrapolated", "planned_days", "One unit in"))
    assert "over 365" in printed(shop, "plan --metric revenue --lift 0.0001").output
    assert "20 random splits" in printed(shop, "aa --splits 20").output
    assert {path: path.read_bytes() for path in shop.folder.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric revenue", "exactly one of"),
        ("--metric revenue --lift 0", "not a lift"),
        ("--metric revenue --lift nan", "not a lift"),
        ("--metric revenue --days 7 --power 80", "such as 0.8"),
        ("--metric revenu --days 7", "Did you mean 'revenue'"),
        ("--metric revenue --days 7 --experiment tset", "Did you mean 'test'"),
        ("--metric revenue --days 7 --traffic order", "Did you mean 'orders'"),
        ("--metric revenue --days 7 --traffic-share 20", "write 0.2"),
        ("--metric revenue --days 7 --traffic-share 0", "not a share"),
        ("--metric revenue --days 7 --where nope>1", "^--where: 'nope>1'.*nope"),
        ("--metric revenue --days 7 --where true)or(true", "^--where"),
        ("--metric revenue --days 7 --where user_id<0", "counts no units"),
        ("--metric revenue --days 7 --traffic orders --where amount<0", "no row of orders"),
        ("--metric nothing --days 7", "cannot be planned"),
        ("--metric broken --days 7", "no_such_column"),
    ],
)
def test_bad_questions(shop, options, message):
    with pytest.raises(AbstatsError, match=message):
        printed(shop, f"plan {options}")


def test_aa_finds_alpha_in_one_look_even_with_a_real_effect(tmp_path):
    shop = Shop(tmp_path).populate(units=1500, days=6, lift=1.0)
    shop.config["defaults"]["split"] = {"a": 2, "b": 1, "c": 1}
    trial = run_aa(load_project(shop.path), None, 400, 25_000)
    [revenue] = trial.alarms
    assert trial.shares == {"a": 0.5, "b": 0.25, "c": 0.25} and revenue.fixed.splits == 400
    assert revenue.fixed.share == approx(0.05, abs=0.025) and revenue.nightly.share < 0.05


def test_aa_is_repeatable_and_reports_what_it_cannot_judge(shop):
    shop.config["defaults"]["metrics"] = list(METRICS)
    first, second = (run_aa(load_project(shop.path), "test", 10, 1000) for _ in range(2))
    assert first == replace(second, experiment=first.experiment) and first.scope.buckets > 1
    assert (first.alarms[-1].status, first.alarms[-1].fixed) == ("no_variance", None)
    result = printed(shop, "aa --splits 2")
    assert result.exit_code == 1 and "no_such_column" in result.output


@pytest.mark.parametrize("alarms", [0, 7, 200])
def test_the_margin_is_wilsons(alarms):
    expected = proportion_confint(alarms, 200, method="wilson")
    assert Rate(alarms / 200, 200).interval == approx(expected, abs=1e-7)
