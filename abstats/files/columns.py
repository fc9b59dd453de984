"""Giving each column its type, judged from all of its cells."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from abstats.files.dates import MOMENT, iso_moments, parse_moments
from abstats.files.numbers import NUMBER, parse_numbers, plain_numbers, rounded, shown_mark
from abstats.files.options import FileOptions
from abstats.files.table import Table

_MISSING = ["NA", "na", "N/A", "n/a", "N/a", "#N/A", "<NA>", "NULL", "Null", "null", "\\N", "NaT"]
# Missing among numbers, flags and dates, but a fair label among words.
_NONE = ["None", "none", "NONE"]
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)
_FLAG = f"(?i)^({'|'.join(_FLAGS)})$"


def type_columns(
    table: Table, options: FileOptions, text: Collection[str], numeric: Collection[str]
) -> pl.DataFrame:
    """The table with its text typed, but for the `text` columns."""
    untyped = [cells for cells in table.cells if cells.dtype == pl.String]
    untyped = [cells for cells in untyped if cells.name not in text or cells.name in numeric]
    names = {cells.name for cells in untyped}

    def mark_elsewhere() -> str | None:
        return shown_mark(_without(cells, _MISSING + _NONE) for cells in untyped)

    def numbers(cells: pl.Series, values: pl.Series) -> pl.Series:
        required = cells.name in numeric
        if not required and cells.str.contains("^0[0-9]+$").any():
            return cells  # Codes such as 007, which as numbers would merge with 7.
        if (long := rounded(cells, values)).any():
            if required:
                table.refuse(cells.name, long, "has too many digits to be held exactly.")
            return cells
        return values

    def typed(cells: pl.Series) -> pl.Series:
        required = cells.name in numeric
        if cells.name not in names:
            if required and not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
                if cells.null_count() == len(cells):
                    return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
                table.refuse(cells.name, cells.is_not_null(), "is not a number.")
            return cells
        values = plain_numbers(cells)
        if values is not None and values.null_count() < len(values):
            if values.dtype == pl.Int64 or (table.decimal_point and options.decimal != ","):
                return numbers(cells, values)
        elif values is None and not required and (values := iso_moments(cells)) is not None:
            return values
        words = _without(cells, _MISSING)
        cells = _without(words, _NONE)
        if cells.null_count() == len(cells):
            return cells.cast(pl.Float64) if required else words
        if _nearly_all(cells, _FLAG) and not cells.str.contains("^[0-9]").all():
            if not (stray := ~cells.str.contains(_FLAG)).any():
                return cells.str.to_lowercase().replace_strict(_FLAGS, return_dtype=pl.Boolean)
            if required and not _nearly_all(cells, NUMBER):
                table.refuse(cells.name, stray, "is neither true nor false. Correct the cell.")
        if required or _nearly_all(cells, NUMBER):
            return numbers(cells, parse_numbers(table, cells, options.decimal, mark_elsewhere))
        if _nearly_all(cells, MOMENT):
            values = iso_moments(cells)
            return parse_moments(table, cells, options.date_order) if values is None else values
        return words

    # Polars works on one Series with one core, and releases the GIL meanwhile.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        columns = pool.map(typed, table.cells.get_columns())
        return pl.DataFrame(dict(zip(table.cells.columns, columns, strict=True)))


def _without(cells: pl.Series, markers: list[str]) -> pl.Series:
    missing = cells.is_in(markers)
    return cells.set(missing.fill_null(False), None) if missing.any() else cells


def _nearly_all(cells: pl.Series, pattern: str) -> bool:
    """Whether the pattern fits nine cells in ten, or all but one of five or more."""
    cells = cells.drop_nulls()
    allowed = max(len(cells) // 10, len(cells) >= 5)
    # A column of another kind uses up the allowance in its first tenth.
    parts = (cells.head(allowed + 1), cells)
    return all((~part.str.contains(pattern)).sum() <= allowed for part in parts)
