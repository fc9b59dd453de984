"""Running the command line, as a process or, to save its second of imports, in this one."""

import contextlib
import gc
import io
import logging
import signal
import subprocess
import sys
import warnings

import pytest

from abstats import concealing
from abstats.cli import main


def cli(*arguments, **options):
    """It gets a process of its own if there are `options` for one, or if it starts Prefect."""
    words = list(map(str, arguments))
    uses_prefect = {"run", "backfill", "demo", "serve"}.intersection(words)
    if options or (uses_prefect and "--no-prefect" not in words):
        return process(*words, **options)
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with _as_a_new_process(words, out, err), pytest.raises(SystemExit) as ended:
        main()
    said = (stream.buffer.getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(words, ended.value.code or 0, *said)


def process(*arguments, **options):
    command = [sys.executable, "-m", "abstats", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@contextlib.contextmanager
def _as_a_new_process(words, out, err):
    """What `main` sets up for its process is undone afterwards, and warnings go to `err`."""
    logger = logging.getLogger("abstats")
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in (("argv", ["abstats", *words]), ("stdout", out), ("stderr", err)):
            patch.setattr(sys, name, value)
        patch.setattr(logger, "handlers", [])
        patch.setattr(logger, "propagate", True)
        patch.setattr(concealing, "_stand_ins", {})
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_: print(message, file=err)
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(gc.unfreeze)
        yield
