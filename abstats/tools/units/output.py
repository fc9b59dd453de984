"""The file of units. It replaces no file but an earlier one of its kind."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from abstats.config.environment import expand, expand_sql, texts
from abstats.config.project import Project
from abstats.errors import AbstatsError, url_fault
from abstats.files.write import replacing, to_csv
from abstats.report.folder import begins
from abstats.tools.units.reading import UnitTable

_MARK = "abstats_units"  # a key in Parquet's metadata
_HEADER = "unit,variant,entered_at,"


def is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def refuse_target(project: Project, path: Path) -> None:
    if fault := url_fault(path):
        raise AbstatsError(fault)
    if not is_csv(path) and path.suffix.lower() != ".parquet":
        raise AbstatsError(f"--out: {path} must end in .parquet or .csv.")
    project.require_environment(but="notify")
    if any(_matches(path.resolve(), project.path.parent, text) for text in _paths(project)):
        raise AbstatsError(f"--out: the config reads {path}, or would. Choose another place.")
    if (path.exists() or path.is_symlink()) and not _is_own(path):
        raise AbstatsError(
            f"--out: {path} was not written by abstats units. Move it, or choose another name."
        )


def write_units(table: UnitTable, path: Path) -> None:
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            if is_csv(path):
                for at, part in enumerate(table.parts):
                    rows = pl.read_parquet(part.file, glob=False)
                    file.write(to_csv(rows, header=not at).encode())
            else:
                table.rows.sink_parquet(file, metadata={_MARK: table.experiment.name})
    except (OSError, pl.exceptions.ComputeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise AbstatsError(f"--out: cannot write {path}: {reason}.") from None


def _is_own(path: Path) -> bool:
    if not path.is_file():
        return False
    if is_csv(path):
        return begins(path, _HEADER)
    try:
        with path.open("rb") as file:
            return _MARK in pl.read_parquet_metadata(file)
    except pl.exceptions.PolarsError:
        return False


def _paths(project: Project) -> Iterator[str]:
    """Whatever in the config could be a path or a pattern that is read."""
    for (*_, key), text in texts(project.keys.model_dump()):
        if key in ("warehouse", "results", "table", "file"):
            yield expand(text, key)
        elif key in ("setup", "sql", "exclude_units"):
            yield from re.findall("'([^']+)'", expand_sql(text, key))


def _matches(path: Path, folder: Path, text: str) -> bool:
    written = Path(text).expanduser() if text.startswith("~/") else text
    pattern = os.path.normpath(Path(glob.escape(str(folder.resolve())), written))
    if "**" in text:
        return fnmatch.fnmatch(str(path), pattern.replace("**/", "*"))
    return path.match(pattern)
