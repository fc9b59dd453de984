"""Changes that a lock kept out of the results. They wait in a folder for each format."""

import contextlib
import logging
import shutil
import time
from pathlib import Path

from abstats.store import schema
from abstats.store.changes import Changes
from abstats.warehouse.connection import catalog_of
from abstats.warehouse.queries import Connection, render

log = logging.getLogger("abstats")


class KeptWork:
    """Each set names the revision of the results that it was computed against."""

    def __init__(self, results: Path, folder: Path) -> None:
        self._results, self._folder = results, folder
        self._revision = ""  # of the results, when they were last opened

    def add(self, changes: Changes) -> None:
        partial = self._folder / f"pending-{schema.FORMAT_VERSION}" / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        changes.save(partial)
        (partial / "revision").write_text(self._revision)
        latest = max((int(path.name) for path in self._sets(schema.FORMAT_VERSION)), default=0)
        partial.rename(partial.with_name(str(max(time.time_ns(), latest + 1))))

    def load(self, results: Connection, found: int | None) -> dict[int, list[Changes]]:
        """The changes that belong to these results, of format `found`: by format, oldest first."""
        self._revision = _revision_of(results) if found else ""
        kept: dict[int, list[Changes]] = {}
        for version in schema.FORMATS:
            for path in filter(self._belongs, self._sets(version)):
                with contextlib.suppress(FileNotFoundError):  # a run has just published it
                    changes = Changes.load(path)
                    kept.setdefault(version, []).append(changes)
        return kept

    def discard(self, results: Connection) -> None:
        """Call once the changes that were loaded have been committed."""
        paths = [path for version in schema.FORMATS for path in self._sets(version)]
        if not all(map(self._belongs, paths)):
            message = "%s has changed since work was kept for it, so that work was not used."
            log.warning(message, self._results)
        for path in paths:
            # Renaming first means that a kill cannot leave half a set to be applied again.
            spent = path.with_name("spent")
            shutil.rmtree(spent, ignore_errors=True)
            shutil.rmtree(path.rename(spent))
        self._revision = _revision_of(results)

    def _sets(self, version: int) -> list[Path]:
        return sorted((self._folder / f"pending-{version}").glob("[0-9]*"))

    def _belongs(self, path: Path) -> bool:
        """Format 1 named no revision, and the planner finds any days that its sets then lack."""
        try:
            return (path / "revision").read_text() == self._revision
        except FileNotFoundError:
            return True


def _revision_of(results: Connection) -> str:
    return results.execute(render("store/revision", catalog=catalog_of(results))).fetchall()[0][0]
