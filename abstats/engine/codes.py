"""One set of codes for the names in all of a reading's files, each of which has its own."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstats.arrays import Ints
from abstats.cache.files import ArrayFile
from abstats.engine.partition import read_names
from abstats.naming import as_name
from abstats.warehouse.extract import Extract
from abstats.warehouse.names import Names
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.traits import trait_columns


class Codes(NamedTuple):
    dimensions: dict[str, list[str]]  # see Layout
    of_files: dict[str, dict[str, Ints]]  # by a file's name: see Piece


def unify_codes(
    warehouse: Warehouse, extract: Extract, files: Iterable[ArrayFile], folder: Path
) -> Codes:
    names = {file.name: read_names(file, folder) for file in files}
    merged = Names(warehouse, extract.experiments).merged
    values = {
        trait: merged(trait, (own.get(trait.array, ()) for own in names.values()))
        for trait in trait_columns(warehouse, extract.experiments)
        if not trait.is_number
    }
    codes = {trait.array: _numbered([None, *own]) for trait, own in values.items()}
    codes["variant"] = _numbered(extract.variants)

    def recoded(column: str, own: list[str | None]) -> Ints:
        return np.fromiter(map(codes[column].__getitem__, own), np.int32, len(own))

    return Codes(
        {trait.name: list(map(as_name, own)) for trait, own in values.items()},
        {file: {c: recoded(c, own) for c, own in coded.items()} for file, coded in names.items()},
    )


def _numbered(spellings: Sequence[str | None]) -> dict[str | None, int]:
    """All spellings of a name get the first one's position. An empty value is no value."""
    first: dict[str, int] = {}
    return {name: first.setdefault(as_name(name or ""), at) for at, name in enumerate(spellings)}
