"""Reading and publishing results in a file that BI tools and other runs also open."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import duckdb
import polars as pl

from abstats.config.project import Project
from abstats.errors import AbstatsError, LockedError, TransientError
from abstats.store import locking, migration, schema
from abstats.store.changes import Changes
from abstats.store.database import connect, create_database
from abstats.store.export import write_export
from abstats.store.kept import KeptWork
from abstats.store.mirror import Mirror
from abstats.store.schema import FORMAT_VERSION
from abstats.warehouse.queries import Connection, cause, fetch, register, render

_GRACE = 2  # seconds: long enough for another abstats to finish publishing


class Store:
    """The result tables. Changes that a lock keeps out wait on disk, and reads include them."""

    def __init__(self, project: Project, *, patient: bool = True) -> None:
        self.path = project.results
        self._is_warehouse = project.shares_file
        self._wait = project.keys.lock_wait_seconds if patient else 0
        self._folder = self.path.with_name(f".{self.path.name}.abstats")
        self._kept = KeptWork(self.path, self._folder)
        self._mirror: Mirror | None = None

    def exclusive(self) -> contextlib.AbstractContextManager[None]:
        """Keep other runs out, so that none plans from results that another is replacing."""
        return locking.exclusive(self.path, self._folder, self._wait)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection on which the tables and views go by their bare names."""
        with self.reading_any() as connection:
            if connection:
                yield connection
                return
        with blank_results() as connection:
            yield connection

    @contextlib.contextmanager
    def reading_any(self) -> Iterator[Connection | None]:
        """The same, or None if nothing has been stored yet."""
        if self._mirror is None:
            with contextlib.ExitStack() as stack:
                connection = self._open_or_mirror(stack)
                if self._mirror is None:
                    yield connection
                    return
        with connect(self._mirror.path) as connection:
            schema.enter(connection)
            yield connection

    def read(self, table: str, where: str = "true", *parameters: object) -> pl.DataFrame:
        with self.reading() as connection:
            return fetch(connection, f"from {table} where {where}", parameters)

    def read_days(self, tables: Sequence[str], days: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """The tables' rows for these pairs of experiment and as-of day."""
        with self.reading() as connection:
            register(connection, "abstats_keys", days)
            return {name: fetch(connection, render("store/days", table=name)) for name in tables}

    def newest(self, tables: Sequence[str], day: date | None = None) -> dict[str, pl.DataFrame]:
        """The tables' rows on each experiment's newest day up to `day`. There must be some."""
        with self.reading() as connection:
            found = {
                name: fetch(
                    connection, render("store/newest", table=name), {"day": day or date.max}
                )
                for name in tables
            }
        if all(rows.is_empty() for rows in found.values()):
            by = f" up to {day}" if day else " yet"
            raise AbstatsError(f"{self.path} has no results{by}. `abstats run` computes them.")
        return found

    def publish(self, new: Changes, *, wait: bool) -> LockedError | None:
        """Apply kept work and then `new`. If the file is held, keep `new` and say so."""
        try:
            if not self.path.exists():
                self._create_file()
            with connect(self.path, read_only=False, wait=self._wait if wait else 0) as connection:
                found = schema.version(connection, self.path)
                _write(connection, self.path, found, self._kept.load(connection, found), new)
                self._kept.discard(connection)
        except LockedError as error:
            self._kept.add(new)
            if self._mirror:
                with connect(self._mirror.path, read_only=False) as connection:
                    _write(connection, self.path, FORMAT_VERSION, {}, new)
            return error
        self._mirror = None
        return None

    def export(self, folder: Path) -> None:
        with self.reading() as connection:
            write_export(connection, folder)

    def _create_file(self) -> None:
        partial = self._folder / "new.duckdb"
        partial.unlink(missing_ok=True)
        create_database(partial)
        partial.rename(self.path)

    def _open_or_mirror(self, stack: contextlib.ExitStack) -> Connection | None:
        """Any results that can be read as they are. Of others, this makes the mirror."""
        wait = self._wait if self._is_warehouse else min(self._wait, _GRACE)
        try:
            stored = stack.enter_context(
                connect(self.path if self.path.exists() else None, wait=wait)
            )
        except LockedError as error:
            if self._is_warehouse or error.by_this_process:
                raise
            self._mirror = Mirror.of_held(self.path, self._kept, error)
            return None
        found = schema.version(stored, self.path)
        kept = self._kept.load(stored, found)
        if kept or found not in (None, FORMAT_VERSION):
            self._mirror = Mirror.of(stored, self.path, kept)
            return None
        if found is None:
            return None
        schema.enter(stored)
        return stored


@contextlib.contextmanager
def blank_results() -> Iterator[Connection]:
    with connect(None) as connection:
        schema.create(connection)
        yield connection


def _write(
    connection: Connection, path: Path, found: int | None, kept: migration.Kept, new: Changes
) -> None:
    """In one transaction: migrate if need be, apply the kept work, and then `new`."""
    migrated = Mirror.of(connection, path, kept) if migration.due(found, kept) else None
    try:
        connection.begin()
        if migrated:
            migration.adopt_copy(connection, found)
        else:
            (schema.enter if found else schema.create)(connection)
            for changes in kept.get(FORMAT_VERSION, ()):
                changes.apply(connection)
        if found != FORMAT_VERSION:
            schema.comment(connection)
        new.apply(connection, is_blank=not (found or kept))
        connection.commit()
    except duckdb.Error as error:
        raise TransientError(
            f"{path}: cannot publish, so earlier results stand: {cause(error)}"
        ) from None
