"""The rows that are kept between nights save time, and nothing else depends on them."""

import os
import stat
import subprocess

import numpy as np
import pytest
from filelock import FileLock

from abstats.cache.folder import Cache
from abstats.errors import AbstatsError
from tests.cache.damage import DAMAGE
from tests.kit import START, Shop, assert_same, at, day

SECRET = 123456.789


@pytest.fixture
def shop(shop):
    return shop.populate(days=12)


def folder(shop):
    return shop.folder / ".abstats" / "abstats-rows"


def files(shop):
    return {path.name for path in folder(shop).glob("*.rows")}


def blocks(shop, source="orders"):
    return [block for block in Cache(folder(shop))._all() if block.source == source]


def rows(some):
    return sum(file.arrays["key"][1] for block in some for file in block.files)


def holds(shop, number):
    return any(np.float64(number).tobytes() in path.read_bytes() for path in folder(shop).iterdir())


def assert_rebuilt(shop, last):
    """Against a backfill that has neither results nor cache."""
    other = Shop(shop.folder, **shop.config | {"results": "other.duckdb", "cache": False})
    (shop.folder / "other.duckdb").unlink(missing_ok=True)
    other.backfill(last)
    assert_same(shop.snapshot(), other.snapshot())


def test_a_night_extracts_only_its_own_day(shop):
    shop.run(4)
    before, kept = files(shop), rows(blocks(shop))
    shop.run(5)
    [(new,)] = shop.sql('select count(*) from orders where "at"::date = ?', day(5))
    assert before < files(shop) and rows(blocks(shop)) == kept + new
    assert_rebuilt(shop, 5)


def test_a_late_row_is_read_with_the_days_around_it_alone(shop, monkeypatch):
    monkeypatch.setattr("abstats.cache.blocks.BLOCK_ROWS", 1000)
    shop.sql("create or replace table orders as from orders order by hash(amount)")
    shop.run(5)
    before = files(shop)
    shop.order([(1, -3.5, 500)]).run(5)
    assert len(before) > 4 and len(before - files(shop)) == len(files(shop) - before) == 1
    assert_rebuilt(shop, 5)


def test_many_nights_leave_few_files_and_each_row_once(shop):
    for last in range(10):
        shop.run(last)
    [(count,)] = shop.sql('select count(*) from orders where "at" < ?', at(10))
    assert len(blocks(shop)) <= 5 and rows(blocks(shop)) == count
    assert_rebuilt(shop, 9)


def edit_the_metric(shop):
    shop.config["metrics"]["revenue"]["value"] = "amount * 2"


def edit_the_zone(shop):
    shop.config["timezone"] = "Asia/Seoul"


def add_a_dimension(shop):
    shop.sql("alter table exposures add country text; update exposures set country = user_id % 3")
    shop.config["exposures"]["dimensions"] = ["country"]


def filter_the_units(shop):
    shop.config["experiments"]["test"]["where"] = "user_id % 3 > 0"


def turn_ids_to_text(shop):
    """The orders' ids are unchanged, but are now matched as text."""
    shop.sql("alter table exposures alter user_id type varchar")


def start_later(shop):
    """Units now enter at what was a repeat."""
    shop.config["experiments"]["test"]["start_date"] = day(1)


def swap_two_amounts(shop):
    shop.sql("update orders set amount = 30 - amount where amount in (10, 20)")


@pytest.mark.parametrize(
    "edit",
    [
        *(swap_two_amounts, start_later, turn_ids_to_text, edit_the_metric),
        *(edit_the_zone, add_a_dimension, filter_the_units),
    ],
)
def test_rows_of_another_meaning_are_not_used(shop, edit):
    shop.order([(1, 2.5, 10), (2, 2.5, 20)]).expose([(1, "a", 0), (2, "a", 1)])
    shop.sql(
        'insert into exposures select * replace ("at" + interval 1 day as "at") from exposures'
    )
    shop.run(3)
    edit(shop)
    shop.backfill(3, force=True)
    assert_rebuilt(shop, 3)


