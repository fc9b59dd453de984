"""SQL in place of a column, derived columns, and a table's own filter."""

import html

import polars as pl
import pytest
from typer.testing import CliRunner

import abstats
from abstats.cli import app
from abstats.config.project import load_project
from abstats.tools.validate import check_offline, check_project
from tests.kit import EXPOSURES, ORDERS, REVENUE, START, Shop, assert_same

EVENTS = {"table": "events", "unit": "ids.user", "time": {"column": "stamp", "epoch": "us"}}
ARM = "list_filter(params, lambda p: p.k = 'arm')[1].v"


@pytest.fixture
def shop(shop):
    """`events` has the rows of the exposures and the orders, nested."""
    shop.populate(units=200, days=3).sql(
        """
        alter table exposures add country text;
        update exposures set country = ['KR', 'US'][user_id % 2 + 1];
        create table events as
        select 'shown' as kind, {'user': user_id} as ids, epoch_us("at") as stamp,
            [{'k': 'arm', 'v': variant}] as params, {'country': country} as geo
        from exposures
        union all
        select 'bought', {'user': user_id}, epoch_us("at"), [{'k': 'sum', 'v': amount::text}], null
        from orders
        """
    )
    return shop


def nested(shop):
    shown = {"where": "kind = 'shown'", "experiment": "'test'", "variant": ARM}
    shop.config["exposures"] = EVENTS | shown | {"derived": {"country": "geo.country"}}
    amount = {"amount": "params[1].v::double"}  # which fails on the rows that `where` leaves out
    shop.config["sources"]["orders"] = EVENTS | {"where": "kind = 'bought'", "derived": amount}
    return shop


def errors(shop):
    return " ".join(check_project(load_project(shop.path)).errors)


def test_nested_events_equal_flat_tables_and_an_edit_restates_them(shop, monkeypatch):
    shop.config["defaults"]["dimensions"] = ["country"]
    shop.config["metrics"]["revenue"] = REVENUE | {"where": "amount > 3"}
    shop.run(2)
    flat = shop.table("results").drop("run_id", "metric_version")
    assert set(nested(shop).run(2).work["status"]) == {"computed"}
    assert_same({"rows": shop.table("results").select(flat.columns)}, {"rows": flat})

    monkeypatch.setenv("SCHEMA", "main")
    query = "from ${SCHEMA}.events\n\twhere '<b>' <> 'pg://me:hunter2@host password=hunter2'"
    shop.config["sources"]["orders"] |= {"table": None, "sql": query}
    shop.config["exposures"]["variant"] = f"translate({ARM}, 'b', 'c')"
    [reason] = set(shop.run(2).work["reason"])
    assert reason.startswith("definition changed: exposures.variant, sources.orders.sql")
    assert set(shop.arms()) == {"a", "c"}

    shop.config["sources"]["orders"]["sql"] = "from not_computed_yet"
    assert CliRunner().invoke(app, ["report", "--config", str(shop.path)]).exit_code == 0
    [page] = (shop.folder / "report").glob("*/test*.html")
    page = page.read_text(encoding="utf-8")
    assert "<b>&#39;" not in page
    for line in ("sql = from ${SCHEMA}.events<", "where '<b>' <>", "where = kind = 'shown'<"):
        assert line in html.unescape(page)
    assert "not_computed_yet" not in page
    assert "hunter2" not in page + shop.table("experiments")["definition"].item()


@pytest.mark.parametrize("kind", ["table", "parquet", "csv"])
def test_a_column_outranks_the_expression_that_its_name_spells(tmp_path, kind):
    rows = {"a-b": ["007", "7"], "a": 1, "b": 1, "v": ["A", "B"], "t": 1772366401}
    keys = {"unit": "a-b", "variant": "lower(v)", "time": {"column": "t + a", "epoch": "s"}}
    shop = Shop(tmp_path).load("rows", rows).order([("007", 0.9, 5)])
    pl.DataFrame(rows).write_parquet(tmp_path / "rows.parquet")
    pl.DataFrame(rows).write_csv(tmp_path / "rows.csv")
    origin = {"table": "rows"} if kind == "table" else {"file": f"rows.{kind}"}
    shop.config["exposures"] = keys | origin
    shop.run(0)
    assert {name: row["mean"] for name, row in shop.arms().items()} == {"a": 5, "b": 0}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unit": "user"}, "exposures.unit: no column 'user'. Did you mean 'user_id'"),
        ({"unit": "user id"}, "exposures.unit: no column 'user id'. Did you mean 'user_id'"),
        ({"unit": "1) from orders --"}, "exposures.unit: '1) from orders --': Parser Error"),
        ({"unit": "user_id, variant"}, "exposures.unit: 'user_id, variant': "),
        ({"variant": "max(variant)"}, "exposures.variant: 'max(variant)': it must use one row"),
        ({"variant": "columns(*)"}, "exposures.variant: 'columns(*)': it must give one value"),
        ({"variant": "(from checkpoint())"}, "it may only read"),
        ({"variant": "variant::int"}, "exposures.variant: Conversion Error"),
        ({"experiment": "'${TEST}'"}, "only table, sql and file take ${NAME}"),
        ({"where": "variant"}, "exposures.where: 'variant' is VARCHAR, not true or false"),
        ({"where": "variant::int > 0"}, "exposures.where: Conversion Error"),
        ({"derived": {"x": "nope + 1"}}, "exposures.derived.x: 'nope + 1': "),
    ],
)
def test_a_fault_names_its_key(tmp_path, keys, message):
    shop = Shop(tmp_path, exposures=EXPOSURES | keys).expose([(1, "a", 0.1)]).order([(1, 0.2, 1)])
    with pytest.raises(abstats.AbstatsError) as raised:
        shop.run(0)
    assert message in str(raised.value)


def test_offline_parses_what_is_surely_sql(tmp_path):
    keys = {"unit": "a (", "where": "b (", "derived": {"sql": "1", "x": "c ("}}
    shop = Shop(tmp_path, sources={"orders": ORDERS | keys})
    found = check_offline(load_project(shop.path)).errors
    assert [e.split(":")[0] for e in found] == ["sources.orders.where", "sources.orders.derived.x"]


def test_a_registry_row_names_columns_but_holds_no_sql(shop):
    nested(shop).config["exposures"]["dimensions"] = ["upper(geo.country)"]
    rows = {"ok": "country", "listed": "upper(geo.country)", "sly": "(select 1) || geo.country"}
    frame = {"experiment": list(rows), "dimensions": [[name] for name in rows.values()]}
    shop.load("flags", frame | {"key": "test", "start_date": START})
    shop.config["registry"] = {"sql": "from flags"}
    assert errors(shop).startswith("experiments.sly.dimensions: '(select 1) || geo.country' is no")
    assert errors(shop).count("allow_sql") == 1
    shop.config["registry"]["allow_sql"] = True
    assert errors(shop) == ""


def test_an_experiments_own_expression_fails_it_alone(shop):
    own = {"dimensions": ["lower(geo.country)"], "covariates": ["ids.user % 3"]}
    nested(shop).config["experiments"] = {
        "test": {"start_date": START, "cluster": "ids.user // 5"} | own,
        "bad": {"start_date": START, "key": "test", "dimensions": ["geo.country::int"]},
    }
    with pytest.raises(abstats.AbstatsError, match=r"experiments\.bad\.dimensions: Conversion"):
        shop.run(2)
    rows = shop.table("latest_results", experiment="test")
    assert set(rows.filter(dimension="lower(geo.country)")["segment"]) == {"kr", "us"}
    assert rows["clusters"].max() <= 40
