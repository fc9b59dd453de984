"""Writing files: whole or not at all, and CSV that is safe to open in a spreadsheet."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

# A spreadsheet set to another locale starts a new cell at a semicolon or a tab.
_FORMULA = r"(^|[;\t\r\n])(\s*[-=+@＝＋－＠])"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the path's place. A reader sees the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".abstats-{os.urandom(6).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def to_csv(frame: pl.DataFrame, *, header: bool = True) -> str:
    """The frame as CSV, with an apostrophe before text that a spreadsheet would run."""
    names = defuse(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [defuse(column).alias(name) for column, name in zip(frame, names, strict=True)]
    ).write_csv(include_header=header)


def defuse(column: pl.Series) -> pl.Series:
    """The column as CSV has it. A list of floats is in brackets, so that its signs stay."""
    if column.dtype == pl.List:
        items = column.cast(pl.List(pl.String)).list.join(", ")
        column = "[" + items + "]" if column.dtype == pl.List(pl.Float64) else items
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).str.replace_all(_FORMULA, "${1}'${2}")
    return column
