"""Shards on a real Dask scheduler with two worker processes, and work divided to fit in memory."""

import contextlib
import subprocess
import sys

import pytest

from abstats.config.project import load_project
from abstats.engine import loading as shards
from abstats.errors import AbstatsError, TransientError
from abstats.incremental.request import Request
from abstats.pipeline import Runner, execute, measure
from abstats.warehouse.workers import open_workers
from tests.kit import DAY_TABLES, ORDERS, REVENUE, START, assert_same, day
from tests.processes import free_port, running

TABLES = (*DAY_TABLES, "interactions")


@pytest.fixture
def shop(shop):
    shop.populate(units=2000, experiments=["test", "other"])
    shop.sql("alter table exposures add country text; update exposures set country = user_id % 3")
    shop.config["exposures"]["dimensions"] = ["country"]
    # Each user also has two cards, one of them shared, and pays with them.
    shop.sql(
        """create table links as select user_id, unnest([user_id, -user_id // 3]) as card,
            "at" + to_days(user_id::int % 3 - 1) as "at", user_id % 5 as size from exposures;
        create view payments as select * replace (-user_id as user_id) from orders"""
    )
    shop.config["identities"] = ORDERS | {"table": "links"}
    shop.config["identities"]["unit"] = {"user": "user_id", "card": "card"}
    cards = {"table": "links", "unit": "card", "time": "at", "columns": ["size"]}
    shop.config["attributes"] = {"cards": cards}
    shop.config["sources"]["payments"] = ORDERS | {"table": "payments", "unit": {"card": "user_id"}}
    shop.config["defaults"]["covariates"] = ["size", "country"]
    shop.config["metrics"] |= {
        "paid": REVENUE | {"source": "payments"},
        "capped": REVENUE | {"cap_quantile": 0.9},
        "typical": REVENUE | {"type": "quantile", "quantile": 0.5},
    }
    shop.config["defaults"]["metrics"] = ["revenue", "capped", "typical", "paid"]
    phases = [{"from": begins, "split": {"a": 1, "b": 1}} for begins in (START, day(3))]
    shop.config["experiments"]["other"] = {"phases": phases}
    later = {"key": "test", "trigger": "paid", "kind": "holdout", "measure_from": day(2)}
    shop.config["experiments"]["later"] = {"start_date": START} | later
    shop.backfill(5)
    return shop


@contextlib.contextmanager
def cluster():
    from distributed import Client

    port = free_port()
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"stderr": subprocess.DEVNULL}
    worker = [*dask, "worker", address, *local, "--nthreads", "1", "--no-nanny"]
    with (
        running([*dask, "scheduler", "--port", port, *local], **quiet) as scheduler,
        running(worker, **quiet) as first,
        running(worker, **quiet) as second,
    ):
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2)
        yield address, scheduler, first, second


def backfill_while_killing(process, shop):
    class Killing(Runner):
        def call(self, stage, *inputs, on=()):
            if stage is measure:
                process.kill()
            return stage(*inputs)

    return execute(load_project(shop.path), Request("backfill", day(5), force=True), Killing())


def test_a_cluster_gives_the_local_results_if_a_worker_dies_and_else_says_what_failed(
    shop, monkeypatch
):
    monkeypatch.setenv("VIEWED", "orders")
    shop.config["setup"] = "create temp view viewed as from ${VIEWED}"  # each worker must run it
    shop.config["sources"]["orders"]["table"] = "viewed"
    shop.backfill(5)
    local = shop.snapshot(TABLES)
    with cluster() as (address, scheduler, first, second):
        monkeypatch.setenv("SCHEDULER", address)  # which the workers lack, and do not need
        shop.config["dask_scheduler"] = "${SCHEDULER}"
        assert shop.backfill(5, force=True).days == 18
        assert_same(shop.snapshot(TABLES), local)
        assert backfill_while_killing(first, shop).days == 18

        monkeypatch.setenv("ONLY_HERE", "orders")
        shop.config["sources"]["orders"]["table"] = "${ONLY_HERE}"
        with pytest.raises(AbstatsError, match=r"On the Dask worker .* ONLY_HERE is not set"):
            shop.backfill(5)
        shop.config["sources"]["orders"]["table"] = "viewed"

        with (
            pytest.raises(TransientError, match="lost the Dask scheduler"),
            open_workers(load_project(shop.path)) as workers,
        ):
            monkeypatch.setattr("abstats.warehouse.dask_workers._WAIT_SECONDS", 0.5)
            with pytest.raises(TransientError, match="has no workers"):
                backfill_while_killing(second, shop)
            scheduler.kill()
            list(workers.map(abs, [1], 0))
    assert_same(shop.snapshot(TABLES), local)


def test_work_in_the_smallest_pieces_gives_the_results_of_work_done_whole(shop, monkeypatch):
    whole = shop.snapshot(TABLES)
    monkeypatch.setattr(shards, "_SHARD_BYTES", 100_000)
    monkeypatch.setattr(shards, "_HELD_SHARE", 1e-5)
    monkeypatch.setattr("abstats.engine.jobs._MOST_CELLS", 150)
    monkeypatch.setattr("abstats.engine.jobs.ROUND_METRICS", 3)
    monkeypatch.setattr("abstats.engine.unit_counts._MOST_COUNTS", 20)
    monkeypatch.setattr("abstats.incremental.plan._CHUNK_CELLS", 1)
    shop.backfill(5, force=True)
    assert_same(shop.snapshot(TABLES), whole)
