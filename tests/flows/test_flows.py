"""The flows on a real Prefect server, with a real process worker."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.kit import at, day
from tests.processes import free_port, running, wait_for

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]


@pytest.fixture
def shop(shop):
    return shop.populate()


class Server:
    def __init__(self, api):
        self.client = httpx.Client(base_url=api, timeout=60)

    def get(self, path):
        return self._send("GET", path)

    def post(self, path, **body):
        return self._send("POST", path, json=body)

    def _send(self, method, path, **options):
        # The server answers 503 while its SQLite file is busy, and Prefect's own client retries.
        def answer():
            response = self.client.request(method, path, **options)
            return response.status_code != 503 and response

        return wait_for(answer).raise_for_status().json()

    def trigger(self, deployment, **body):
        found = self.get(f"/deployments/name/{deployment}")
        return self.post(f"/deployments/{found['id']}/create_flow_run", **body)["id"]

    def outcome(self, run):
        def ended():
            state = self.get(f"/flow_runs/{run}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

        return wait_for(ended)

    def assert_completes(self, run):
        state = self.outcome(run)
        assert state["type"] == "COMPLETED", state["message"]

    def newest_run(self):
        started = {"start_time": {"is_null_": False}}
        return self.post("/flow_runs/filter", flow_runs=started, sort="START_TIME_DESC")[0]["id"]

    def of_run(self, kind, run):
        return self.post(f"/{kind}/filter", flow_runs={"id": {"any_": [run]}})


@pytest.mark.slow
def test_both_deployments_run_on_a_process_worker(shop, prefect_server, tmp_path):
    server = Server(prefect_server)
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    environment = os.environ | {
        "ABSTATS_CONFIG": str(shop.path),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.DEVNULL}
    worker = [*PREFECT, "worker", "start", "--pool", "abstats", "--type", "process", "--limit", "1"]
    with running(worker, **options):
        wait_for(lambda: server.get("/work_pools/abstats"), ignoring=httpx.HTTPError)
        subprocess.run([*PREFECT, "deploy", "--all"], check=True, **options)
        [schedule] = server.get("/deployments/name/abstats-nightly/nightly")["schedules"]
        assert schedule["schedule"]["cron"] == "0 4 * * *"
        schema = server.get("/deployments/name/abstats-backfill/backfill")[
            "parameter_openapi_schema"
        ]
        assert schema["properties"]["force"]["type"] == "boolean"

        # Due at 04:00 on the fourth day, and started long after: it computes up to the third.
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{at(3 + 1 / 6)}Z"}}
        late = server.trigger("abstats-nightly/nightly", state=due)
        server.assert_completes(late)
        assert shop.decision()["as_of"] == day(2)

        filled = server.trigger("abstats-backfill/backfill", parameters={"to_date": str(day(6))})
        server.assert_completes(filled)
    assert shop.table("decisions").height == 7
    tasks = {"select", "record", "report"}
    tasks |= {f"{stage}: test" for stage in ("plan", "read", "measure", "conclude", "publish")}
    wait_for(lambda: {task["name"] for task in server.of_run("task_runs", late)} == tasks)
    artifacts = {a["key"]: a["data"] for a in server.of_run("artifacts", late)}
    assert "Computed 3 days of 1 experiment" in artifacts["abstats-run-summary"]
    assert "test" in artifacts["abstats-digest"]
    assert artifacts[None] == 100  # the progress bar


def test_a_failed_metric_fails_the_flow_run_after_the_rest_is_written(shop, prefect_server):
    shop.config["metrics"]["broken"] = {"type": "mean", "source": "orders", "value": "nope"}
    shop.populate(experiments=["{other}"], seed=1)
    shop.config["experiments"]["{other}"] = {"start_date": day(0), "metrics": ["broken"]}
    done = shop.cli("run", "--date", day(2))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    server = Server(prefect_server)
    run = server.newest_run()
    state = server.outcome(run)
    assert (state["type"], "Failed: {other}.\nmetrics.broken" in state["message"]) == (
        "FAILED",
        True,
    )
    logs = server.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}, "level": {"ge_": 40}})
    assert "Experiment {other} failed: metrics.broken" in str(logs)
    assert shop.arms()["b"]["status"] == "ok"


# The nightly flow, saying in which task each stage's work is done, with a bug in the last.
SPYING = """
import sys
from abstats.flows import nightly
from prefect import runtime
from abstats.engine import reading
from abstats.incremental import planning
from abstats.report import site
from abstats.store.store import Store

def spy(owner, name, work=None):
    work = work or getattr(owner, name)
    def told(*arguments, **options):
        print(name, "in", runtime.task_run.name)
        return work(*arguments, **options)
    setattr(owner, name, told)

spy(planning, "plan_batch"), spy(reading, "read_rows"), spy(reading.Reading, "measure")
spy(Store, "publish"), spy(site, "write_any_report", lambda *arguments, url: {}["bug"])
nightly(sys.argv[1], "2026-03-03")
"""


def test_tasks_carry_the_work_and_a_bug_is_not_retried(shop, prefect_server):
    done = subprocess.run([sys.executable, "-c", SPYING, shop.path], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "plan_batch in plan: test",
        "read_rows in read: test",
        "measure in measure: test",
        "publish in publish: test",
        "publish in record",
        "write_any_report in report",
        "publish in None",  # the failure's trace in `runs`
    ]
    assert "KeyError: 'bug'" in done.stderr
    assert set(shop.table("runs")["status"]) == {"computed", "failed"}


def test_a_passing_fault_is_retried(shop, prefect_server):
    shop.config["export"] = "exports"
    blocked = shop.folder / "exports" / ".results.partial"
    blocked.mkdir(parents=True)
    server = Server(prefect_server)
    command = [sys.executable, "-m", "abstats", "backfill", "--to", day(1), "--config", shop.path]
    with running(command) as process:
        retry = {"level": {"ge_": 20}}
        wait_for(
            lambda: (
                "Retry 1/2" in str(server.post("/logs/filter", logs=retry, sort="TIMESTAMP_DESC"))
            )
        )
        blocked.rmdir()
        assert process.wait() == 0
    assert (shop.folder / "exports" / "results.parquet").exists()


def test_an_unreachable_server_gets_a_message(shop):
    environment = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    done = shop.cli("run", "--date", day(2), env=environment)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "--no-prefect" in done.stderr


def test_serve_starts_a_server_and_runs_the_nightly_flow(shop, tmp_path):
    port = free_port()
    server = Server(f"http://127.0.0.1:{port}/api")
    environment = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    command = [sys.executable, "-m", "abstats", "serve", "--port", port, "--cron", "30 5 * * *"]
    with running([*command, "--config", shop.path], env=environment) as process:
        path = "/deployments/name/abstats-nightly/abstats"
        deployment = wait_for(lambda: server.get(path), ignoring=httpx.HTTPError)
        assert deployment["schedules"][0]["schedule"]["cron"] == "30 5 * * *"
        run = server.trigger("abstats-nightly/abstats", parameters={"as_of": str(day(3))})
        server.assert_completes(run)
        process.terminate()
        process.wait()
    assert shop.decision()["as_of"] == day(3)
    with pytest.raises(httpx.TransportError):
        server.get("/health")
