"""Which files under a folder make one table."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PARQUET = (".parquet", ".pq")
_PARTITION = re.compile(r".+=.*|[\d_-]+")  # a folder such as day=2026-03-01, or 2026
_PART = re.compile(r"(?i)(part|data|chunk|batch|file)?([\W_]?\d.*)?|(part\W|(data_)?[\da-f]{8}).*")
_NUMBERED = re.compile(r"(.+?[_-])\d[\d_-]*((?:\.\w+)+)")

_WORDS = re.compile(r"([\d_-]*)(\D+?)([_-]\d[\d_-]*)?((?:\.\w+)+)")


class Dataset(NamedTuple):
    path: tuple[str, ...]  # its folders, and then its name
    pattern: str  # from the folder

    def glob(self, folder: PurePosixPath) -> PurePosixPath:
        """For DuckDB, which would take a bracket in a name for part of the pattern."""
        path = folder / self.pattern
        above = PurePosixPath(glob.escape(str(path.parent)).replace("[*]", "*"))
        return above / (path.name if {*"*?"} & {*self.pattern} else glob.escape(path.name))


class Lake(NamedTuple):
    datasets: dict[Dataset, list[str]]  # with the names of their files
    databases: list[PurePosixPath]
    refused: dict[str, str]


def survey_folder(root: Path) -> Lake:
    datasets: dict[Dataset, list[str]] = {}
    lake = Lake({}, [], {})
    for place, folders, names in os.walk(root):
        inside = PurePosixPath(Path(place).relative_to(root).as_posix())
        if "_delta_log" in folders or any(Path(place).glob("metadata/*.metadata.json")):
            why = "is a Delta or Iceberg table, whose files include deleted rows"
            lake.refused[str(inside)], folders[:] = why, []
            continue
        folders[:] = sorted(name for name in folders if name[0] not in "._")
        files = [inside / name for name in sorted(names) if name[0] not in "._"]
        lake.databases.extend(file for file in files if file.suffix in (".duckdb", ".ddb"))
        for file in files:
            if file.suffix.lower() in _PARQUET:
                datasets.setdefault(_dataset(root.name, file), []).append(file.name)
    lake.datasets.update(_named(datasets))
    return lake


def _dataset(root: str, file: PurePosixPath) -> Dataset:
    folders = file.parts[:-1]
    depth = next((i for i, name in enumerate(folders) if _PARTITION.fullmatch(name)), len(folders))
    above, stem = folders[:depth], file.name.split(".")[0]
    if depth < len(folders) or _PART.fullmatch(stem):
        pattern = [*above, *"*" * (len(folders) - depth), f"*{file.suffix}"]
        return Dataset(above or (root,), "/".join(pattern))
    name = file.name
    if parts := _NUMBERED.fullmatch(name):
        stem, name = parts[1][:-1], f"{glob.escape(parts[1])}[0-9]*{parts[2]}"
    return Dataset((*above, stem), "/".join([*above, name]))


def _named(datasets: dict[Dataset, list[str]]) -> Iterator[tuple[Dataset, list[str]]]:
    """GA4's intraday files repeat the daily ones. orders/orders_1.parquet is just orders."""
    paths = {dataset.path for dataset in datasets}
    for (path, pattern), files in datasets.items():
        daily = (*path[:-1], path[-1].removesuffix("_intraday"))
        if daily == path or daily not in paths:
            yield Dataset(path[:-1] if path[-2:-1] == path[-1:] else path, pattern), files


def by_file_name(dataset: Dataset, files: list[str]) -> list[Dataset]:
    """Files that only seemed to be parts, such as 2026/orders.parquet and 01_orders.parquet."""
    found = {}
    for file in files:
        if not (parts := _WORDS.fullmatch(file)):
            return [dataset]
        before, name, after, suffix = parts.groups("")
        number = f"{after[0]}[0-9]*" if after else ""
        own = re.sub(r"\d", "?", before) + glob.escape(name) + number + suffix
        found[name] = str(PurePosixPath(dataset.pattern).with_name(own))
    if len(found) == 1:
        return [dataset]
    return [Dataset((*dataset.path, name), pattern) for name, pattern in sorted(found.items())]
