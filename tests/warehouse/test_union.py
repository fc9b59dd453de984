"""Several exposure tables. The oracle has them too, in tests/engine/dirty.py."""

import pytest
from typer.testing import CliRunner

from abstats.cli import app
from abstats.errors import AbstatsError
from tests.kit import EXPOSURES, ORDERS, START, Shop, assert_same, at

WEB = EXPOSURES | {"table": "web", "unit": {"user": "user_id"}}
IOS = {"table": "ios", "experiment": "flag", "unit": {"user": "account"}, "variant": "value"}
IOS |= {"time": {"column": "ms", "epoch": "ms"}}


@pytest.fixture
def shop(shop):
    shop.populate(units=400, days=4).sql(
        """
        update exposures set "at" = date_trunc('millisecond', "at");
        create table web as select *, 'fox' as browser from exposures where user_id % 3 > 0;
        create table ios as
        select experiment as flag, user_id::text as account, variant as value, epoch_ms("at") as ms
        from exposures where user_id % 3 = 0
        """
    )
    return shop


def test_they_equal_one_table_and_are_watched_for_deletions(shop):
    shop.run(3)
    one = shop.snapshot()
    shop.config["exposures"] = [EXPOSURES]
    assert shop.run(3).work.is_empty()
    shop.config["exposures"] = [WEB, IOS]
    shop.run(3)
    assert_same(shop.snapshot(), one)
    shop.sql("delete from ios")
    assert set(shop.run(3).work["status"]) == {"kept"}


def test_the_commands_take_them(shop):
    shop.config["exposures"] = [WEB | {"dimensions": ["browser"]}, IOS]
    plan = "plan --metric revenue --lift 0.2"
    for command in ("check", f"{plan} --where browser='fox'", f"{plan} --traffic orders", "aa"):
        done = CliRunner().invoke(app, [*command.split(), "--config", str(shop.path)])
        assert done.exit_code == 0, done.output


def test_a_variant_is_ignored_in_its_own_table_unless_it_is_an_arm(tmp_path):
    shop = Shop(tmp_path).order([(1, 0.5, 1)])
    shop.expose([(1, "a", 0.1), (2, "off", 0.1), (3, "b", 0.1)])
    flags = {"user_id": [3, 4, 5], "variant": ["off", " off", "b"], "at": at(0.2)}
    shop.load("flags", flags | {"experiment": "test", "os": 17})
    ignoring = {"table": "flags", "ignore_variants": ["off"], "dimensions": ["os"]}
    shop.config["exposures"] = [EXPOSURES, EXPOSURES | ignoring]
    shop.config["experiments"]["own"] = {"start_date": START, "key": "test", "control": "off"}
    shop.run(0)
    units = {
        e: {v: r["units"] for v, r in shop.arms(experiment=e).items()} for e in ("test", "own")
    }
    assert units == {"test": {"a": 1, "b": 2, "off": 1}, "own": {"a": 1, "b": 1, "off": 2}}
    segments = shop.table("latest_results", experiment="test", dimension="os", variant="b")
    assert segments["units"].to_list() == [1, 1]
    assert "17" in segments["segment"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"varient": "v"}, "exposures[2].varient: unknown key. Did you mean 'variant'?"),
        ({"time": {"column": "ms", "epock": "ms"}}, "exposures[2].time.epock: unknown key. Did"),
        ({"time": {"column": "ms", "epoch": "s"}}, 'exposures[2].time: with epoch = "s", 134 of'),
        ({"table": "${NO_SUCH_NAME}"}, "exposures[2].table: the environment variable"),
        ({"variant": "value::int"}, "exposures[2].variant: Conversion Error"),
        ({"time": "if(ms % 50 = 0, 'soon', '2026-03-01 12:00:01')"}, "exposures[2].time: "),
        ({"experiment": None}, "exposures[2].experiment: with several tables, each must say"),
        ({"unit": "account"}, 'exposures[2].unit: say which type of id it holds: { user = "acc'),
        ({"unit": {"device": "account"}}, "unit_type: it is 'user', but exposures[2] logs this"),
        ({"daily": True}, "exposures[2].time: its rows are dated, and those of exposures[1] are"),
    ],
)
def test_a_fault_names_its_table(shop, keys, message):
    shop.config["exposures"] = [WEB, IOS | keys]
    with pytest.raises(AbstatsError) as raised:
        shop.run(3)
    assert message in str(raised.value)


def test_each_experiment_takes_the_tables_with_its_type_of_id(shop):
    shop.config["exposures"] = [WEB, IOS | {"unit": {"device": "account"}, "experiment": "'app'"}]
    shop.config["experiments"]["app"] = {"start_date": START, "unit_type": "device"}
    shop.config["sources"]["orders"] = ORDERS | {"unit": {"user": "user_id", "device": "user_id"}}
    shop.run(3)
    units = [sum(r["units"] for r in shop.arms(experiment=e).values()) for e in ("test", "app")]
    assert units == [266, 134]
    shop.config["sources"]["orders"]["unit"] = "buyer"
    with pytest.raises(AbstatsError, match=r"sources\.orders\.unit: say which type"):
        shop.run(3)
