"""The command line as a whole process: output, exit status and what it loads."""

import os
import signal
import subprocess
import sys

import pytest

from tests.command_line import process as cli
from tests.kit import day
from tests.processes import holding, running


@pytest.fixture
def shop(shop):
    return shop.populate(lift=1.0)


def imported(*arguments):
    done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_has_examples_and_loads_nothing_heavy():
    assert "Examples:" in cli("backfill", "--help").stdout
    assert not imported("--help") & {"numpy", "polars", "duckdb", "pydantic", "prefect"}
    assert cli("--version").stdout.startswith("abstats 0.")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["bakfill"], "Did you mean 'backfill'"),
        (["run", "--dryrun"], "--dry-run"),
        (["run", "--date", "03/01/2026"], "such as 2026-03-01"),
        (["run", "--config", "nowhere.toml"], "abstats init"),
    ],
)
def test_a_mistake_gets_a_hint_and_status_2(arguments, hint):
    done = cli(*arguments)
    assert (done.returncode, hint in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_plan_run_and_show(shop):
    planned = shop.cli("run", "--date", day(7), "--dry-run").stdout
    assert "2026-03-01 to 2026-03-08  revenue  compute  missing" in planned
    assert "prefect" not in imported("run", "--date", day(7), "--no-prefect", "--config", shop.path)
    shown = cli("show", "test", env=os.environ | {"ABSTATS_CONFIG": str(shop.path)}).stdout
    assert "test, as of 2026-03-08: ship b" in shown
    assert f"{shop.arms()['b']['lift']:+.1%}" in shown
    assert "\x1b" not in planned + shown


def test_exit_status_says_how_much_failed(shop):
    shop.config["metrics"]["broken"] = {"type": "mean", "source": "orders", "value": "nope"}
    statuses = []
    for metrics in (["revenue", "broken"], ["broken"]):
        shop.config["defaults"]["metrics"] = metrics
        done = cli("backfill", "--to", day(1), "--no-prefect", "--config", shop.path)
        statuses.append((done.returncode, "metrics.broken.value" in done.stderr))
    assert statuses == [(1, True), (2, True)]


def hear_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_stops_cleanly(shop):
    command = [sys.executable, "-m", "abstats", "run", "--date", day(1), "--no-prefect"]
    with (
        holding(shop.warehouse, read_only=False),
        running(
            [*command, "--config", shop.path], stderr=subprocess.PIPE, preexec_fn=hear_ctrl_c
        ) as process,
    ):
        assert "Waiting" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), "Traceback" in process.stderr.read()) == (130, False)
