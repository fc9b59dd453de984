"""`abstats init` on warehouses that are named in different ways."""

import tomllib
from datetime import date, timedelta

import duckdb
import pytest
from pytest import approx

import abstats
from abstats import AbstatsError
from abstats.config.calendar import Calendar
from abstats.config.project import load_project
from abstats.tools.demo.project import make_demo
from abstats.tools.init.write import write_starter
from abstats.tools.validate import check_project
from tests import kit

# 400 units enter over five days, and those with an odd number are treated.
UNITS = """create temp table u as select range as n, range % 2 = 1 as treated,
    timestamp '2026-03-01 09:00' + to_days((range // 80)::int) as t from range(400);"""


def start(folder, sql, name="warehouse.duckdb"):
    with duckdb.connect(folder / name) as connection:
        connection.execute(UNITS + sql)
    return init(folder / name, folder / "abstats.toml")


def init(warehouse, config):
    write_starter(warehouse, config)
    found = check_project(load_project(config))
    assert (found.errors, found.warnings) == ([], [])
    return tomllib.loads(config.read_text(encoding="utf-8"))


def means(folder, metric):
    abstats.run(folder)
    rows = abstats.results(folder).filter(metric=metric, dimension="all")
    return dict(rows.select("variant", "mean").rows())


def test_init_check_and_run_in_a_row(tmp_path):
    shop = kit.Shop(tmp_path).populate(experiments=("one", "two"))
    for command in (["init", "warehouse.duckdb"], ["check"], ["run", "--no-prefect"]):
        done = kit.cli(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    text = (tmp_path / "abstats.toml").read_text()
    experiment = tomllib.loads(text)["experiments"]["one"]
    assert [experiment[k] for k in ("start_date", "end_date", "control")] == [
        kit.day(0),
        kit.day(7),
        "a",
    ]
    again = kit.cli("init", "warehouse.duckdb", cwd=tmp_path)
    assert again.returncode == 2 and (tmp_path / "abstats.toml").read_text() == text
    write_starter(shop.warehouse, tmp_path / "second.toml")  # the results are not sources
    assert (tmp_path / "second.toml").read_text() == text


def test_the_demos_warehouse(tmp_path):
    config, _ = make_demo(tmp_path)
    written = tomllib.loads(config.read_text())
    found = init(tmp_path / "warehouse.duckdb", tmp_path / "else" / "abstats.toml")
    assert set(found["experiments"]) == set(written["experiments"])
    for name, experiment in written["experiments"].items():
        guess = found["experiments"][name]
        for key in ("start_date", "end_date", "unit_type", "cluster", "phases"):
            assert guess.get(key) == experiment.get(key)


def test_odd_names_other_schemas_and_views(tmp_path):
    found = start(
        tmp_path,
        """create schema shop;
        create table shop.shop."AB ""Assign.ments" as
            select 'it''s "new"' || chr(10) || '\\é' as "Test Name",
            'c' || n as "Customer ID",
            if(treated, 'B #1', 'Hold out' || chr(10) || 'baseline') as "Group",
            t + interval 90 day as updated_at, t as "Assigned At" from u;
        create table log as select n, t from u where treated or n % 4 = 0;
        create view shop.shop."Sales 2026" as select n as order_id, 'c' || n as "customerId",
            t as "when", 10.0 as "Total ""net"" €", 2 as "order", 'red' as variant from log;
        create table gone (a int); create view broken as from gone; drop table gone;""",
        "shop.duckdb",
    )
    assert list(found["experiments"]) == ['it\'s "new"\n\\é']
    assert found["exposures"]["time"] == "Assigned At"
    assert means(tmp_path, "revenue") == approx({"Hold out\nbaseline": 5, "B #1": 10})


def test_one_experiment_with_unix_times_and_named_events(tmp_path):
    found = start(
        tmp_path,
        """create table banner_test as
            select n as uid, treated::int as bucket, epoch_ms(t) as ts from u;
        create table users as select n as user_id, t as created_at from u;
        create table events as select n::varchar as user_id, (t + interval 1 hour)::varchar as time,
            if(n % 4 = 1, 'purchase', 'it''s a view') as event_name from u;""",
    )
    assert found["experiments"]["banner_test"]["split"] == {"0": 1, "1": 1}
    assert (list(found["sources"]), found["defaults"]["primary_metric"]) == (["events"], "purchase")
    assert means(tmp_path, "purchase") == approx({"0": 0, "1": 0.5})


def test_outcomes_on_the_exposure_rows(tmp_path):
    start(
        tmp_path,
        """create table ab_data as select n as user_id, t::date as day,
            if(treated, 'treatment', 'control') as "group", (n % 8 = 1)::int as converted from u""",
    )
    assert means(tmp_path, "converted") == approx({"control": 0, "treatment": 0.25})


def test_dates_and_splits_are_written_only_where_clear(tmp_path):
    recent = Calendar().yesterday() - timedelta(4)
    found = start(
        tmp_path,
        f"""create table exposures as
        select 'uneven' as experiment, n as user_id, if(n % 3 = 0, 'on', 'off') as variant, t from u
        union all select 'uneven', 1, 'off', '2099-01-01' union all select 'uneven', 2, null, null
        union all select 'rollout', n, 'on', t from u
        union all select 'strangers', -1 - n, treated::varchar, t from u
        union all select 'mail', n, treated::varchar, '2026-03-01 08:00' from u
        union all select 'live', n, treated::varchar,
            t + to_days({(recent - kit.START).days}) from u;
        create table orders as select n as user_id, t + to_days(d::int) as t from u,
            (values (0), ({(recent - kit.START).days})) days(d);""",
    )["experiments"]
    ends = {name: keys.get("end_date") for name, keys in found.items()}
    assert ends == {"uneven": date(2026, 3, 5), "mail": date(2026, 3, 28), "live": None}
    assert "split" not in found["uneven"] and found["uneven"]["control"] == "off"


def test_nothing_looks_like_exposures(tmp_path):
    with pytest.raises(AbstatsError, match=r"No table looks like exposures.*Found: orders"):
        start(tmp_path, "create table orders as select n as user_id, n % 3 as variant_id, t from u")
    assert not (tmp_path / "abstats.toml").exists()


@pytest.mark.parametrize("name", ["missing.duckdb", "text.duckdb", "text.csv"])
def test_not_a_warehouse(tmp_path, name):
    if name.startswith("text"):
        (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(AbstatsError, match=name):
        write_starter(tmp_path / name, tmp_path / "abstats.toml")


@pytest.mark.parametrize(
    ("control", "third", "ignored"),
    [
        ("control", "false", True),
        ("control", "off", True),
        ("a", "undefined", True),
        ("red", "off", False),
    ],
)
def test_a_variant_that_means_not_in_the_test_is_ignored(tmp_path, control, third, ignored):
    config = start(
        tmp_path,
        f"""create table exposures as
            select n user_id, if(treated, 'blue', '{control}') variant, t exposed_at from u
            union all select n, '{third}', t - interval 9 day from u where n % 20 = 1;
        create table orders as select n user_id, t + interval 1 hour ordered_at from u""",
    )
    [experiment] = config["experiments"].values()
    assert config["exposures"].get("ignore_variants") == ([third] if ignored else None)
    assert experiment.get("split") == ({control: 1, "blue": 1} if ignored else None)
    assert experiment["control"] == (control if ignored else third)


def test_lost_units_are_not_taken_for_the_plan(tmp_path):
    with duckdb.connect(tmp_path / "w.duckdb") as connection:
        connection.execute(
            """create table exposures as select range as user_id,
                if(range % 25 < 13, 'a', 'b') as variant,
                timestamp '2026-03-01' + to_seconds(range * 9) as t from range(30000);
            create table orders as select user_id, t from exposures where user_id % 7 = 0"""
        )
    told = write_starter(tmp_path / "w.duckdb", tmp_path / "abstats.toml")
    assert "15,600 in a, 14,400 in b is near 50/50" in told[-1]
    abstats.run(tmp_path)
    assert abstats.results(tmp_path, "latest_decisions")["decision"].to_list() == ["invalid"]


def test_each_experiment_gets_its_own_id_and_design(tmp_path):
    found = start(
        tmp_path,
        """create table dim_users as select n as user_id, n // 10 as company_id from u;
        create table exposures as select 'by_' || basis as experiment, n // 2 as user_id,
            n as anonymous_id, 'page' || (own % 2 + n % 10 * 2) as page,
            if(own % 2 = 0, 'a', 'b') as variant, t
        from u, (values ('user', n // 2), ('device', n), ('company', n // 20)) x(basis, own)
        union all select 'by_user', 1, 2, '', 'b', '2026-02-01'
        union all select 'rolled_out', n, n, '', if(treated or n >= 240, 'b', 'a'), t from u;
        create table trial_started as select n as user_id, n % 3 as cohort, t from u;
        create table orders as select n // 2 as user_id, n as anonymous_id, t from u""",
    )
    designs = {n: (e.get("unit_type"), e.get("cluster")) for n, e in found["experiments"].items()}
    assert designs == {
        "by_user": (None, None),
        "by_device": ("device", None),
        "by_company": (None, "company_id"),
        "rolled_out": (None, None),
    }
    assert found["experiments"]["by_user"]["start_date"] == kit.day(0)
    assert found["experiments"]["rolled_out"]["end_date"] == kit.day(2)
    assert list(found["sources"]) == ["orders", "trial_started"]


def test_visitors_are_not_users_whose_numbers_overlap(tmp_path):
    start(
        tmp_path,
        """create table ab_test as select n as visitor_id, treated as variant, t from u;
        create table sessions as select n as visitor_id, n + 1 as user_id, t from u;
        create table orders as select n + 1 as user_id, t + interval 1 hour as t
            from u where treated""",
    )
    assert means(tmp_path, "conversion") == {"false": 0, "true": 1}


def test_one_event_from_several_sources_counts_each_order_once(tmp_path):
    def orders(schema, device, where):
        return f"""create schema {schema}; create table {schema}.ORDER_COMPLETED as
            select n ID, {device} ANONYMOUS_ID, 'u' || n USER_ID, t + interval 1 hour "TIMESTAMP",
            n ORDER_ID, '5' TOTAL from u where {where};"""

    start(
        tmp_path,
        orders("web", "'d' || n", "n < 100")
        + orders("server", "'made up ' || n", "n >= 100 and treated")
        + orders("ios", "'d' || n", "n > 300 and treated")
        + """create table web.IDENTIFIES as
            select 'd' || n ANONYMOUS_ID, 'u' || n USER_ID, t "TIMESTAMP" from u;
        create table web.EXPERIMENT_VIEWED as
            select 'd' || n ANONYMOUS_ID, treated VARIATION_ID, t "TIMESTAMP" from u""",
    )
    assert means(tmp_path, "revenue") == approx({"false": 1.25, "true": 5})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["json", "json::varchar", "map(varchar, varchar)"])
def test_a_log_with_its_properties_in_one_column(tmp_path, kind):
    start(
        tmp_path,
        f"""create table log as select n as device_id, t as event_time,
            '1.' || n % 3 as version_name, '$exposure' as event_type,
            map {{'flag_key': 'new', 'variant': treated::text}}::{kind} as event_properties from u
        union all select n, t, '1', 'Purchase', map {{'$revenue': '3'}}::{kind}
            from u where treated""",
    )
    assert means(tmp_path, "revenue") == approx({"false": 0, "true": 3})


def test_only_what_an_experiment_can_use_is_proposed(tmp_path):
    found = start(
        tmp_path,
        """create table exposures as select 'new' as experiment, n as device_id,
            treated as variant, t from u
        union all select 'old', n, treated, t - interval 200 day from u;
        create table logins as select n as device_id, n as user_id, t + interval 1 hour as t from u;
        create table users as select n as user_id, 'plan ' || n % 3 as plan from u;
        create table subscription_started as select n as user_id, t + interval 2 hour as t,
            9 as mrr from u where treated""",
    )
    assert list(found["experiments"]) == ["new"] and "attributes" not in found
    assert means(tmp_path, "revenue") == approx({"false": 0, "true": 9})


@pytest.mark.parametrize(("column", "is_mixed"), [("total", True), ("total_usd", False)])
def test_revenue_in_several_currencies_is_pointed_out(tmp_path, column, is_mixed):
    start(
        tmp_path,
        f"""create table exposures as select n as user_id, treated as variant, t from u;
        create table orders as select n as user_id, t, 5 as {column},
            if(n < 9, 'JPY', 'USD') as currency from u""",
    )
    text = (tmp_path / "abstats.toml").read_text()
    assert ("CHECK THIS: it adds up JPY and USD" in text) == is_mixed


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("2026-03-0{day}/{table}.parquet", "*/orders.parquet"),
        ("2026030{day}_{table}.parquet", "????????_orders.parquet"),
        ("{table}/data_{day}bcdef01-23.parquet", "orders/*.parquet"),
    ],
)
def test_which_files_make_a_table(tmp_path, path, pattern):
    with duckdb.connect() as connection:
        connection.execute(UNITS)
        for table, column in [("exposures", "treated as variant"), ("orders", "5 as amount")]:
            for day in range(1, 6):
                file = tmp_path / path.format(table=table, day=day)
                file.parent.mkdir(exist_ok=True)
                rows = f"select n as user_id, t, {column} from u where day(t) = {day}"
                connection.execute(f"copy ({rows}) to '{file}'")
    found = init(tmp_path, tmp_path / "abstats.toml")
    assert found["sources"]["orders"]["file"] == pattern


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("n as user_id, treated as variant, t from u where false", "no rows"),
        ("n as user_id, treated, t from u", "named like a variant"),
        ("n as user_id, treated as variant, strftime(t, '%d/%m/%Y') as t from u", "of timestamps"),
        ("n, treated as variant, t from u", "named like an id"),
    ],
)
def test_what_a_table_of_exposures_lacks(tmp_path, query, cause):
    with pytest.raises(AbstatsError, match=f"exposures: has .*{cause}"):
        start(tmp_path, f"create table exposures as select {query}")
