"""A small loss of rows restates results. A large one keeps them until it is undone or accepted."""

import polars as pl
import pytest

from abstats.errors import RunFailedError
from abstats.incremental.losses import Count, Day, Stake, Tally
from tests.kit import ORDERS, START, Shop, assert_same, at, day

PURGE = f"delete from orders where \"at\" < '{at(2)}'"
OLD_PURGE = f"delete from orders where \"at\" < '{at(-12.5)}' and user_id % 50 > 0"


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Before any run, while the experiment is live, and once it is final."""
    folder = tmp_path_factory.mktemp("shops")
    shop = Shop(folder / "shop")
    shop.populate(units=600)
    shop.sql("create table visits as from orders; create table archive as from orders")
    shop.config["sources"]["visits"] = ORDERS | {"table": "visits"}
    shop.config["metrics"]["visits"] = {"type": "mean", "source": "visits"}
    shop.config["defaults"] |= {"metrics": ["revenue", "visits"], "pre_period_days": 28}
    live, final = shop.copy(folder / "live"), shop.copy(folder / "final")
    live.run(4)
    final.config["experiments"]["test"]["end_date"] = day(4)
    final.run(8)
    return {"shop": shop, "live": live, "final": final}


@pytest.fixture
def shop(shops, tmp_path):
    return shops["shop"].copy(tmp_path / "shop")


@pytest.fixture
def live(shops, tmp_path):
    return shops["live"].copy(tmp_path / "live")


@pytest.fixture
def final(shops, tmp_path):
    return shops["final"].copy(tmp_path / "final")


def stored(shop, first=0, last=4):
    """Whole rows, with the run that computed them."""
    within = pl.col("as_of").is_between(day(first), day(last))
    tables = (shop.table(name).filter(within) for name in ("results", "decisions", "checks"))
    return [rows.sort(pl.all()).rows() for rows in tables]


def outcomes(summary):
    return set(summary.work["status"])


def restore(shop, table="orders"):
    shop.sql(f"create or replace table {table} as from archive")


def assert_equals_a_rebuild(shop, to):
    rebuilt = Shop(shop.folder / "rebuilt", **shop.config)
    rebuilt.warehouse.write_bytes(shop.warehouse.read_bytes())
    rebuilt.sql("drop schema abstats cascade")
    rebuilt.backfill(to)
    assert_same(shop.snapshot(), rebuilt.snapshot())


@pytest.mark.parametrize(
    ("most", "left", "is_large"),
    [
        ([1000] * 5, [900] * 5, True),
        ([1000] * 5, [901] + [900] * 4, False),
        ([60] + [1000] * 9, [6] + [1000] * 9, True),
        ([60] + [1000] * 9, [7] + [1000] * 9, False),
        ([49, 49], [0, 49], False),
        ([4, 6], [0, 0], True),
        ([4, 5], [0, 0], False),
        ([], [], False),
    ],
)
def test_the_size_of_a_large_loss(most, left, is_large):
    tally = Tally("", dict(enumerate(map(Count, most, left, most))))
    assert bool(Stake(range(10), range(10), 9, True).large_loss("orders", tally)) == is_large


@pytest.mark.parametrize(
    "loss",
    [
        f"{PURGE} and user_id % 50 > 0",
        f"delete from orders where \"at\"::date = '{day(2)}'",
        "delete from orders where user_id % 6 = 0",
        "update orders set user_id = null where user_id % 2 = 0",
        "delete from orders",
        "delete from orders where user_id % 2 = 0; insert into orders from orders",
    ],
)
@pytest.mark.slow
def test_a_large_loss_holds_a_live_experiment_until_the_rows_return(live, loss):
    before = stored(live)
    live.sql(loss)
    assert outcomes(live.backfill(5, force=True)) == {"kept", "source_expired", "computed"}
    assert stored(live) == before
    assert {(r["status"], r["mean"]) for r in live.arms().values()} == {("source_expired", None)}
    assert live.arms("visits")["b"]["status"] == "ok"
    assert live.check("deleted_rows", "orders")["message"] in live.decision()["reason"]

    restore(live)
    assert set(live.run(5).work.select("from_day", "reason").rows()) == {
        (day(5), "was source_expired")
    }
    assert (live.arms()["b"]["status"], stored(live)) == ("ok", before)


@pytest.mark.slow
def test_the_run_names_the_table_the_days_the_counts_and_the_remedy_and_exits_0(live):
    [(lost,)] = live.sql('select count(*) from orders where "at" >= ? and "at" < ?', at(0), at(2))
    live.sql(PURGE)
    done = live.cli("run", "--date", day(5), "--no-prefect", env={"COLUMNS": "400"})
    message = f"orders has lost {lost} of the {lost} rows that it had from 2026-03-01 to 2026-03-02"
    assert (done.returncode, "kept" in done.stdout, message in done.stdout) == (0, True, True)
    assert "--accept-deletions" in live.check("deleted_rows", "orders")["message"]

    assert live.cli("run", "--date", day(5), "--no-prefect", "--accept-deletions").returncode == 0
    assert outcomes(live.run(6)) == {"computed"}
    assert_equals_a_rebuild(live, 6)


def test_lost_exposures_expire_every_metric_and_no_other_experiment(shop):
    shop.populate(units=600, experiments=["other"], seed=1)
    shop.config["experiments"]["other"] = {"start_date": START}
    shop.run(4)
    shop.sql("delete from exposures where experiment = 'test'")
    shop.run(5)
    assert shop.arms("visits", experiment="test")["a"]["status"] == "source_expired"
    assert shop.arms(experiment="other")["b"]["status"] == "ok"


def test_a_loss_in_a_secondary_metrics_source_leaves_the_decision(live):
    live.sql("delete from visits")
    live.run(5)
    assert live.arms("visits")["b"]["status"] == "source_expired"
    assert live.check("deleted_rows", "visits")["status"] == "warn"
    assert live.decision()["decision"] != "invalid"


def test_small_losses_add_up_and_new_days_do_not_water_them_down(live):
    live.sql(f"delete from orders where user_id % 16 = 0 and \"at\" < '{at(5)}'")
    assert outcomes(live.run(4)) == {"computed"}
    live.sql(f"delete from orders where user_id % 16 = 1 and \"at\" < '{at(5)}'")
    for night in (4, 7):
        assert "kept" in outcomes(live.run(night))


def remove_duplicates(shop):
    shop.sql("insert into orders select orders.* from orders, range(15)")
    shop.run(4)
    shop.sql("create or replace table orders as select distinct * from orders")


def remove_many_duplicates(shop):
    """Enough rows a day that only a sample of them is compared."""
    shop.sql(
        """insert into orders select i % 600, timestamp '2026-03-01' + to_seconds(i * 7), 1
        from range(60000) as r(i), range(2) as copy(n) where n = 0 or i % 3 = 0;
        insert into orders select 1, timestamp '2026-03-02 01:00', 1 from range(9000)"""
    )
    shop.run(4)
    shop.sql("create or replace table orders as select distinct * from orders")


def narrow_the_query(shop):
    shop.config["sources"]["orders"] |= {"table": None, "sql": "from orders where amount > 30"}


def correct_the_zone(shop):
    shop.config["sources"]["orders"]["timezone"] = "America/Los_Angeles"


def erase_some_people(shop):
    shop.sql("delete from orders where user_id % 20 = 0; delete from exposures where user_id < 9")


def erase_the_first_to_enter(shop):
    shop.sql('delete from exposures where "at" in (select "at" from exposures order by 1 limit 4)')


@pytest.mark.parametrize(
    "correct",
    [
        *(remove_duplicates, remove_many_duplicates, narrow_the_query, correct_the_zone),
        *(erase_some_people, erase_the_first_to_enter),
    ],
)
@pytest.mark.slow
def test_corrections_restate(live, correct):
    correct(live)
    assert outcomes(live.run(5)) == {"computed"}
    assert_equals_a_rebuild(live, 5)


def test_a_daily_tables_rows_are_not_duplicates_for_sharing_a_day(shop):
    shop.sql("""create or replace table orders as
        select user_id, "at"::date as "at", amount, i from orders, range(4) as r(i)""")
    shop.run(4)
    shop.sql("delete from orders where i > 1")
    assert "kept" in outcomes(shop.run(4))


def test_emptying_a_table_whose_clock_was_detected_is_no_edit(shop):
    shop.sql("""update orders set "at" = date_trunc('day', "at")""")
    shop.run(4)
    shop.sql("delete from orders")
    assert outcomes(shop.run(4)) == {"kept"}


def rename_the_metric(shop):
    shop.config["metrics"]["sales"] = shop.config["metrics"].pop("revenue")
    shop.config["defaults"]["metrics"] = ["sales", "visits"]


def rename_everything(shop):
    rename_the_metric(shop)
    shop.sql("alter table orders rename to facts")
    shop.config["sources"]["facts"] = shop.config["sources"].pop("orders") | {"table": "facts"}
    shop.config["metrics"]["sales"]["source"] = "facts"


def take_the_metric_out(shop):
    shop.config["defaults"]["metrics"] = ["visits"]


def swap_the_control(shop):
    shop.config["defaults"]["control"] = "b"


def move_the_dates(shop):
    shop.config["experiments"]["test"] = {"start_date": day(3), "end_date": day(5)}


def mistype_the_year(shop):
    shop.config["experiments"]["test"] = {"start_date": day(-365), "end_date": day(-361)}


@pytest.mark.parametrize(
    "edit",
    [
        *(rename_the_metric, rename_everything, take_the_metric_out, narrow_the_query),
        *(swap_the_control, move_the_dates, mistype_the_year),
    ],
)
@pytest.mark.slow
def test_no_edit_restates_a_final_experiment_whose_purge_has_not_even_been_seen(final, edit):
    before = stored(final, -400, 9), final.table("experiments")
    final.sql(PURGE)
    edit(final)
    assert outcomes(final.backfill(60, force=True)) == {"kept"}
    assert stored(final, -400, 9) == before[0]
    assert final.table("experiments").equals(before[1])


@pytest.mark.parametrize("edit", [narrow_the_query, rename_everything])
@pytest.mark.slow
def test_an_edit_lifts_no_hold_and_rows_that_return_under_a_new_name_do(live, edit):
    before = stored(live)
    live.sql(PURGE)
    live.run(5)
    edit(live)
    live.run(6)
    assert (stored(live), live.decision()["decision"]) == (before, "invalid")
    if edit is rename_everything:
        restore(live, "facts")
        live.run(6)
        assert_equals_a_rebuild(live, 6)


@pytest.mark.parametrize(("seen", "asked"), [(8, 4), (4, 60)])
def test_a_finished_experiment_is_not_live_for_the_day_that_it_is_seen_on(shop, seen, asked):
    shop.config["experiments"]["test"]["end_date"] = day(4)
    shop.run(seen)
    shop.sql(PURGE)
    rename_everything(shop)
    assert outcomes(shop.backfill(asked)) == {"kept"}


def test_a_renamed_table_keeps_the_counts_of_days_that_were_not_asked_for(final):
    rename_everything(final)
    final.backfill(1)
    final.sql(f"delete from facts where \"at\"::date = '{day(3)}'")
    assert outcomes(final.backfill(9)) == {"kept"}


def test_renaming_a_metric_whose_table_was_dropped_keeps_final_decisions(final):
    before = stored(final)
    final.sql("drop table orders")
    rename_the_metric(final)
    with pytest.raises(RunFailedError, match="orders"):
        final.backfill(9)
    assert stored(final) == before
    restore(final)
    final.run(9)
    assert_equals_a_rebuild(final, 9)


@pytest.mark.parametrize("left", [Day(0, 0, 0), Day(300, 200, 1)])
def test_format_1s_count_of_rows_with_no_id_outlives_no_hold(left):
    count = Count(900, 900, None).after(left)
    assert (count.most, count.rows) == (900, left.rows)
    assert count.after(Day(900, 600, 2)) == Count(600, 600, 2)


def test_a_live_experiment_loses_the_days_outside_its_dates_and_keeps_the_rest(live):
    before = stored(live, 1)
    live.sql(PURGE)
    live.config["experiments"]["test"]["start_date"] = day(1)
    live.run(4)
    assert stored(live) == before
    live.config["experiments"]["test"]["start_date"] = day(2)  # past the loss
    live.run(4)
    assert live.arms()["b"]["status"] == "ok"
    live.config["experiments"]["test"]["start_date"] = START
    assert "kept" in outcomes(live.run(4))


def test_a_new_experiment_over_purged_days_is_held_and_is_accepted_alone(final):
    before = stored(final)
    final.populate(units=600, experiments=["late"], seed=1).sql(PURGE)
    final.config["experiments"]["late"] = {"start_date": START}
    assert "source_expired" in outcomes(final.run(8, experiments="late"))
    assert outcomes(final.run(8, experiments="late", accept_deletions=True)) == {"computed"}
    assert outcomes(final.run(8)) == {"kept"}
    assert all(set(old) <= set(now) for old, now in zip(before, stored(final), strict=True))


def test_half_a_load_on_the_last_night_is_made_good_however_late(live):
    live.config["experiments"]["test"]["end_date"] = day(5)
    live.sql("delete from orders where user_id % 2 = 0")
    for night in (9, 10, 80):
        live.run(night)
    assert (live.decision()["state"], live.arms()["b"]["status"]) == ("final", "source_expired")
    restore(live)
    live.run(81)
    assert live.arms()["b"]["status"] == "ok"


def test_losing_the_oldest_history_restates_nothing_until_it_returns(live):
    before = stored(live)
    live.sql(OLD_PURGE)
    assert live.run(4).work.is_empty()
    live.sql('delete from orders where "at" < ?', at(-11.5))
    assert set(live.run(5).work["reason"]) == {"missing"}
    assert (stored(live), live.arms()["b"]["status"]) == (before, "ok")

    restore(live)
    assert live.run(5).work.select("metric", "from_day").rows() == [("revenue", day(5))]
    assert_equals_a_rebuild(live, 5)


def test_a_purge_of_history_that_spares_a_few_rows_of_quiet_days_restates_nothing(shop):
    shop.sql('delete from orders where "at" < ? and hash("at") % 20 > 0', at(-10))
    shop.run(4)
    shop.sql('delete from orders where "at" < ? and user_id % 20 > 0', at(-12.5))
    assert shop.run(4).work.is_empty()


def test_a_correction_in_the_history_that_is_left_still_restates(live):
    live.sql(OLD_PURGE)
    live.run(4)
    live.sql('update orders set amount = amount * 2 where "at"::date = ?', day(-3))
    assert live.run(4).days == 5


def test_losing_an_early_exposure_with_the_oldest_days_restates_nothing(shop):
    shop.expose([(1, "a", -400.5)]).run(4)
    shop.sql('delete from exposures where "at" < ?', at(-90))
    assert shop.run(4).work.is_empty()
    assert shop.run(4).work.is_empty()


@pytest.mark.parametrize(("cut", "seen_before", "fails"), [(3, 0, 1), (2, 0, 0), (3, 1, 0)])
@pytest.mark.slow
def test_tables_that_are_first_seen_with_one_late_beginning(shop, cut, seen_before, fails):
    if seen_before:
        shop.run(4)
    for table in ("orders", "exposures"):
        shop.sql(f'delete from {table} where "at" < ?', at(cut))
    for night in (6, 7):
        shop.run(night, accept_deletions=True)
        assert (shop.check("source_freshness", "exposure table")["status"] == "fail") == fails
        assert (shop.decision()["decision"] == "invalid") == fails
