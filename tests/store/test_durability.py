"""Kills, full disks, locks and simultaneous runs."""

import resource
import signal
import subprocess
import sys
import time

import duckdb
import polars as pl
import pytest

from abstats import AbstatsError
from tests.kit import START, assert_same, day
from tests.processes import holding, running

NAMES = [f"test{number}" for number in range(4)]

# A backfill that commits after each experiment, and says when it is about to.
BACKFILL = """
import sys, abstats, abstats.incremental.plan
from abstats.store.changes import Changes
abstats.incremental.plan._CHUNK_DAYS = 1
apply = Changes.apply
Changes.apply = lambda *given, **named: (print(flush=True), apply(*given, **named))
abstats.backfill(sys.argv[1], to_date="2026-03-06")
"""


@pytest.fixture
def shop(shop):
    shop.config["experiments"] = {name: {"start_date": START} for name in NAMES}
    return shop.populate(experiments=NAMES)


def own(snapshot, name):
    return {table: rows.filter(experiment=name) for table, rows in snapshot.items()}


def test_a_kill_leaves_each_experiment_old_or_new_and_the_next_run_resumes(shop):
    shop.backfill(5)
    old = shop.snapshot()
    shop.sql("update orders set amount = amount * 2 + user_id")
    pristine = shop.warehouse.read_bytes()
    shop.backfill(5)
    new = shop.snapshot()

    for commit, delay in [(1, 0.0), (2, 0.03), (3, 0.08), (3, 0.15)]:
        shop.warehouse.write_bytes(pristine)
        with running(
            [sys.executable, "-c", BACKFILL, shop.path], stdout=subprocess.PIPE
        ) as process:
            for _ in range(commit):
                process.stdout.readline()
            time.sleep(delay)
            process.kill()
        found, waiting = shop.snapshot(), []
        for name in NAMES:
            if (
                own(found, name)["results"]["mean"].sum()
                < 1.5 * own(old, name)["results"]["mean"].sum()
            ):
                waiting.append(name)
            assert_same(own(found, name), own(old if name in waiting else new, name))
        assert len(waiting) <= len(NAMES) - commit + 1
        resumed = shop.backfill(5).work.filter(metric="revenue")
        assert resumed["experiment"].to_list() == waiting
        assert_same(shop.snapshot(), new)


@pytest.mark.parametrize(("room", "said"), [(16_384, "earlier results stand"), (999, "set cache")])
def test_a_full_disk_leaves_earlier_results_whole(shop, room, said):
    shop.backfill(3)
    before = shop.snapshot()

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = shop.cli("backfill", "--to", day(5), "--no-prefect", preexec_fn=fill_disk)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert said in done.stderr
    assert_same(shop.snapshot(), before)
    assert shop.backfill(5).days == 8


@pytest.mark.parametrize(("results", "read_only"), [(None, True), ("results.duckdb", False)])
@pytest.mark.slow
def test_work_that_a_lock_keeps_out_is_exported_kept_and_published_next_time(
    shop, results, read_only
):
    shop.config |= {"export": "exports", "lock_wait_seconds": 0.5}
    shop.config |= {"results": results} if results else {}
    path = shop.folder / (results or "warehouse.duckdb")
    shop.run(2)
    with holding(path, read_only) as dashboard:
        for night in (3, 4):
            with pytest.raises(AbstatsError, match=rf"PID {dashboard.pid}\b.*results are kept"):
                shop.run(night)
        exported = pl.read_parquet(shop.folder / "exports" / "results.parquet")
        assert exported["as_of"].n_unique() == 5
    assert shop.run(4).work.is_empty()
    with duckdb.connect(path, read_only=True) as connection:
        assert connection.sql("select count(*) from abstats.results").fetchall() == [
            (exported.height,)
        ]


def test_a_run_waits_for_the_lock_and_says_who_holds_it(shop):
    command = [sys.executable, "-m", "abstats", "backfill", "--to", day(2), "--no-prefect"]
    with (
        holding(shop.warehouse, read_only=True) as dashboard,
        running([*command, "--config", shop.path], stderr=subprocess.PIPE) as process,
    ):
        assert f"PID {dashboard.pid}" in process.stderr.readline()
        dashboard.terminate()
        assert process.wait() == 0
    assert shop.sql("select count(*) from abstats.decisions") == [(12,)]


def test_two_runs_at_once_do_the_work_once(shop):
    command = [sys.executable, "-m", "abstats", "backfill", "--to", day(5), "--no-prefect"]
    command += ["--config", shop.path]
    with running(command) as first, running(command) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    results = shop.table("results")
    assert (results.height, results["run_id"].n_unique()) == (4 * 6 * 2, 1)


def test_a_connection_left_open_in_the_same_program_is_named(shop):
    with duckdb.connect(shop.warehouse), pytest.raises(AbstatsError, match="in this program"):
        shop.run(1)
