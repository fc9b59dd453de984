"""Reading a file whose columns SQL expressions will name."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import polars as pl

from abstats.files.header import find_column, fold
from abstats.files.options import FileOptions
from abstats.files.read import read_file

_NAME = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")+)"|(\w+)""")


def read_for_sql(
    path: Path,
    options: FileOptions,
    *,
    columns: Collection[str] = (),
    expressions: Iterable[str] = (),
    text: Collection[str] = (),
    numeric: Collection[str] = (),
) -> pl.DataFrame:
    """The columns that are named or that the expressions mention, spelt as they are asked for."""
    mentioned = [
        quoted.replace('""', '"') or bare
        for expression in expressions
        for quoted, bare in _NAME.findall(expression)
    ]
    named = [*columns, *text, *numeric]
    folded = {fold(name) for name in named + mentioned}
    frame = read_file(
        path, options, wanted=lambda header: fold(header) in folded, text=text, numeric=numeric
    )
    present = {fold(name) for name in frame.columns}
    if any(fold(name) not in present for name in named):
        read_file(path, options, text=named, wanted=lambda _: False)  # to name the file's headers
    spellings: dict[str, str] = {}
    for name in named + [name for name in mentioned if fold(name) in present]:
        spellings.setdefault(name.casefold(), name)  # SQL ignores case
    return frame.select(
        frame[find_column(name, frame.columns, str(path))].alias(name)
        for name in spellings.values()
    )
