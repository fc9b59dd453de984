"""From Segment's, GA4's and dbt's tables to a known effect, by `init` and by the docs' recipes."""

import re
import tomllib

import duckdb
import pytest
from pytest import approx
from typer.testing import CliRunner

import abstats
from abstats import AbstatsError
from abstats.cli import app
from abstats.config.project import load_project
from abstats.tools.init.write import write_starter
from abstats.tools.validate import check_project
from tests.config.test_docs import DOCS
from tests.tools.init import layouts

ROWS = layouts.visits()
ANY_SIGNED_IN = "signs_in or is_known"  # in GA4, every such event is a link


@pytest.fixture(scope="module")
def warehouses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    scripts = {"Segment": layouts.SEGMENT, "GA4": layouts.ga4(), "dbt": layouts.DBT}
    return {n: layouts.build(folder / f"{n}.duckdb", ROWS, s) for n, s in scripts.items()}


@pytest.fixture
def copy(warehouses, tmp_path):
    def copied(layout, name="warehouse.duckdb"):
        (tmp_path / name).write_bytes(warehouses[layout].read_bytes())
        return tmp_path / name

    return copied


def init(place, folder, *options):
    config = folder / "abstats.toml"
    done = CliRunner().invoke(app, ["init", str(place), *options, "--config", str(config)])
    assert done.exit_code == 0, done.exception
    return tomllib.loads(config.read_text(encoding="utf-8"))


def assert_recovers(folder, links="signs_in"):
    found = check_project(load_project(folder / "abstats.toml"))
    assert found.errors + found.warnings == []
    abstats.run(folder)
    rows = abstats.results(folder).filter(metric="revenue", dimension="all")
    assert dict(rows.select("variant", "mean").rows()) == approx(layouts.revenue(ROWS, links))
    treated = rows.filter(variant="one_click").row(0, named=True)
    assert 0.3 < treated["lift_lower"] < layouts.LIFT < treated["lift_upper"]
    assert abstats.results(folder, "latest_decisions")["decision"].to_list() == ["ship"]
    assert set(abstats.results(folder, "latest_checks")["status"]) == {"ok"}


def test_segment(copy, tmp_path):
    config = init(copy("Segment"), tmp_path)
    tables = {each["table"]: each["time"] for each in config["exposures"]}
    assert tables == {f"{name}.experiment_viewed": "timestamp" for name in ("web", "ios", "server")}
    assert set(config["sources"]) == {"order_completed", "order_refunded", "pages", "product_added"}
    primary = config["metrics"][config["defaults"]["primary_metric"]]
    assert primary == {"type": "proportion", "source": "order_completed"}
    assert config["metrics"]["order_refunded"]["better"] == "lower"
    assert "time" not in config["attributes"]["users"] and "covariates" not in config["defaults"]
    assert_recovers(tmp_path)


def test_ga4_with_a_table_that_comes_after_init(copy, tmp_path):
    warehouse = copy("GA4")
    with duckdb.connect(warehouse) as connection:
        connection.execute("alter table analytics_1.events_20260305 rename to held")
    config = init(warehouse, tmp_path)
    assert config["exposures"]["time"] == {"column": "event_timestamp", "epoch": "us"}
    with duckdb.connect(warehouse) as connection:
        connection.execute("alter table analytics_1.held rename to events_20260305")
    assert_recovers(tmp_path, ANY_SIGNED_IN)


@pytest.mark.slow
def test_dbt_in_attached_files(copy, tmp_path):
    with duckdb.connect(copy("dbt", "shop.duckdb")) as connection:
        connection.execute(
            f"""attach '{tmp_path / "2 flags.duckdb"}' as flags;
            create table flags.fct_exposures as from marts.fct_exposures;
            create or replace view staging.stg_flags__exposures as select 1;
            drop table marts.fct_exposures"""
        )
    config = init(tmp_path, tmp_path)
    assert "warehouse" not in config and config["setup"].count("attach") == 2
    assert [source["table"] for source in config["sources"].values()] == ["shop.marts.fct_orders"]
    assert config["identities"]["time"] == "first_seen_at"
    attributes = {n: (own["columns"], own.get("time")) for n, own in config["attributes"].items()}
    assert attributes == {
        "customers_snapshot": (["plan"], "dbt_valid_from"),
        "customers": (["channel"], None),
    }
    assert config["defaults"]["covariates"] == ["plan"]
    assert_recovers(tmp_path)


