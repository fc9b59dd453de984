"""Timing whole processes, and the workloads that they are timed on."""

import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import duckdb

HERE = Path(__file__).parent
LAST_DAY = "2026-03-11"
DAY_BEFORE = "2026-03-10"
ONE_DAY = ("backfill", "--from", LAST_DAY, "--to", LAST_DAY)
TABLES = {"visits": "started_at", "orders": "ordered_at", "exposures": "exposed_at"}
PAGE = HERE.parent / "docs" / "performance.md"
SLOW_SECONDS = 80  # a peer that takes longer than this is timed once


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # peak resident memory
    cpu_seconds: float


def timed(*command: object, env: dict[str, str] | None = None) -> Timing:
    began = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.decode()}")
    scale = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    seconds = time.perf_counter() - began
    return Timing(seconds, usage.ru_maxrss / scale, usage.ru_utime + usage.ru_stime)


def median(timings: list[Timing]) -> Timing:
    middle = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
    return replace(middle, gigabytes=max(timing.gigabytes for timing in timings))


def copied(**queries: str) -> str:
    """SQL that copies the reference tables, but for those that are given a query."""
    queries = {table: f"from old.{table}" for table in TABLES} | queries
    return "".join(f"create table {table} as {query};" for table, query in queries.items())


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return str(value) if isinstance(value, date) else json.dumps(value)


class Workload:
    """A folder with a warehouse and a config, which both sides read."""

    def __init__(self, folder: Path, peer_python: str) -> None:
        self.folder, self.peer_python = folder, peer_python
        self.warehouse, self.results = folder / "warehouse.duckdb", folder / "results.duckdb"

    def generate(self, *options: object) -> "Workload":
        if not (self.folder / "ready").exists():
            timed(self.peer_python, HERE / "make_warehouse.py", self.folder, *options)
            (self.folder / "ready").touch()
        return self

    def derive(self, name: str, sql: str | None = None) -> "Workload":
        """The same config on the same warehouse, or on one that `sql` makes from it, as `old`."""
        other = Workload(self.folder.with_name(name), self.peer_python)
        other.folder.mkdir(exist_ok=True)
        (other.folder / "abstats.toml").write_text((self.folder / "abstats.toml").read_text())
        if not (other.folder / "ready").exists():
            other.warehouse.unlink(missing_ok=True)
            if sql is None:
                other.warehouse.symlink_to(self.warehouse.resolve())
            else:
                # In a process of its own: a child's peak memory starts from its parent's.
                sql = sql.replace("$folder", str(other.folder))
                code = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2])"
                attach = f"attach '{self.warehouse}' as old (read_only);"
                timed(sys.executable, "-c", code, other.warehouse, attach + sql)
            (other.folder / "ready").touch()
        return other

    @property
    def config(self) -> dict:
        return tomllib.loads((self.folder / "abstats.toml").read_text())

    def configure(self, **keys: object) -> "Workload":
        lines = (f"{key} = {toml(value)}\n" for key, value in (self.config | keys).items())
        (self.folder / "abstats.toml").write_text("".join(lines))
        return self

    def abstats(
        self, *arguments: object, fresh: bool = True, env: dict[str, str] | None = None
    ) -> Timing:
        """With `env`, under Prefect. `fresh` starts with neither results nor cache."""
        self.configure(results=self.results.name)
        if fresh:
            self.clear()
        mode = [] if env else ["--no-prefect"]
        command = [sys.executable, "-m", "abstats", *arguments, *mode, "--config", self.folder]
        return timed(*command, env=env)

    def clear(self) -> None:
        self.results.unlink(missing_ok=True)
        shutil.rmtree(self.folder / ".abstats", ignore_errors=True)

    def nights(self) -> Callable[..., Timing]:
        """Runs up to the last day but one. Each call of the result times the night after that."""
        self.abstats("run", "--date", DAY_BEFORE)
        history = shutil.copy(self.results, self.folder / "history.duckdb")

        def night(env: dict[str, str] | None = None) -> Timing:
            shutil.copy(history, self.results)
            self.abstats("run", "--date", DAY_BEFORE, fresh=False)  # drops the last day's rows
            return self.abstats("run", "--date", LAST_DAY, fresh=False, env=env)

        return night

    def peer(self, *options: object) -> Timing:
        out = self.folder / "peer.parquet"
        return timed(self.peer_python, HERE / "peer.py", self.folder, out, *options)

    def check_agreement(self, peers: "Workload | None" = None) -> None:
        """Two-arm means agree to rounding. The peer fits theta by pair, so the rest only nearly."""
        with duckdb.connect(self.results, read_only=True) as connection:
            rows = connection.sql(
                f"""
                select arms = 2 and metric <> 'order_value' as exact, count(*) - count(r.effect),
                    quantile_cont(
                        greatest(
                            abs(p.effect_lower - r.effect_lower),
                            abs(p.effect_upper - r.effect_upper)
                        ) / (p.effect_upper - p.effect_lower),
                        [0.99, 1]
                    )
                from (
                    select *, 1 + count(distinct variant) over (partition by experiment) as arms
                    from '{(peers or self).folder / "peer.parquet"}'
                ) as p
                left join (from abstats.results where dimension = 'all') as r
                    using (experiment, as_of, metric, variant)
                group by exact
                """
            ).fetchall()
        for exact, missing, (usual, worst) in rows:
            if missing or (worst > 1e-7 if exact else usual > 0.1):
                sys.exit(f"{self.folder}: {missing} rows missing; gap {worst:.2g} of an interval")


class Bench:
    """The folder of workloads, and how often to time each."""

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

    def tidy(self) -> None:
        for cache in self.folder.glob("*/.abstats"):
            shutil.rmtree(cache)


def seconds(timing: Timing) -> str:
    return f"{timing.seconds:.1f} s"


def gigabytes(timing: Timing) -> str:
    return f"{timing.gigabytes:.2f} GB"


def ratio(slower: Timing, faster: Timing) -> str:
    return f"{slower.seconds / faster.seconds:.1f}x"


def report(work: str, ours: Timing, peer: Timing | None = None) -> None:
    against = (seconds(peer), ratio(peer, ours)) if peer else ("", "")
    record(work, seconds(ours), gigabytes(ours), *against)


def record(work: str, *cells: str) -> None:
    """Print a table's row, and put it in place of the manual's row for the same work."""
    row = f"| {' | '.join([work, *cells])} |"
    print(row, flush=True)
    lines = PAGE.read_text().splitlines()
    PAGE.write_text("".join(f"{row if x.startswith(f'| {work} |') else x}\n" for x in lines))
