"""abstats against hand-written SQL plus tea-tasting, as whole processes, with answers compared.

    python benchmarks/speed.py DIR --peer-python PYTHON [--repeats N] [CASE ...]

With no CASE it runs the reference workload; `wide` runs every other case.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

from harness import LAST_DAY, ONE_DAY, Timing, Workload, median, report, timed

SLOW_SECONDS = 80  # a peer that takes longer than this is timed once
TABLES = {"visits": "started_at", "orders": "ordered_at", "exposures": "exposed_at"}
COPY = "".join(f"create table {table} as from old.{table};" for table in TABLES)


class Cases:
    def __init__(self, folder: Path, peer_python: str, repeats: int) -> None:
        self.folder, self.peer_python, self.repeats = folder, peer_python, repeats
        self.base = self.generated("reference")
        self.generated("warm", "--users", 2000).abstats("backfill")  # compiles the kernels

    def generated(self, name: str, *options: object) -> Workload:
        return Workload(self.folder / name, self.peer_python).generate(*options)

    def time(self, workload: Workload, *arguments: object, **options: object) -> Timing:
        return median([workload.abstats(*arguments, **options) for _ in range(self.repeats)])

    def against_peer(self, work: str, workload: Workload, ours: tuple, *theirs: str) -> None:
        """The sides take turns, so that a machine whose speed drifts slows both alike."""
        timings, peers = [], []
        for _ in range(self.repeats):
            timings.append(workload.abstats(*ours))
            if not peers or peers[0].seconds < SLOW_SECONDS:
                peers.append(workload.peer(*theirs))
        workload.check_agreement()
        report(work, median(timings), median(peers))

    def night(self) -> None:
        base = self.base
        multi = base.derive("multi").configure(
            defaults=base.config["defaults"] | {"cuped": "multi"}
        )
        base.abstats("run", "--date", date.fromisoformat(LAST_DAY) - timedelta(1))
        history = shutil.copy(base.results, base.folder / "history.duckdb")
        timings: dict[str, list[Timing]] = defaultdict(list)
        for _ in range(self.repeats):
            timings["peer"].append(base.peer())
            timings["one day from nothing"].append(base.abstats(*ONE_DAY))
            base.check_agreement()
            timings["the same with `multi`"].append(multi.abstats(*ONE_DAY))
            shutil.copy(history, base.results)
            for work in ("the next night, with its report", "a run with nothing to do"):
                timings[work].append(base.abstats("run", "--date", LAST_DAY, fresh=False))
            base.check_agreement()
        peer = median(timings.pop("peer"))
        for work, ours in timings.items():
            report(work, median(ours), peer)

    def backfill(self) -> None:
        self.against_peer("the whole backfill", self.base, ("backfill",), "--backfill")
        multi = self.base.derive("multi")
        multi.configure(defaults=self.base.config["defaults"] | {"cuped": "multi"})
        report("the same with `multi`", self.time(multi, "backfill"))

    def prefect(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        offline = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
        env = os.environ | offline | {"PREFECT_HOME": str(self.folder.resolve() / "prefect")}
        env.pop("PREFECT_API_URL", None)
        self.base.abstats(*ONE_DAY, env=env)  # creates Prefect's database
        report("one day, temporary Prefect server", self.time(self.base, *ONE_DAY, env=env))
        env["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
        start = ["-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen([sys.executable, *start], env=env, stdout=subprocess.DEVNULL)
        try:
            for _ in range(240):
                try:
                    urllib.request.urlopen(f"{env['PREFECT_API_URL']}/health")
                    break
                except OSError:
                    time.sleep(0.5)
            for name, workload in (("one day", self.base), ("300 experiments", self._many())):
                report(f"{name}, no Prefect", self.time(workload, *ONE_DAY))
                report(f"{name}, running Prefect server", self.time(workload, *ONE_DAY, env=env))
        finally:
            server.terminate()
            server.wait()

    def text_ids(self) -> None:
        self.against_peer("32-character ids", self.generated("text", "--text-ids"), ONE_DAY)

    def _many(self) -> Workload:
        return self.generated("many", "--users", 20_000, "--experiments", 300, "--seed", 2)

    def many_experiments(self) -> None:
        self.against_peer("300 small experiments", self._many(), ONE_DAY)

    def small_experiment(self) -> None:
        sql = COPY + "delete from exposures where experiment = 'exp_000' and user_id % 50 > 0"
        workload, only = self.base.derive("small", sql), ("--only", "exp_000")
        ours = (*ONE_DAY, "--experiment", "exp_000")
        self.against_peer("one small experiment among 30", workload, ours, *only)
        workload.configure(experiments={"exp_000": workload.config["experiments"]["exp_000"]})
        self.against_peer("one small experiment alone", workload, ONE_DAY)

    def many_metrics(self) -> None:
        metrics = {
            f"m{n}": {
                "type": "mean",
                "source": "visits",
                "value": "minutes",
                "where": f"minutes > {n / 5}",
            }
            for n in range(100)
        }
        config = self.base.config
        workload = self.base.derive("metrics").configure(
            metrics=metrics,
            defaults=config["defaults"] | {"metrics": list(metrics)},
            experiments={"exp_000": config["experiments"]["exp_000"]},
        )
        report("one experiment, 100 metrics", self.time(workload, *ONE_DAY))

    def dimensions(self) -> None:
        exposures = self.base.config["exposures"] | {"dimensions": ["country", "device", "city"]}
        sql = COPY.replace(
            "exposures as from",
            "exposures as select *, 'd' || user_id % 3 as device,"
            " 'c' || floor(sqrt(user_id % 2500))::int as city from",
        )
        workload = self.base.derive("dimensions", sql).configure(exposures=exposures)
        report("three dimensions of 3, 5 and 50 values", self.time(workload, *ONE_DAY))
        report("the same, the whole backfill", workload.abstats("backfill"))

    def metric_types(self) -> None:
        config = self.base.config
        revenue = config["metrics"]["revenue"]
        metrics = {
            "week": config["metrics"]["conversion"] | {"window_days": 7},
            "capped": revenue | {"cap_quantile": 0.99},
            "p90": config["metrics"]["minutes"] | {"type": "quantile", "quantile": 0.9},
            "funnel": {"type": "funnel", "steps": ["visits", "engaged", "conversion"]},
        }
        workload = self.base.derive("types").configure(
            metrics=config["metrics"] | metrics,
            defaults=config["defaults"] | {"metrics": list(metrics)},
        )
        report("a window, a cap, a quantile and a funnel", self.time(workload, *ONE_DAY))
        report("the same, the whole backfill", workload.abstats("backfill"))

    def parquet(self) -> None:
        sql = "".join(
            f"copy old.{table} to '$folder/{table}.parquet';"
            f"create view {table} as from '$folder/{table}.parquet';"
            for table in TABLES
        )
        workload = self.base.derive("parquet", sql)
        config = workload.config
        for keys in (config["exposures"], *config["sources"].values()):
            keys["file"] = f"{keys.pop('table')}.parquet"
        self.against_peer("Parquet sources", workload.configure(**config), ONE_DAY)

    def bot(self) -> None:
        sql = COPY + (
            "insert into visits select (select mode(user_id) from exposures),"
            " timestamp '2026-01-01' + to_seconds(i * 6), 0.1, 1 from range(1000000) as t(i)"
        )
        self.against_peer("a bot with a million rows", self.base.derive("bot", sql), ONE_DAY)

    def two_years(self) -> None:
        """Ten consecutive copies of 70 days, each with 50 experiments of its own."""
        short = self.generated("quarter", "--users", 50_000, "--experiments", 50, "--seed", 3)
        renamed = {"exposures": ", k || '_' || experiment as experiment"}
        sql = "".join(
            f"create table {table} as select t.* replace"
            f" ({time} - to_days(70 * k::int) as {time}{renamed.get(table, '')})"
            f" from old.{table} as t, range(10) as r(k) order by {time};"
            for table, time in TABLES.items()
        )
        experiments = {
            f"{k}_{name}": keys
            | {key: keys[key] - timedelta(70 * k) for key in keys if "date" in key}
            for k in range(10)
            for name, keys in short.config["experiments"].items()
        }
        workload = short.derive("years", sql).configure(experiments=experiments)
        self.against_peer("500 past experiments, last days", workload, ("backfill", "--final-only"))
        report("the same, every day", workload.abstats("backfill"))

    def tenfold(self) -> None:
        """Ten times the users, made a day at a time."""
        sql = "".join(f"create table {table} as from old.{table} limit 0;" for table in TABLES)
        sql += "".join(
            f"insert into {table} select t.* replace (xor(user_id, k << 40) as user_id)"
            f" from old.{table} as t, range(10) as r(k)"
            f" where {time}::date = date '2026-01-01' + {day} order by {time};"
            for table, time in TABLES.items()
            for day in range(70)
        )
        workload = self.base.derive("tenfold", sql).configure(memory_limit="4GB")
        report('ten times the users, `memory_limit = "4GB"`', workload.abstats(*ONE_DAY))

    def analyze(self) -> None:
        sql = "".join(
            "copy (select i as id, ['a', 'b'][1 + i % 2] as arm, hash(i) % 5000 / 100 as before,"
            " round(before + random() * 20, 2) as spend, (random() < 0.1)::int as bought"
            f" from range(10000000) as t(i)) to '$folder/units.{kind}';"
            for kind in ("parquet", "csv")
        )
        folder = self.base.derive("units", sql).folder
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
                f"`analyze`, 10M rows of {kind}",
                median([timed(*ours) for _ in range(self.repeats)]),
                median([timed(self.peer_python, "-c", theirs) for _ in range(self.repeats)]),
            )


REFERENCE = ["night", "backfill", "prefect"]
WIDE = ["text_ids", "many_experiments", "small_experiment", "many_metrics", "dimensions"]
WIDE += ["metric_types", "parquet", "bot", "two_years", "analyze", "tenfold"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where workloads are made, and kept")
    parser.add_argument("cases", nargs="*", help=", ".join(["wide", *REFERENCE, *WIDE]))
    parser.add_argument("--peer-python", required=True, help="one that has tea-tasting")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    cases = Cases(arguments.folder.resolve(), arguments.peer_python, arguments.repeats)
    print("| work | abstats | memory | peer | ratio |\n|---|---|---|---|---|")
    for name in WIDE if arguments.cases == ["wide"] else arguments.cases or REFERENCE:
        getattr(cases, name)()


if __name__ == "__main__":
    main()
