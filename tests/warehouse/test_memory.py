"""DuckDB gets the memory that a query needs, up to `memory_limit`."""

import time

import pytest

from abstats.cache.folder import open_cache
from abstats.config.project import load_project
from abstats.engine.loading import load_shards
from abstats.engine.unit_counts import count_units
from abstats.errors import AbstatsError
from abstats.tools.subjects import from_experiment
from abstats.warehouse.connection import connect
from abstats.warehouse.memory import sparing
from abstats.warehouse.queries import fetch
from abstats.warehouse.reader import open_warehouse
from abstats.warehouse.workers import Workers, local_threads


@pytest.fixture
def shop(shop):
    """A view that needs some hundreds of megabytes, which cannot wait on disk."""
    shop.expose([(1, "a", 0.1)]).sql("""
        create view orders as
        select i % 600000 user_id, timestamp '2026-03-01 12:00:01' "at", median(i) amount
        from range(1200000) r(i) group by all""")
    return shop


@pytest.mark.slow
def test_a_hungry_view_gets_more(shop):
    shop.config["memory_limit"] = "2GB"
    shop.backfill(0)
    assert shop.arms()["a"]["mean"] == 300_001


def test_a_reading_that_runs_out_starts_again(shop):
    """As on a Dask worker, whose connection has not grown while fingerprinting."""
    with open_warehouse(load_project(shop.path)) as warehouse, open_cache(None) as cache:
        subject = from_experiment(warehouse, "test")
        needs = [(subject.inputs, [subject.experiment.primary], subject.experiment.first_day)]
        warehouse.connection.execute("set memory_limit = '128MB'")
        assert load_shards(subject.warehouse, cache, needs).ask(count_units)


def test_running_out_names_the_limit_and_no_metric(shop):
    shop.config["memory_limit"] = "256MB"
    shop.sql("""
        create or replace view orders as
        select 1 user_id, timestamp '2026-03-01 12:00:01' "at", median(i) amount
        from range(50000000) r(i)""")
    with pytest.raises(AbstatsError, match=r"^Out of memory.*memory_limit, which is 0.256 GB") as e:
        shop.backfill(0)
    assert "revenue" not in str(e.value)


def test_answers_do_not_pile_up_behind_a_slow_caller():
    begun, memory = [], 500_000_000
    answers = Workers().map(lambda item: begun.append(item) or item, range(20), memory)
    for taken, answer in enumerate(answers):
        time.sleep(0.005)
        assert answer == taken and len(begun) <= taken + 1 + local_threads(memory)
    assert len(begun) == 20


def test_a_spared_connection_gets_what_a_query_needs_and_then_its_limit_back():
    limit = "select current_setting('memory_limit')"
    with connect(None) as connection:
        before = fetch(connection, limit).item()
        with sparing(connection):
            assert fetch(connection, limit).item() == "122.0 MiB"
            hungry = "select median(i) from range(20_000_000) r(i)"
            assert fetch(connection, hungry).item() == 9_999_999.5
        assert fetch(connection, limit).item() == before
