"""How the cost grows with the look-back, the users and the workers."""

import time
from statistics import median as middle

from harness import ONE_DAY, TABLES, Bench, Timing, copied, gigabytes, median, record, seconds


def look_back(bench: Bench) -> None:
    """The events of the 112 days before the reference's are copies of its own."""
    earlier = {
        table: f"select t.* replace ({at} - to_days(70 * k::int) as {at})"
        f" from old.{table} as t, range(3) as r(k)"
        f" where t.{at} - to_days(70 * k::int) >= date '2026-01-01' - 112 order by 2"
        for table, at in TABLES.items()
        if table != "exposures"
    }
    long = bench.base.derive("look_back", copied(**earlier))
    long.configure(defaults={"metrics": long.config["defaults"]["metrics"]})
    multi = bench.base.derive("multi")
    multi.configure(defaults=multi.config["defaults"] | {"cuped": "multi"})
    nights = [workload.nights() for workload in (bench.base, multi, long)]
    rounds = [[night() for night in nights] for _ in range(bench.repeats)]
    classic, short, default = map(median, zip(*rounds, strict=True))
    _compare("the next night with `multi`, looking back 28 days", short, classic)
    _compare("the next night with the defaults: `multi`, looking back 112 days", default, classic)


def tenfold(bench: Bench) -> None:
    """Ten times the users, made a day at a time. It is timed once."""
    sql = "".join(f"create table {table} as from old.{table} limit 0;" for table in TABLES)
    sql += "".join(
        f"insert into {table} select t.* replace (xor(user_id, k << 40) as user_id)"
        f" from old.{table} as t, range(10) as r(k)"
        f" where {at}::date = date '2026-01-01' + {day} order by {at};"
        for table, at in TABLES.items()
        for day in range(70)
    )
    workload = bench.base.derive("tenfold", sql).configure(memory_limit="4GB")
    usual = bench.time(bench.base, *ONE_DAY)
    work = 'one day from nothing, for ten times the users, with `memory_limit = "4GB"`'
    _compare(work, workload.abstats(*ONE_DAY), usual)


def dask(bench: Bench) -> None:
    one, four = (_cpu_on_cluster(bench, workers) for workers in (1, 4))
    work = "one day from nothing on four Dask workers: all processes' CPU, against one worker"
    record(work, f"{four:.1f} s", "", f"{one:.1f} s", f"{four / one:.2f}")


def _cpu_on_cluster(bench: Bench, workers: int) -> float:
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):

        def used() -> float:
            """By the workers, and by the scheduler, which is in this process."""
            return sum(client.run(time.process_time).values()) + time.process_time()

        workload = bench.base.derive("dask").configure(dask_scheduler=cluster.scheduler_address)
        workload.abstats(*ONE_DAY)  # the workers load their libraries
        totals = []
        for _ in range(bench.repeats):
            workload.clear()
            before = used()
            totals.append(workload.abstats(*ONE_DAY).cpu_seconds + used() - before)
        return middle(totals)


def _compare(work: str, ours: Timing, usual: Timing) -> None:
    multiple = f"{ours.seconds / usual.seconds:.2f}"
    record(work, seconds(ours), gigabytes(ours), seconds(usual), multiple)


CASES = [look_back, tenfold, dask]
