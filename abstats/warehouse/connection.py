"""Opening DuckDB files that other programs also use."""

import logging
import re
import time
from pathlib import Path

import duckdb

from abstats.errors import AbstatsError, LockedError
from abstats.warehouse.queries import Connection, cause

log = logging.getLogger("abstats")

_SETTINGS = (
    "set global TimeZone = 'UTC'",
    "set global autoinstall_known_extensions = false",  # that would call out to the network
    "set python_enable_replacements = false",  # or a missing table could match a local variable
    "set enable_progress_bar = false",
)


def connect(path: Path | None, *, read_only: bool = True, wait: float = 0) -> Connection:
    """Open the file, or a database in memory, waiting up to `wait` seconds for its lock."""
    deadline, told = time.monotonic() + wait, False
    while True:
        try:
            connection = duckdb.connect(path, read_only=read_only) if path else duckdb.connect()
            break
        except duckdb.Error as error:
            holder = _holder(error)
            if holder is None:
                raise AbstatsError(f"{path}: cannot be opened: {cause(error)}") from None
            ours = isinstance(error, duckdb.ConnectionException)
            if ours or time.monotonic() >= deadline:
                raise LockedError(f"{path} is held by {holder}.", ours) from None
            if not told:
                log.warning("%s is held by %s. Waiting up to %.0f s.", path, holder, wait)
                told = True
            time.sleep(0.2)
    for setting in _SETTINGS:
        connection.execute(setting)
    return connection


def _holder(error: duckdb.Error) -> str | None:
    if isinstance(error, duckdb.ConnectionException):
        return "another connection in this program; close that one first"
    if found := re.search(r"(?:lock is held|already open) in\s+(.*?PID \d+\)?)", str(error), re.S):
        return found[1]
    return "another process" if "Could not set lock" in str(error) else None