def test_a_folder_of_parquet(copy, tmp_path):
    lake = tmp_path / "lake [1]"
    (lake / "identity").mkdir(parents=True)
    (lake / "old_orders" / "_delta_log").mkdir(parents=True)
    with duckdb.connect(copy("dbt")) as connection:
        connection.execute(
            f"""copy (select *, exposed_at::date as dt from marts.fct_exposures)
                to '{lake}/exposures' (format parquet, partition_by (dt, country));
            copy (from marts.fct_orders where order_id % 2 = 0) to '{lake}/orders_01.parquet';
            copy (select *, 'new' as note from marts.fct_orders where order_id % 2 = 1)
                to '{lake}/orders_02.parquet';
            copy marts.fct_orders to '{lake}/old_orders/part-0.parquet';
            copy marts.int_identity_map to '{lake}/identity/part-0-c000.snappy.parquet';
            copy marts.dim_customers to '{lake}/customers.parquet'"""
        )
    (lake / "broken.parquet").write_text("not Parquet")
    config = init(lake, tmp_path)
    assert config["exposures"]["file"] == "lake [1]/exposures/*/*/*.parquet"
    assert config["attributes"]["customers"]["file"] == "lake [1]/customers.parquet"
    assert "country" in config["defaults"]["dimensions"] and list(config["sources"]) == ["orders"]
    text = (tmp_path / "abstats.toml").read_text()
    assert "#   old_orders: is a Delta" in text and "#   broken.parquet: " in text
    assert_recovers(tmp_path)


@pytest.mark.slow
def test_ga4s_own_exposure_event_in_daily_files(tmp_path):
    warehouse = layouts.build(tmp_path / "x.db", ROWS, layouts.ga4("experience_impression"))
    (tmp_path / "export").mkdir()
    with duckdb.connect(warehouse) as connection:
        for (name,) in connection.sql("select table_name from duckdb_tables()").fetchall():
            connection.execute(f"copy analytics_1.{name} to '{tmp_path}/export/{name}.parquet'")
    config = init(tmp_path / "export", tmp_path)
    assert config["exposures"]["file"] == "export/events_[0-9]*.parquet"
    assert list(config["experiments"]) == ["ABC-checkout"]
    assert_recovers(tmp_path, ANY_SIGNED_IN)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["dbt", "Segment", "GA4"])
def test_the_recipes(copy, tmp_path, layout):
    page = (DOCS / "warehouses.md").read_text(encoding="utf-8")
    recipe = re.search(rf"^## {layout}\n.*?^```toml\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    copy(layout)
    (tmp_path / "abstats.toml").write_text(
        f"""warehouse = "warehouse.duckdb"\n{recipe[1]}
        [experiments.checkout]
        start_date = 2026-03-01
        end_date = 2026-03-10
        control = "control"
        primary_metric = "revenue"
        """
    )
    assert_recovers(tmp_path, ANY_SIGNED_IN if layout == "GA4" else "signs_in")


def test_the_exposures_can_be_named(warehouses, tmp_path):
    config = init(warehouses["dbt"], tmp_path, "--exposures", "STG_flags__exposures")
    assert config["exposures"]["table"] == "staging.stg_flags__exposures"
    for name, message in [("fct_exposure", "marts.fct_exposures"), ("fct_orders", "a variant")]:
        with pytest.raises(AbstatsError, match=f"--exposures: .*{message}"):
            write_starter(warehouses["dbt"], tmp_path / "other.toml", [name])
