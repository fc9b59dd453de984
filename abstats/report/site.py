"""The report's folder: an overview, a page and a CSV for each experiment, and the digest.

Each page begins with a stamp of what it was drawn from, and is drawn again only if that changes.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path

from abstats.errors import AbstatsError
from abstats.report import changes, digest, pages, reading
from abstats.report.experiment import experiment_page
from abstats.report.folder import begins, claim, write
from abstats.report.overview import overview_page
from abstats.report.standing import Standing, assess
from abstats.store.store import Store
from abstats.warehouse.memory import sparing
from abstats.warehouse.queries import Connection

_BATCH = 8_000  # days of metrics whose rows are in memory at once
_LIBRARY = "assets/abstats-plotly.min.js"
_CSV_MARK = "\ufeffexperiment,as_of,decision,metric,metric_label,"  # Excel needs the BOM for UTF-8


def write_report(
    store: Store, folder: Path, day: date | None = None, url: str | None = None
) -> Path:
    """Draw each experiment as of its newest day up to `day`. People open the folder at `url`."""
    if not write_any_report(store, folder, day, url):
        by = f" up to {day}" if day else " yet"
        raise AbstatsError(f"{store.path} has no results{by}. `abstats run` computes them.")
    return folder


def write_any_report(
    store: Store, folder: Path, day: date | None = None, url: str | None = None
) -> Path | None:
    """The same, or None if there is nothing to draw."""
    with store.reading() as connection, sparing(connection):
        if not (found := standings(connection, day)):
            return None
        try:
            _write(connection, folder, found, url)
        except OSError as error:
            raise AbstatsError(f"{folder}: cannot write the report: {error.strerror}") from None
    return folder


def standings(connection: Connection, day: date | None = None) -> list[Standing]:
    """Each experiment on its newest day up to `day`."""
    rows = reading.standings(connection, day)
    keys = {(row["experiment"], row["as_of"]) for row in rows}
    news = {
        name: change
        for name, change in changes.overnight(connection, day).items()
        if (name, change.now.as_of) in keys
    }
    before = {(name, change.before.as_of) for name, change in news.items() if change.before}
    results, troubles = reading.headlines(connection, keys, before)
    described = reading.described(connection, keys)
    newest = max((as_of for _, as_of in keys), default=date.min)
    return [
        assess(row, newest, news.get(name), results, troubles, described[name])
        for row in rows
        for name in [row["experiment"]]
    ]


def _write(
    connection: Connection, folder: Path, found: Sequence[Standing], url: str | None
) -> None:
    day = max(standing.row["as_of"] for standing in found)
    by_name = {standing.row["experiment"]: standing for standing in found}
    paths = {name: folder / "experiments" / own.page for name, own in by_name.items()}
    stamps = {name: _stamp(standing) for name, standing in by_name.items()}
    stale = [
        name
        for name, path in paths.items()
        if not (begins(path, pages.MARK + stamps[name]) and path.with_suffix(".csv").exists())
    ]
    index, summary, stamp = folder / "index.html", folder / "digest.md", _hash(stamps, day, url)
    for name in stale:
        claim(paths[name], pages.MARK)
        claim(paths[name].with_suffix(".csv"), _CSV_MARK)
    claim(index, pages.MARK)
    claim(summary, digest.MARK)
    _copy_library(folder / _LIBRARY)
    if not stale and summary.exists() and begins(index, pages.MARK + stamp):
        return

    for batch in _batches(by_name[name] for name in stale):
        for name, table in reading.downloads(connection, batch).items():
            write(paths[name].with_suffix(".csv"), table.encode("utf-8-sig"))
        for name, details in reading.details(connection, batch).items():
            write(
                paths[name], experiment_page(by_name[name], details, paths, stamps[name]).encode()
            )
    write(summary, digest.digest(found, day, url).encode())
    write(index, overview_page(found, day, stamp).encode())
    for path in set((folder / "experiments").glob("*.html")) - set(paths.values()):
        if _is_own_page(path):
            if begins(path.with_suffix(".csv"), _CSV_MARK):
                path.with_suffix(".csv").unlink()
            path.unlink(missing_ok=True)


def _batches(found: Iterable[Standing]) -> Iterator[list[reading.Key]]:
    batch: list[reading.Key] = []
    room = _BATCH
    for standing in found:
        name, day, start = (standing.row[key] for key in ("experiment", "as_of", "start_date"))
        size = len(standing.described) * ((day - (start or day)).days + 1)
        if batch and size > room:
            yield batch
            batch, room = [], _BATCH
        batch.append((name, day))
        room -= size
    if batch:
        yield batch


def _stamp(standing: Standing) -> str:
    """The page's name and a hash, so that a copy saved under another name is not ours."""
    row = {**standing.row, "night": None}  # it moves on, while a finished experiment's page stays
    told = standing.news, standing.problems, standing.action, standing.is_recent
    return f"{standing.page} {_hash(_code(), row, standing.described, told)}"


def _is_own_page(path: Path) -> bool:
    return path.name.isascii() and begins(path, f"{pages.MARK}{path.name} ")


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _code() -> str:
    """A fingerprint of what draws the pages, so that an upgrade draws them again."""
    sources = [*pages.FOLDER.parent.glob("*.py"), *pages.FOLDER.iterdir()]
    queries = (files("abstats.sql") / "report").iterdir()
    contents = sorted(path.read_bytes() for path in (*sources, *queries))
    return hashlib.sha256(b"".join(contents)).hexdigest()


def _copy_library(target: Path) -> None:
    source = pages.library()
    if not target.exists() or target.stat().st_size != source.stat().st_size:
        claim(target, "/**\n* plotly.js")
        write(target, source.read_bytes())
