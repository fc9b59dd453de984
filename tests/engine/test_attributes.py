"""Attributes, and each experiment's own dimensions and covariates."""

import numpy as np
import polars as pl
import pytest

from abstats import RunFailedError
from abstats.config.errors import ConfigError
from abstats.config.project import load_project
from abstats.tools.validate import check_project
from tests.kit import START, assert_same, at, day, times

UNITS = 3000
USERS = {"table": "users", "unit": "user_id", "columns": ["channel", "age"], "time": "at"}
PLANS = {"table": "plans", "unit": "user_id", "columns": ["plan"]}


@pytest.fixture
def shop(shop):
    """New users, whose spend follows their channel, age and platform. Treatment adds 2."""
    rng, ids = np.random.default_rng(0), np.arange(UNITS)
    treated, entry = rng.random(UNITS) < 0.5, rng.uniform(0, 3, UNITS)
    channel, age, ios = rng.integers(0, 5, UNITS), rng.uniform(18, 70, UNITS), ids % 2
    rows = {"user_id": ids, "variant": np.where(treated, "b", "a"), "at": times(entry)}
    shop.load("exposures", rows | {"experiment": "test", "platform": np.array(["web", "ios"])[ios]})
    users = {"user_id": ids, "channel": np.array(list("vwxyz"))[channel], "age": age}
    shop.load("users", users | {"at": times(entry)})
    shop.load("plans", {"user_id": ids, "plan": rng.choice(["free", "pro"], UNITS)})
    amount = 10 * (channel % 3) + age / 2 + 8 * ios + 2 * treated + rng.gamma(4, 1, UNITS)
    shop.load("orders", {"user_id": ids, "at": times(entry + 1e-4), "amount": amount})
    shop.config["attributes"] = {"users": dict(USERS), "plans": dict(PLANS)}
    shop.keys = shop.config["experiments"]["test"]
    return shop


def test_new_users_gain_from_cuped(shop):
    shop.sql("update users set age = null, channel = null where user_id % 50 = 0")
    # What treatment did to an attribute is a later version, which is not used.
    shop.sql(
        'insert into users select user_id, variant, 0, "at" + interval 1 second from exposures'
    )
    shop.keys["covariates"] = ["channel", "age", "platform"]
    shop.run(2)
    row = shop.arms()["b"]
    assert row["cuped"] == "multi"
    assert row["variance_reduction"] > 0.9
    assert row["effect"] == pytest.approx(2, abs=3 * row["effect_se"])


def test_a_dated_version_is_not_in_force_on_its_own_day(shop):
    shop.sql('alter table users alter "at" type date')
    shop.keys["dimensions"] = ["channel"]
    [warning] = check_project(load_project(shop.path)).warnings
    assert warning.startswith("attributes.users.channel: no unit")
    shop.run(2)
    assert set(shop.table("results", dimension="channel")["segment"]) == {"(null)"}


def test_duplicates_multiply_nothing_and_files_read_alike(shop):
    shop.keys |= {"dimensions": ["plan", "platform"], "covariates": ["age", "channel"]}
    shop.run(2)
    before = shop.snapshot()
    shop.sql("insert into users from users; insert into plans from plans")
    assert shop.run(2).work.is_empty()
    shop.sql(f"copy users to '{shop.folder / 'users.csv'}'")
    shop.config["attributes"]["users"] |= {"table": None, "file": "users.csv"}
    assert shop.run(2).days == 3
    assert_same(shop.snapshot(), before)


def test_only_an_exposed_unit_s_attribute_restates(shop):
    shop.keys |= {"dimensions": ["plan"], "covariates": ["age"]}
    shop.run(2)
    shop.load("plans", {"user_id": [-1], "plan": ["pro"]})
    shop.load("users", {"user_id": [-1, 5], "age": [30.0, 99], "at": [at(0.1), at(3.1)]})
    shop.sql("update users set channel = 'unused'")
    assert shop.run(2).work.is_empty()
    last = 'select arg_max(user_id, "at") from exposures'
    for table, change in (("plans", "plan = 'team'"), ("users", "age = 1")):
        shop.sql(f"update {table} set {change} where user_id = ({last})")
        work = shop.run(2).work.filter(metric="revenue").row(0, named=True)
        assert work["from_day"] == day(2)
        name = f"attributes.{table}.{change.split()[0]}"
        assert work["reason"] == f"source rows changed: {name} of exposed units"


