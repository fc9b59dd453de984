"""The headline figures: the reference workload, with and without Prefect."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator

from harness import (
    LAST_DAY,
    ONE_DAY,
    Bench,
    Timing,
    gigabytes,
    median,
    ratio,
    record,
    report,
    seconds,
)


def night(bench: Bench) -> None:
    nightly, env = bench.base.derive("nightly"), _temporary_server(bench)
    next_night = nightly.nights()
    peers, timings = [], defaultdict(list)
    for _ in range(bench.repeats):
        peers.append(bench.base.peer())
        for own in (None, env):
            timings["one day from nothing"].append(bench.base.abstats(*ONE_DAY, env=own))
            bench.base.check_agreement()
            timings["the next night, with its report"].append(next_night(own))
            idle = nightly.abstats("run", "--date", LAST_DAY, fresh=False, env=own)
            timings["a run with nothing to do"].append(idle)
    nightly.check_agreement(bench.base)
    for work, ours in timings.items():
        _headline(work, ours, median(peers))


def backfill(bench: Bench) -> None:
    envs = [None, _temporary_server(bench)] * bench.repeats
    ours = [bench.base.abstats("backfill", env=env) for env in envs]
    peer = bench.base.peer("--backfill")
    bench.base.check_agreement()
    _headline("the whole backfill", ours, peer)


def running_server(bench: Bench) -> None:
    next_night = bench.base.nights()
    with _server(_temporary_server(bench)) as env:
        timings = [next_night(env) for _ in range(bench.repeats)]
    report("the next night, on a running Prefect server", median(timings))


def _headline(work: str, ours: list[Timing], peer: Timing) -> None:
    """Runs without Prefect alternate with those of the default command."""
    plain, default = median(ours[::2]), median(ours[1::2])
    cells = (f"{seconds(one)} | {ratio(peer, one)}" for one in (plain, default))
    record(work, seconds(peer), *cells, gigabytes(plain))


def _temporary_server(bench: Bench) -> dict[str, str]:
    offline = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    env = os.environ | offline | {"PREFECT_HOME": str(bench.folder / "prefect")}
    env.pop("PREFECT_API_URL", None)
    bench.generated("warm").abstats(*ONE_DAY, env=env)  # creates Prefect's database
    return env


@contextlib.contextmanager
def _server(env: dict[str, str]) -> Iterator[dict[str, str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = env | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    start = ["-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen([sys.executable, *start], env=env, stdout=subprocess.DEVNULL)
    try:
        for _ in range(240):
            try:
                urllib.request.urlopen(f"{env['PREFECT_API_URL']}/health")
                break
            except OSError:
                time.sleep(0.5)
        yield env
    finally:
        server.terminate()
        server.wait()


CASES = [night, backfill, running_server]
