"""Timing whole processes, and the workloads that they are timed on."""

import json
import os
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb

HERE = Path(__file__).parent
LAST_DAY = "2026-03-11"
ONE_DAY = ("backfill", "--from", LAST_DAY, "--to", LAST_DAY)


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # peak resident memory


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
    return Timing(time.perf_counter() - began, usage.ru_maxrss / scale)


def median(timings: list[Timing]) -> Timing:
    seconds = sorted(timing.seconds for timing in timings)[len(timings) // 2]
    return Timing(seconds, max(timing.gigabytes for timing in timings))


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + " }"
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
        """Results go to a file of their own, so that starting from nothing is deleting it."""
        self.configure(results=self.results.name)
        if fresh:
            self.results.unlink(missing_ok=True)
        mode = [] if env else ["--no-prefect"]
        command = [sys.executable, "-m", "abstats", *arguments, *mode, "--config", self.folder]
        return timed(*command, env=env)

    def peer(self, *options: object) -> Timing:
        out = self.folder / "peer.parquet"
        return timed(self.peer_python, HERE / "peer.py", self.folder, out, *options)

    def check_agreement(self) -> None:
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
                    from '{self.folder / "peer.parquet"}'
                ) as p
                left join (from abstats.results where dimension = 'all') as r
                    using (experiment, as_of, metric, variant)
                group by exact
                """
            ).fetchall()
        for exact, missing, (usual, worst) in rows:
            if missing or (worst > 1e-7 if exact else usual > 0.1):
                sys.exit(f"{self.folder}: {missing} rows missing; gap {worst:.2g} of an interval")


def report(work: str, ours: Timing, peer: Timing | None = None) -> None:
    against = f"{peer.seconds:.1f} s | {peer.seconds / ours.seconds:.1f}x" if peer else "| "
    print(f"| {work} | {ours.seconds:.1f} s | {ours.gigabytes:.2f} GB | {against} |", flush=True)
