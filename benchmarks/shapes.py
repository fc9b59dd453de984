"""Workloads of other shapes than the reference's: wider, narrower, longer or dearer to read."""

import os
import sys
import tempfile
from datetime import timedelta
from unittest import mock

from harness import ONE_DAY, TABLES, Bench, copied, median, report, timed


def text_ids(bench: Bench) -> None:
    bench.against_peer("32-character ids", bench.generated("text", "--text-ids"), ONE_DAY)


def many_experiments(bench: Bench) -> None:
    many = bench.generated("many", "--users", 20_000, "--experiments", 300, "--seed", 2)
    bench.against_peer("300 experiments on 20,000 users", many, ONE_DAY)


def small_experiment(bench: Bench) -> None:
    sql = copied() + "delete from exposures where experiment = 'exp_000' and user_id % 50 > 0"
    workload, only = bench.base.derive("small", sql), ("--only", "exp_000")
    ours = (*ONE_DAY, "--experiment", "exp_000")
    bench.against_peer(
        "one small experiment, with its overlap with 29 others", workload, ours, *only
    )
    workload.configure(experiments={"exp_000": workload.config["experiments"]["exp_000"]})
    bench.against_peer("one small experiment alone", workload, ONE_DAY)


def many_metrics(bench: Bench) -> None:
    metrics = {
        f"m{n}": {
            "type": "mean",
            "source": "visits",
            "value": "minutes",
            "where": f"minutes > {n / 5}",
        }
        for n in range(100)
    }
    config = bench.base.config
    workload = bench.base.derive("metrics").configure(
        metrics=metrics,
        defaults=config["defaults"] | {"metrics": list(metrics)},
        experiments={"exp_000": config["experiments"]["exp_000"]},
    )
    report("one experiment, 100 metrics", bench.time(workload, *ONE_DAY))


def dimensions(bench: Bench) -> None:
    exposures = bench.base.config["exposures"] | {"dimensions": ["country", "device", "city"]}
    sql = copied(
        exposures="select *, 'd' || user_id % 3 as device,"
        " 'c' || floor(sqrt(user_id % 2500))::int as city from old.exposures"
    )
    workload = bench.base.derive("dimensions", sql).configure(exposures=exposures)
    report("three dimensions of 3, 5 and 50 values", bench.time(workload, *ONE_DAY))
    report("the same dimensions, the whole backfill", workload.abstats("backfill"))


def metric_types(bench: Bench) -> None:
    config = bench.base.config
    revenue = config["metrics"]["revenue"]
    metrics = {
        "week": config["metrics"]["conversion"] | {"window_days": 7},
        "capped": revenue | {"cap_quantile": 0.99},
        "p90": config["metrics"]["minutes"] | {"type": "quantile", "quantile": 0.9},
        "funnel": {"type": "funnel", "steps": ["visits", "engaged", "conversion"]},
    }
    workload = bench.base.derive("types").configure(
        metrics=config["metrics"] | metrics,
        defaults=config["defaults"] | {"metrics": list(metrics)},
    )
    report("a window, a cap, a quantile and a funnel", bench.time(workload, *ONE_DAY))
    report("the same metrics, the whole backfill", workload.abstats("backfill"))


def parquet(bench: Bench) -> None:
    sql = "".join(
        f"copy old.{table} to '$folder/{table}.parquet';"
        f"create view {table} as from '$folder/{table}.parquet';"
        for table in TABLES
    )
    workload = bench.base.derive("parquet", sql)
    config = workload.config
    for keys in (config["exposures"], *config["sources"].values()):
        keys["file"] = f"{keys.pop('table')}.parquet"
    bench.against_peer("Parquet sources", workload.configure(**config), ONE_DAY)


def bot(bench: Bench) -> None:
    sql = copied() + (
        "insert into visits select (select mode(user_id) from exposures),"
        " timestamp '2026-01-01' + to_seconds(i * 6), 0.1, 1 from range(1000000) as t(i)"
    )
    bench.against_peer("a bot with a million rows", bench.base.derive("bot", sql), ONE_DAY)


def two_years(bench: Bench) -> None:
    """Ten consecutive copies of 70 days, each with 50 experiments of its own."""
    short = bench.generated("quarter", "--users", 50_000, "--experiments", 50, "--seed", 3)
    renamed = {"exposures": ", k || '_' || experiment as experiment"}
    sql = "".join(
        f"create table {table} as select t.* replace"
        f" ({time} - to_days(70 * k::int) as {time}{renamed.get(table, '')})"
        f" from old.{table} as t, range(10) as r(k) order by {time};"
        for table, time in TABLES.items()
    )
    experiments = {
        f"{k}_{name}": keys | {key: keys[key] - timedelta(70 * k) for key in keys if "date" in key}
        for k in range(10)
        for name, keys in short.config["experiments"].items()
    }
    workload = short.derive("years", sql).configure(experiments=experiments)
    bench.against_peer(
        "500 past experiments over two years on 50,000 users, last days",
        workload,
        ("backfill", "--final-only"),
    )
    report("the same experiments, every day", workload.abstats("backfill"))


def analyze(bench: Bench) -> None:
    sql = "".join(
        "copy (select i as id, ['a', 'b'][1 + i % 2] as arm, hash(i) % 5000 / 100 as before,"
        " round(before + random() * 20, 2) as spend, (random() < 0.1)::int as bought"
        f" from range(10000000) as t(i)) to '$folder/units.{kind}';"
        for kind in ("parquet", "csv")
    )
    folder = bench.base.derive("units", sql).folder
    options = ["--variant", "arm", "--control", "a", "--metric", "spend:before"]
    for kind in ("parquet", "csv"):
        path = folder / f"units.{kind}"
        ours = [
            sys.executable,
            "-m",
            "abstats",
            "analyze",
            path,
            *options,
            "--metric",
            "bought",
        ]
        theirs = (
            "import polars as pl, tea_tasting as tt;"
            "metrics = {'spend': tt.Mean('spend', 'before'), 'bought': tt.Mean('bought')};"
            "tt.Experiment(metrics, variant='arm')"
            f".analyze(pl.read_{kind}({str(path)!r}))"
        )
        report(
            f"`analyze`, 10M rows in a .{kind} file",
            median([timed(*ours) for _ in range(bench.repeats)]),
            median([timed(bench.peer_python, "-c", theirs) for _ in range(bench.repeats)]),
        )


def expensive_query(bench: Bench) -> None:
    """Visits pass through a window function, as a model that drops duplicates has them do."""
    sql = copied(raw_visits="from old.visits") + (
        "drop table visits; create view visits as from raw_visits"
        " qualify row_number() over (partition by user_id, started_at) = 1"
    )
    workload = bench.base.derive("expensive", sql)
    bench.against_peer("a source that is a view with a window function", workload, ONE_DAY)
    report("the same view, the next night", workload.nights()())


def first_run(bench: Bench) -> None:
    with (
        tempfile.TemporaryDirectory() as kernels,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=kernels),
    ):
        ours = bench.base.abstats(*ONE_DAY)
    report("the first run after an install", ours, bench.base.peer())


CASES = [
    *(text_ids, parquet, bot, expensive_query, first_run, many_experiments, two_years),
    *(small_experiment, many_metrics, dimensions, metric_types, analyze),
]
