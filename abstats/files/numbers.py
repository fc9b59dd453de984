"""Numbers from text, with either decimal mark and with thousands separators."""

from collections.abc import Callable, Iterable

import polars as pl

from abstats.files.table import Table

_CURRENCY = "[$€£¥₹]"
_SPACES = " \u00a0\u202f'’"


def _pattern(mark: str) -> str:
    group = f"[{_SPACES}{',' if mark == '.' else '.'}]"
    # The middle form is Indian grouping: 12,34,567.
    whole = f"[0-9]+|[1-9][0-9]?({group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole += f"|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
    digits = f"(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    sign = f"([-+−]?({_CURRENCY}\\s?)?|{_CURRENCY}\\s?[-−])"
    return f"^({sign}{digits}(\\s?{_CURRENCY})?|[-+]?(?i:nan|inf|infinity))$"


_WITH_MARK = {mark: _pattern(mark) for mark in ".,"}
NUMBER = "|".join(_WITH_MARK.values())


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """The column as numbers if every cell is one as Polars writes them, which is the quick case."""
    for dtype in (pl.Int64, pl.Float64):
        # The first rows only rule a type out.
        for part in (text.head(1000), text):
            values = part.cast(dtype, strict=False)
            if values.null_count() > part.null_count():
                break
        else:
            return values
    return None


def shown_mark(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark that number columns show, if they show one and agree."""
    marks = set()
    for text in columns:
        point, comma = (text.str.contains(pattern) for pattern in _WITH_MARK.values())
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if (point | comma).all() and (points or commas):
            marks.add("." if points >= commas else ",")
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(
    table: Table, text: pl.Series, mark: str | None, mark_elsewhere: Callable[[], str | None]
) -> pl.Series:
    """The column as Int64 or Float64. `mark_elsewhere` is asked only if the column leaves doubt."""
    if (values := plain_numbers(text)) is not None and (
        values.dtype == pl.Int64
        or mark == "."
        or (mark is None and (table.decimal_point or shown_mark([text.head(1000)]) == "."))
    ):
        return values
    if (stray := ~text.str.contains(NUMBER)).any():
        table.refuse(text.name, stray, "is not a number. Correct the cell or leave it empty.")
    mark = mark or shown_mark([text.head(1000)]) or shown_mark([text])
    if mark is None and (unclear := text.str.contains("[.,]")).any():
        points_only = table.decimal_point and not text.str.contains(",", literal=True).any()
        mark = "." if points_only else mark_elsewhere()
        if mark is None:
            problem = "could be a fraction or thousands. Set decimal (--decimal) to '.' or ','."
            table.refuse(text.name, unclear, problem)
    mark = mark or "."
    if (stray := ~text.str.contains(_WITH_MARK[mark])).any():
        problem = f"is not a number with the decimal mark {mark!r}. Correct it, or set decimal"
        table.refuse(text.name, stray, f"{problem} (--decimal).")
    if text.str.contains(_CURRENCY).any():
        symbols = text.str.extract(_CURRENCY, 0)
        first = symbols.drop_nulls()[0]
        if (stray := symbols != first).any():
            table.refuse(text.name, stray, f"is in another currency than the {first} above it.")
    bare = text.str.replace_all(f"[^-+−{mark}0-9a-zA-Z]", "")
    values = plain_numbers(bare.str.replace_many([",", "−"], [".", "-"]))
    assert values is not None
    return values


def rounded(text: pl.Series, values: pl.Series) -> pl.Series:
    """Which cells are whole numbers that their Float64 may not hold exactly."""
    large = values.abs() >= 2.0**53 if values.dtype.is_float() else values.clear().is_null()
    return large & ~text.str.contains("[a-zA-Z]|[.,][0-9]{1,2}$") if large.any() else large