def test_a_final_experiment_follows_an_untimed_attribute_only_when_asked(shop):
    shop.keys |= {"dimensions": ["plan"], "covariates": ["age"], "end_date": day(2)}
    shop.run(9)
    shop.sql("update plans set plan = 'team' where user_id < 100")
    assert shop.run(10).work.is_empty()
    assert shop.backfill(10).days == 3
    assert "team" in shop.table("latest_results")["segment"]
    shop.sql("update users set age = 1 where user_id < 100")
    assert shop.run(11).days == 3


@pytest.mark.parametrize("upgraded", ["user_id % 2 = 0", "true"])
def test_an_unbalanced_untimed_attribute_marks_only_its_segments(shop, upgraded):
    shop.sql(
        f"update plans set plan = if({upgraded} and user_id in"
        " (select user_id from exposures where variant = 'b'), 'pro', 'free')"
    )
    shop.keys |= {"dimensions": ["plan", "platform"], "split": {"a": 1, "b": 1}}
    shop.run(2)
    assert shop.decision()["decision"] != "invalid"
    assert shop.check("attribute_balance", "plan")["status"] == "warn"
    marks = shop.table("latest_results").select("dimension", "failed_check").unique()
    assert dict(marks.rows()) == {"all": None, "platform": None, "plan": "attribute_balance"}
    assert set(shop.table("segment_tests", as_of=day(2))["dimension"]) == {"platform"}


def test_a_test_that_was_randomised_by_an_untimed_attribute_fails(shop):
    shop.sql("update plans set plan = user_id % 40")
    shop.sql("update exposures set variant = if(user_id % 40 < 20, 'a', 'b')")
    shop.keys["dimensions"] = ["plan"]
    shop.run(2)
    assert shop.check("clustered_units", "plan")["status"] == "fail"


def test_one_experiment_s_traits_do_not_touch_another_s(shop):
    shop.sql("insert into exposures select * replace ('other' as experiment) from exposures")
    shop.config["experiments"]["other"] = other = {"start_date": START}
    shop.run(2)
    other |= {"dimensions": ["platform", "plan"], "covariates": ["channel"]}
    assert set(shop.run(2).work.drop_nulls("metric")["experiment"]) == {"other"}
    assert set(shop.table("results", experiment="test")["dimension"]) == {"all"}

    other["dimensions"] = ["chanel"]
    with pytest.raises(RunFailedError) as failure:
        shop.run(3)
    assert failure.value.summary.failed.keys() == {"other"}
    assert "experiments.other.dimensions: 'chanel'" in str(failure.value)
    assert "Did you mean 'channel'?" in str(failure.value)


def test_many_categories_are_pooled_and_too_many_refused(shop, monkeypatch):
    shop.sql("update users set channel = user_id % 1000")
    shop.keys["covariates"] = ["channel"]
    shop.backfill(0)
    first = shop.snapshot()
    shop.backfill(2, force=True)
    assert_same(first, {n: t.filter(pl.col("as_of") == day(0)) for n, t in shop.snapshot().items()})
    assert abs(shop.arms()["b"]["variance_reduction"]) < 0.03
    monkeypatch.setattr("abstats.limits.DIMENSION_VALUES", 999)
    [error] = check_project(load_project(shop.path)).errors
    assert error.startswith("experiments.test.covariates: 'channel' has more than 999 values")


@pytest.mark.parametrize(
    ("keys", "attributes", "words"),
    [
        ({"covariates": ["plan"]}, {}, "covariates: attributes.plans has no time"),
        ({}, {"more": PLANS}, "'plan' is also in attributes.plans.columns"),
        ({"dimensions": ["plan"]}, {"plans": PLANS | {"unit": {"team": "t"}}}, "needs 'user' ids"),
    ],
)
def test_config_errors(shop, keys, attributes, words):
    shop.keys |= keys
    shop.config["attributes"] |= attributes
    with pytest.raises(ConfigError, match=words):
        load_project(shop.path)


def test_an_attribute_in_where_is_named_as_one(shop):
    shop.keys["where"] = "plan = 'pro'"
    with pytest.raises(RunFailedError, match=r"test\.where: .*'plan' is in attributes\.plans, and"):
        shop.run(2)
