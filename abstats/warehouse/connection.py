"""Opening DuckDB files that other programs, and the program that calls abstats, also use."""

import contextlib
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb

from abstats.errors import AbstatsError, LockedError
from abstats.warehouse.queries import Connection, cause, identifier, literal, render

log = logging.getLogger("abstats")

_open: set[Connection] = set()
_idle: list[Connection] = []


@contextlib.contextmanager
def connect(
    path: Path | None, *, read_only: bool = True, wait: float = 0, recycle: bool = False
) -> Iterator[Connection]:
    """Open the file, or a database in memory, waiting up to `wait` seconds for its lock.

    Connections to one path share their settings, so the file is attached to an instance of its own.
    Starting one takes as long as a hundred small queries. `recycle` uses an idle one, and leaves it
    idle with nothing attached. That is not for users' SQL, which could change it in other ways.
    """
    with contextlib.ExitStack() as stack:
        spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="abstats-"))
        if path and read_only:
            stack.callback(_restore_lock, path)
        instance = stack.enter_context(_recycled_instance() if recycle else _new_instance())
        connection = stack.enter_context(instance.cursor())
        _open.add(connection)
        stack.callback(_open.remove, connection)
        connection.execute(render("connect/settings", spill=spill))
        _attach_alone(connection, path and path.absolute(), read_only, wait)
        if not recycle:
            connection.execute('detach "no file"')
        yield connection


def interrupt_all() -> None:
    """Stop every query that abstats is running. Any thread may call this."""
    for connection in list(_open):
        with contextlib.suppress(duckdb.Error):  # it has just been closed
            connection.interrupt()


def catalog_of(connection: Connection) -> str:
    [(name,)] = connection.execute("select current_database()").fetchall()
    return identifier(name)


def attach(connection: Connection, statement: str, path: Path | None, wait: float) -> None:
    """Run an ATTACH. If it is of a file, wait up to `wait` seconds for that one's lock."""
    deadline, told = time.monotonic() + wait, False
    while True:
        try:
            connection.execute(statement)
            return
        except duckdb.Error as error:
            if path is None:
                raise
            holder = _holder(error)
            if holder is None:
                raise AbstatsError(f"{path}: cannot be opened: {_fault(path, error)}") from None
            ours = isinstance(error, duckdb.ResourceInUseException)
            if ours or time.monotonic() >= deadline:
                raise LockedError(f"{path} is held by {holder}.", ours) from None
            if not told:
                log.warning("%s is held by %s. Waiting up to %.0f s.", path, holder, wait)
                told = True
            time.sleep(0.2)


def _new_instance() -> Connection:
    """Its one catalog has a name that no file will want."""
    return duckdb.connect().execute(
        """attach ':memory:' as "no file"; use "no file"; detach memory"""
    )


@contextlib.contextmanager
def _recycled_instance() -> Iterator[Connection]:
    try:
        instance = _idle.pop()
    except IndexError:
        instance = _new_instance()
    with contextlib.ExitStack() as closing:
        closing.callback(instance.close)
        yield instance
        # This fails if a query has spilled, or the disk is too full for a checkpoint.
        with contextlib.suppress(duckdb.Error):
            for (name,) in instance.execute(render("connect/detachable")).fetchall():
                instance.execute(f"detach {identifier(name)}")
            # Setting the limit makes DuckDB hand back the memory that it has freed.
            instance.execute("set temp_directory = ''; reset memory_limit")
            closing.pop_all()
            _idle.append(instance)


def _attach_alone(connection: Connection, path: Path | None, read_only: bool, wait: float) -> None:
    """Make the file the default catalog, under the name that DuckDB's clients give it."""
    if path is None:
        connection.execute("attach ':memory:' as memory; use memory")
        return
    # Without the type, DuckDB would fetch an extension to read another kind of database.
    attach(connection, f"attach {literal(path)} (type duckdb, read_only {read_only})", path, wait)
    [(name,)] = connection.execute(render("connect/attached")).fetchall()
    connection.execute(f"use {identifier(name)}")


def _holder(error: duckdb.Error) -> str | None:
    if isinstance(error, duckdb.ResourceInUseException):
        return "another connection in this program; close that one first"
    if found := re.search(r"(?:lock is held|already open) in\s+(.*?PID \d+\)?)", str(error), re.S):
        return found[1]
    return "another process" if "Could not set lock" in str(error) else None


def _fault(path: Path, error: duckdb.Error) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(16) == b"SQLite format 3\0" and "INSTALL" not in str(error):
            return (
                "it is a SQLite database, and abstats reads DuckDB. Copy its tables into a DuckDB"
                " file, or export them as CSV or Parquet."
            )
    return cause(error)


def _restore_lock(path: Path) -> None:
    """Lock the file again for any other reader in this process.

    Under POSIX, closing one handle on a file drops the locks taken through all of them.
    """
    if sys.platform == "win32":
        return
    import fcntl

    with contextlib.suppress(OSError):
        target = path.stat()
        for handle in (int(entry.name) for entry in Path("/dev/fd").iterdir()):
            with contextlib.suppress(OSError):
                mode = fcntl.fcntl(handle, fcntl.F_GETFL) & os.O_ACCMODE
                if mode == os.O_RDONLY and os.path.samestat(os.fstat(handle), target):
                    fcntl.lockf(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
