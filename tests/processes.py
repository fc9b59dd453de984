"""Starting, waiting for and stopping the processes that tests need."""

import contextlib
import socket
import subprocess
import sys
import time


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, ignoring=(), seconds=240):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(ignoring):
            if value := condition():
                return value
        time.sleep(0.2)
    raise TimeoutError(f"waited {seconds} s")


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


@contextlib.contextmanager
def holding(path, read_only):
    """Another process with the DuckDB file open, as a BI tool would have it."""
    code = (
        f"import duckdb; c = duckdb.connect({str(path)!r}, read_only={read_only}); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running([sys.executable, "-u", "-c", code], **pipes) as process:
        process.stdout.readline()
        yield process
