"""CSV that is safe to open in a spreadsheet."""

import polars as pl

# A spreadsheet set to another locale starts a new cell at a semicolon or a tab.
_FORMULA = r"(^|[;\t\r\n])(\s*[-=+@＝＋－＠])"


def to_csv(frame: pl.DataFrame) -> str:
    """The frame as CSV, with an apostrophe before text that a spreadsheet would run."""
    names = _defuse(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [_defuse(column).alias(name) for column, name in zip(frame, names, strict=True)]
    ).write_csv()


def _defuse(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join(", ")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).str.replace_all(_FORMULA, "${1}'${2}")
    return column
