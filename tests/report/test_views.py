from datetime import date

import pytest

from abstats.store import schema
from abstats.store.store import blank_results
from abstats.warehouse.queries import fetch

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)


@pytest.fixture
def db():
    with blank_results() as connection:
        for metric, better in (("sales", "higher"), ("wait", "lower")):
            described = {"label": metric.title(), "better": better, "metric_version": "1"}
            insert(connection, "metric_versions", metric=metric, **described)
        yield connection


def insert(db, table, **row):
    places = ", ".join("?" * len(row))
    db.execute(f"insert into {table} ({', '.join(row)}) values ({places})", list(row.values()))


def experiment(db, name, decision="keep_running", variant=None, state="final", floor=0.05):
    own = {"state": state, "start_date": FIRST, "traffic_floor": floor}
    insert(db, "experiments", experiment=name, label=name.upper(), **own)
    insert(db, "decisions", experiment=name, as_of=FIRST, decision="keep_running")
    insert(db, "decisions", experiment=name, as_of=SECOND, decision=decision, variant=variant)


def arm(db, name, variant, lift=None, **more):
    row = {"as_of": SECOND, "metric": "sales", "role": "primary", "significant": False}
    row |= {"dimension": "all", "segment": "all", "is_control": variant == "a"}
    row |= {"metric_version": "1"}
    row |= {"effect": lift, "lift": lift, "shrunk_lift": lift and lift / 2}
    row |= {"overall_lift": lift and lift / 10}
    insert(db, "results", experiment=name, variant=variant, **row | more)


def test_latest_views_take_each_experiments_own_newest_day(db):
    experiment(db, "x", "ship", "b")
    insert(db, "decisions", experiment="y", as_of=FIRST, decision="invalid")
    for name, as_of, lift in [("x", FIRST, 0.1), ("x", SECOND, 0.2), ("y", FIRST, 0.3)]:
        arm(db, name, "b", lift, as_of=as_of)
        insert(db, "checks", experiment=name, as_of=as_of, statistic=lift)
    columns = "experiment, experiment_label, metric_label, decision, lift"
    assert db.sql(f"select {columns} from latest_results order by 1").fetchall() == [
        ("x", "X", "Sales", "ship", 0.2),
        ("y", None, "Sales", "invalid", 0.3),
    ]
    assert db.sql("select statistic from latest_checks order by 1").fetchall() == [(0.2,), (0.3,)]


def test_daily_results_number_the_days_and_leave_out_segments(db):
    experiment(db, "x", "ship", "b")
    arm(db, "x", "b", 0.1, as_of=FIRST)
    arm(db, "x", "b", 0.2)
    arm(db, "x", "b", 0.9, dimension="country", segment="KR")
    rows = db.sql("select day_number, lift, decision from daily_results order by 1").fetchall()
    assert rows == [(1, 0.1, "keep_running"), (2, 0.2, "ship")]


def test_programme_counts_experiments_and_sums_shipped_arms(db):
    experiment(db, "two_winners", "ship", "c")
    arm(db, "two_winners", "a")
    arm(db, "two_winners", "b", 0.1, significant=True)
    arm(db, "two_winners", "c", 0.2, significant=True)
    arm(db, "two_winners", "c", 0.7, significant=True, as_of=FIRST)
    arm(db, "two_winners", "c", 0.9, significant=True, dimension="country", segment="KR")
    arm(db, "two_winners", "c", -0.04, significant=True, metric="wait")
    for name, decision, state, lift, significant in [
        ("winner", "ship", "final", 0.06, True),
        ("loser", "do_not_ship", "final", -0.1, True),
        ("flat", "inconclusive", "final", 0.01, False),
        ("invalid", "invalid", "final", 0.5, True),
        ("live", "ship", "running", 0.5, True),
    ]:
        experiment(db, name, decision, "b" if decision == "ship" else None, state)
        arm(db, name, "b", lift, significant=significant)
    sales, wait = db.sql("from programme order by metric").fetchall()
    assert sales == pytest.approx(("sales", "Sales", "higher", 4, 2, 1, 0.5, 2, 0.026, 0.013, 2))
    assert wait == pytest.approx(("wait", "Wait", "lower", 1, 1, 0, 1.0, 1, -0.004, -0.002, 1))


def test_programme_sums_one_overall_lift_a_key_and_no_holdout(db):
    for name, lift in (("first", 0.5), ("again", 0.3), ("holdout", 0.9)):
        experiment(db, name, "ship", "b")
        arm(db, name, "b", lift)
        arm(db, name, "b", lift, metric="wait", overall_lift=None)
    db.execute("update experiments set kind = 'holdout' where experiment = 'holdout'")
    db.execute(
        f"update experiments set key = 'first', start_date = '{SECOND}' where label = 'AGAIN'"
    )
    rows = db.sql("select experiments, summed, summed_lift from programme order by metric")
    assert rows.fetchall() == [(2, 1, pytest.approx(0.03)), (2, 0, None)]


@pytest.mark.parametrize(
    ("chances", "floor", "shares"),
    [
        ([0.2, 0.8], 0, [0.2, 0.8]),
        ([0.0, 1.0], 0.05, [0.05, 0.95]),
        ([0.25, 0.75, None], 0.1, [0.1 + 0.7 / 6, 0.1 + 0.7 / 2, 0.1 + 0.7 / 3]),
        ([None, None], 0.05, [0.5, 0.5]),
        ([0.0, None, None], 0.05, [1 / 3] * 3),
        ([0.0, 0.0, 1.0], 0.4, [1 / 3] * 3),
    ],
)
def test_traffic_shares(db, chances, floor, shares):
    for name, state in [("live", "running"), ("over", "final")]:
        experiment(db, name, state=state, floor=floor)
        for variant, chance in zip("abc", chances, strict=False):
            arm(db, name, variant, chance_to_be_best=chance)
            arm(db, name, variant, chance_to_be_best=0.5, metric="wait", role="secondary")
    found = fetch(db, "from traffic_shares order by variant")["share"]
    assert found.to_list() == pytest.approx(shares)
    assert found.sum() == pytest.approx(1)


def test_an_invalid_experiment_steers_no_traffic(db):
    experiment(db, "x", "invalid", state="running")
    arm(db, "x", "a", chance_to_be_best=0.01)
    arm(db, "x", "b", chance_to_be_best=0.99)
    assert fetch(db, "from traffic_shares")["share"].to_list() == pytest.approx([0.5, 0.5])


def test_everything_in_the_file_has_a_comment(shop):
    own = "where schema_name = 'abstats'"
    relations = shop.sql(
        f"select table_name, comment from duckdb_tables() {own}"
        f" union all select view_name, comment from duckdb_views() {own}"
    )
    columns = shop.sql(f"select table_name, comment from duckdb_columns() {own}")
    for found in (relations, columns):
        assert {name for name, _ in found} == set(schema.names())
        assert [name for name, comment in found if not comment] == []


def test_views_have_their_documented_types(db):
    for name, view in schema.views(db).items():
        assert list(map(str, db.sql(f"from {name}").types)) == [f.type for f in view.fields], name