def test_an_id_whose_case_is_corrected_is_noticed_whatever_its_collation(shop):
    shop.sql("alter table exposures alter user_id type varchar using 'u' || user_id")
    shop.sql(
        """create or replace table orders as select * replace (
            (if(user_id < 200, 'U', 'u') || user_id) collate nocase as user_id) from orders"""
    )
    shop.run(3)
    shop.sql("update orders set user_id = lower(user_id)")
    shop.run(3)
    assert_rebuilt(shop, 3)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_time(shop, damage):
    shop.run(2)
    kept = rows(blocks(shop))
    damage(folder(shop))
    shop.run(3)
    assert rows(blocks(shop)) > kept
    assert files(shop) == {f.name for block in Cache(folder(shop))._all() for f in block.files}
    assert_rebuilt(shop, 3)


@pytest.mark.parametrize("upgraded", ["id_hashing", "version"])
def test_another_version_of_polars_or_abstats_starts_again(shop, monkeypatch, upgraded):
    shop.run(2)
    before = files(shop)
    monkeypatch.setattr(f"abstats.cache.folder.{upgraded}", lambda *_: "another")
    shop.run(3)
    assert files(shop) and files(shop).isdisjoint(before)


def erase(shop):
    shop.sql("delete from orders where amount = ?", SECRET)


def erase_nearly_all(shop):
    """The results are held, so no rows are read."""
    shop.sql("delete from orders where user_id < 390")


def drop_the_table(shop):
    shop.sql("drop table orders")


def stop_reading_it(shop):
    shop.config["metrics"]["revenue"] = {"type": "mean", "source": "orders"}


def look_back_less(shop):
    shop.config["defaults"]["pre_period_days"] = 1


@pytest.mark.parametrize(
    "change", [erase, erase_nearly_all, drop_the_table, stop_reading_it, look_back_less]
)
def test_rows_that_are_gone_or_unwanted_leave_on_the_next_run(shop, change):
    shop.order([(7, -40, SECRET)]).run(5)
    assert holds(shop, SECRET)
    change(shop)
    shop.cli("run", "--date", day(5), "--no-prefect") if change is drop_the_table else shop.run(5)
    assert not holds(shop, SECRET)


@pytest.mark.parametrize(
    "fault", [{"registry": {"sql": "from missing"}}, {"dask_scheduler": "nothing://"}], ids=str
)
def test_erased_rows_leave_even_if_the_run_fails_before_it_reads(shop, fault):
    shop.order([(7, -40, SECRET)]).run(5)
    erase(shop)
    shop.config |= fault
    with pytest.raises(AbstatsError, match=next(iter(fault))):
        shop.run(5)
    assert not holds(shop, SECRET)


def test_an_experiment_that_is_long_over_keeps_no_rows(shop):
    shop.config["experiments"]["test"] = {"start_date": START, "end_date": day(3)}
    shop.run(3)
    assert files(shop)
    shop.run(60)
    shop.run(61)
    assert not files(shop)
    shop.backfill(61, force=True)
    assert not files(shop)


def test_rows_are_kept_unless_few_are_exposed_units(shop):
    shop.sql("insert into orders select o.* from orders as o, range(5)")  # 70 for each exposure
    shop.run(11)
    assert blocks(shop)
    shop.sql('insert into orders select user_id + 1000, "at", amount from orders, range(12)')
    shop.run(11)
    assert not blocks(shop)
    assert_rebuilt(shop, 11)


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_only_its_owner_reads_it_and_git_ignores_it(shop):
    shop.config["cache"] = "shared"
    (shop.folder / "shared").mkdir(0o755)
    (shop.folder / "shared" / "mine.rows").write_text("not abstats's")
    shop.run(3)
    assert stat.S_IMODE((shop.folder / "shared" / "abstats-rows").stat().st_mode) == 0o700
    subprocess.run(["git", "init", "-q", shop.folder], check=True)
    listed = subprocess.check_output(["git", "status", "-suall", "shared"], cwd=shop.folder)
    assert listed.split() == [b"??", b"shared/mine.rows"]


@pytest.mark.parametrize("cache", [False, "warehouse.duckdb/cache"])
def test_without_a_folder_nothing_is_left(shop, cache, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shop.config["cache"] = cache
    assert shop.run(3).days == 4
    assert not [*tmp_path.rglob("*.rows"), *tmp_path.glob("abstats-*")]


def test_a_dry_run_and_a_run_that_finds_it_in_use_leave_it_alone(shop):
    shop.run(2)
    before = files(shop)
    shop.order([(1, 1.5, 9)]).backfill(3, dry_run=True)
    with FileLock(folder(shop) / "lock"):
        shop.run(3)
    assert files(shop) == before
    assert_rebuilt(shop, 3)
