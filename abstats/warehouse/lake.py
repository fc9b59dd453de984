"""Which files under a folder make one table."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PARQUET = (".parquet", ".pq")
_PARTITION = re.compile(r".+=.*|[\d_-]+")  # a folder such as day=2026-03-01, or 2026
_PART = re.compile(r"(?i)(part|data|chunk|batch|file)?([\W_]?\d.*)?|(part\W|[\da-f]{8}).*")
_NUMBERED = re.compile(r"(.+?[_-])\d[\d_-]*((?:\.\w+)+)")


class Dataset(NamedTuple):
    path: tuple[str, ...]  # its folders, and then its name
    pattern: str  # from the folder


class Lake(NamedTuple):
    datasets: list[Dataset]
    databases: list[PurePosixPath]
    refused: dict[str, str]


def survey_folder(root: Path) -> Lake:
    datasets: dict[Dataset, list[str]] = {}
    lake = Lake([], [], {})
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
                datasets.setdefault(_dataset(root.name, file), []).append(str(file))
    lake.datasets.extend(_named(datasets))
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


def _named(datasets: dict[Dataset, list[str]]) -> Iterator[Dataset]:
    """GA4's intraday files repeat the daily ones. orders/orders_1.parquet is just orders."""
    paths = {dataset.path for dataset in datasets}
    for path, pattern in datasets:
        daily = (*path[:-1], path[-1].removesuffix("_intraday"))
        if daily == path or daily not in paths:
            yield Dataset(path[:-1] if path[-2:-1] == path[-1:] else path, pattern)
