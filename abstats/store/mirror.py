"""A private copy of the results, read when the file is held, lacks kept work or is older."""

import shutil
import tempfile
from pathlib import Path

import duckdb

from abstats.errors import LockedError, TransientError
from abstats.store import migration, schema
from abstats.store.database import connect
from abstats.store.kept import KeptWork
from abstats.warehouse.queries import Connection, cause


class Mirror:
    """Its file goes when it does."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="abstats-")
        self.path = Path(self._scratch.name) / "mirror.duckdb"

    @classmethod
    def of(cls, connection: Connection, place: Path, kept: migration.Kept) -> "Mirror":
        """The connection's results and the kept work, in the current format."""
        mirror = cls()
        try:
            migration.copy_migrated(connection, place, kept, mirror.path)
        except duckdb.Error as error:
            raise TransientError(
                f"{place}: cannot make a working copy of the results, which stand as they were:"
                f" {cause(error)}"
            ) from None
        return mirror

    @classmethod
    def of_held(cls, path: Path, kept: KeptWork, held: LockedError) -> "Mirror":
        """The same for a file that another process holds, if that writes nothing meanwhile."""
        with tempfile.TemporaryDirectory(prefix="abstats-") as scratch:
            copy = Path(scratch) / "held.duckdb"
            _copy_at_rest(path, copy, held)
            with connect(copy) as connection:
                return cls.of(
                    connection, path, kept.load(connection, schema.version(connection, path))
                )


def _copy_at_rest(path: Path, target: Path, held: LockedError) -> None:
    pairs = [(path, target), (Path(f"{path}.wal"), Path(f"{target}.wal"))]

    def state() -> list[tuple[int, int]]:
        return [(p.stat().st_mtime_ns, p.stat().st_size) for p, _ in pairs if p.exists()]

    try:
        before = state()
        for source, copy in pairs:
            if source.exists():
                shutil.copyfile(source, copy)
        if state() != before:
            raise held
    except (PermissionError, FileNotFoundError):
        raise held from None
