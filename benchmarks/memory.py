"""Peak memory under `memory_limit = "500MB"`, on the workloads that strain it most."""

import shutil
import sys
from datetime import date, timedelta

import duckdb
from harness import LAST_DAY, Bench, Timing, Workload, gigabytes, record, seconds, timed

LIMIT = "500MB"
LAST = date.fromisoformat(LAST_DAY)


def memory(bench: Bench) -> None:
    small = bench.generated("memory", "--users", 20_000)
    for work, workload in (
        ("200,000 users over a year, a dimension of 90,000 values", _many_values(small)),
        ("20,000 users over two years, a quantile, a cap and 30 segments", _ranked(small)),
        ("100 metrics in 30 experiments on 20,000 users", _many_metrics(small)),
    ):
        _record(work, workload.configure(memory_limit=LIMIT).abstats("backfill"))
    _record("a night while a reader holds a million rows of results", _held(workload))


def _record(work: str, timing: Timing) -> None:
    record(work, seconds(timing), gigabytes(timing))


def _long(small: Workload, name: str, users: int, days: int, values: int, visits: int) -> Workload:
    """One experiment, which users enter at a steady rate."""
    first = LAST - timedelta(days - 1)

    def moment(rows: int, before: int = 0) -> str:
        step = (days + before) * 86_400_000_000 // rows
        return f"timestamp '{first - timedelta(before)}' + to_microseconds(i * {step})"

    workload = small.derive(
        name,
        f"""
        create table exposures as
        select 'long' as experiment, i as user_id, {moment(users)} as exposed_at,
            if(hash(i, 'arm') % 2 = 0, 'control', 'b') as variant,
            'c' || hash(i, 'city') % {values} as city
        from range({users}) as t(i);
        create table visits as
        select (hash(i) % {users})::bigint as user_id, {moment(visits, 28)} as started_at,
            round(-5 * ln((1 + hash(i, 'minutes') % 1000000) / 1e6), 2) as minutes
        from range({visits}) as t(i)
        """,
    )
    config = workload.config
    return workload.configure(
        exposures=config["exposures"] | {"dimensions": ["city"]},
        sources={"visits": config["sources"]["visits"]},
        metrics={name: config["metrics"][name] for name in ("minutes", "visits")},
        defaults={"metrics": ["minutes", "visits"]},
        experiments={"long": {"start_date": first, "end_date": LAST, "control": "control"}},
    )


def _many_values(small: Workload) -> Workload:
    return _long(small, "memory_cities", users=200_000, days=365, values=90_000, visits=5_000_000)


def _ranked(small: Workload) -> Workload:
    workload = _long(small, "memory_ranked", users=20_000, days=730, values=30, visits=3_000_000)
    minutes = workload.config["metrics"]["minutes"]
    metrics = {
        "capped": minutes | {"cap_quantile": 0.99},
        "p90": minutes | {"type": "quantile", "quantile": 0.9},
    }
    return workload.configure(metrics=metrics, defaults={"metrics": list(metrics)})


def _many_metrics(small: Workload) -> Workload:
    minutes = small.config["metrics"]["minutes"]
    metrics = {f"m{n}": minutes | {"where": f"minutes > {n / 5}"} for n in range(100)}
    return small.derive("memory_metrics").configure(
        metrics=metrics, defaults={"metrics": list(metrics)}
    )


def _held(workload: Workload) -> Timing:
    """A night on those results and five copies of them, which stand for earlier experiments."""
    copy = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1])
for table in ("results", "checks", "decisions", "days_since_exposure", "computed"):
    connection.execute(f'''
        insert into abstats.{table} select t.* replace (k || experiment as experiment)
        from abstats.{table} as t, range(5) as r(k);
        delete from abstats.{table} where as_of = '{sys.argv[2]}'
    ''')
"""
    timed(sys.executable, "-c", copy, workload.results, LAST)
    report = workload.configure(lock_wait_seconds=0).folder / "report"
    shutil.rmtree(report, ignore_errors=True)
    night = [sys.executable, "-m", "abstats", "run", "--date", LAST, "--no-prefect"]
    with duckdb.connect(workload.results, read_only=True):
        # The run exits with 2, having kept its results and drawn the report.
        timing = timed("sh", "-c", '"$@"; test $? = 2', "sh", *night, "--config", workload.folder)
    if not (report / "index.html").exists():
        sys.exit(f"{workload.folder}: the night drew no report")
    shutil.rmtree(workload.folder / f".{workload.results.name}.abstats")
    return timing


CASES = [memory]
