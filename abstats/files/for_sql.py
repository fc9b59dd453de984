"""Reading a file or a frame whose columns SQL expressions will name."""

import re
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

import polars as pl

from abstats.files.frames import Frame, place_of, read_frame
from abstats.files.header import find_column, fold
from abstats.files.options import FileOptions
from abstats.files.read import _expand, read_file

_NAME = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"((?:[^"]|"")+)"|(\w+)""", re.DOTALL)


def matching_files(path: Path) -> list[Path]:
    """The file, or those that the pattern matches."""
    return _expand(path)


def names_in(expressions: Iterable[str]) -> list[str]:
    """Every word of the expressions that could be a column's name."""
    found = (name for expression in expressions for name in _NAME.findall(expression))
    return [quoted.replace('""', '"') or bare for quoted, bare in found if quoted or bare]


def bare_columns(expressions: Iterable[str]) -> list[str]:
    """The names of those expressions that are nothing but a name."""
    whole = (text for text in map(str.strip, expressions) if _NAME.fullmatch(text))
    return names_in(t for t in whole if not t.isdigit() and t.lower() not in ("true", "false"))


def read_for_sql(
    source: Path | Frame,
    options: FileOptions,
    *,
    columns: Collection[str] = (),
    expressions: Iterable[str] = (),
    text: Collection[str] = (),
    numeric: Collection[str] = (),
) -> pl.DataFrame:
    """The columns that are named or that the expressions mention, spelt as they are asked for."""
    read = partial(read_file, source) if isinstance(source, Path) else partial(read_frame, source)
    mentioned = names_in(expressions)
    named = [*columns, *text, *numeric]
    folded = {fold(name) for name in named + mentioned}
    frame = read(options, wanted=lambda header: fold(header) in folded, text=text, numeric=numeric)
    present = {fold(name) for name in frame.columns}
    if any(fold(name) not in present for name in named):
        read(options, text=named, wanted=lambda _: False)  # to name the file's headers
    spellings: dict[str, str] = {}
    for name in named + [name for name in mentioned if fold(name) in present]:
        spellings.setdefault(name.casefold(), name)  # SQL ignores case
    return frame.select(
        frame[find_column(name, frame.columns, place_of(source))].alias(name)
        for name in spellings.values()
    )
