"""The rows to analyse: read, filtered, and with every value computed."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from abstats import limits
from abstats.errors import AbstatsError, url_fault
from abstats.files.for_sql import names_in, read_for_sql
from abstats.files.frames import Frame, place_of
from abstats.files.header import refuse_pattern
from abstats.files.numbers import plain_numbers
from abstats.files.options import FileOptions
from abstats.ids import as_ids
from abstats.tools.analyze.question import Value

Data = Frame | str | os.PathLike[str]


@dataclass(frozen=True)
class Rows:
    place: str
    variant: pl.Series  # never null
    unit: pl.Series | None  # never null
    dimensions: list[pl.Series]
    values: dict[Value, pl.Series]  # Float64, or lists of those
    incomplete: int  # rows left out for having no variant or no unit
    notes: list[str]


def read_rows(
    data: Data,
    options: FileOptions | None,
    variant: str,
    values: Iterable[Value],
    where: str | None,
    dimensions: Sequence[str],
    unit: str | None = None,
) -> Rows:
    source = Path(data).expanduser() if isinstance(data, str | os.PathLike) else data
    if isinstance(source, Path) and (fault := url_fault(source)):
        raise AbstatsError(fault)
    place, wanted, notes = place_of(source), list(dict.fromkeys(values)), []
    computed = {value: value.sql for value in wanted if value.sql is not None}
    keys = [str(name) for name in (variant, unit) if name is not None]
    labels = [*keys, *dimensions]
    numeric = [value.name for value in wanted if value not in computed and not value.is_list]
    lists = [value.name for value in wanted if value.is_list]
    _refuse_clashes(labels, numeric + lists, dimensions)
    for name in labels + numeric + lists:
        refuse_pattern(name, place)
    if numbered := [name for name in keys if name in numeric + lists]:
        raise AbstatsError(
            f"{numbered[0]!r} is the variant or the unit, so not a metric or covariate."
        )
    texts = [*computed.values(), *([] if where is None else [where])]
    frame = read_for_sql(
        source,
        options or FileOptions(),
        columns=lists,
        expressions=texts,
        text=labels,
        numeric=numeric,
    )
    columns = [frame[name] for name in labels]
    columns = [c.fill_nan(None) if c.dtype.is_float() else c for c in columns]
    if unit is not None:
        columns[1] = as_ids(columns[1])
    found = {value: frame[value.name] for value in wanted if value not in computed}
    found |= {value: _as_lists(column, place) for value, column in found.items() if value.is_list}

    def keep(rows: pl.Series) -> None:
        columns[:] = [column.gather(rows) for column in columns]
        found.update({value: column.gather(rows) for value, column in found.items()})

    if texts:
        from abstats.warehouse.expressions import evaluate

        named = {value.name: sql for value, sql in computed.items()}
        positions, results = evaluate(_for_sql(frame, texts, labels), named, where)
        if positions.is_empty():
            raise AbstatsError(f"{place}: no row meets where: {where!r}.")
        if where is not None:
            keep(positions)
            notes.append(f"Rows that meet {where!r}: {len(positions):,} of {frame.height:,}.")
        found.update(zip(computed, results, strict=True))

    size = len(columns[0])
    for column in columns[: len(keys)]:
        if missing := columns[labels.index(column.name)].null_count():
            if missing == len(columns[0]):
                raise AbstatsError(f"{place}, column {column.name!r}: is empty on every row.")
            keep(columns[labels.index(column.name)].is_not_null().arg_true())
            notes.append(f"Rows left out for having no {column.name}: {missing:,}.")
    for value, column in found.items():
        numbers = column.explode() if value.is_list else column
        if numbers.dtype.is_float() and (unsound := (~numbers.is_finite()).sum()):
            notes.append(
                f"Rows where {value.name} is NaN or infinite: {unsound:,}. It cannot be used until"
                " they are emptied or left out with where."
            )
    return Rows(
        place,
        columns[0],
        None if unit is None else columns[1],
        columns[len(keys) :],
        {value: c if value.is_list else c.cast(pl.Float64) for value, c in found.items()},
        size - len(columns[0]),
        notes,
    )


def _as_lists(column: pl.Series, place: str) -> pl.Series:
    """From numbers, lists of them, or text such as [1.5, 2]. A blank cell stays null."""
    lists = column
    if column.dtype == pl.String and column.str.contains(r"^\[.*\]$").all():
        lists = column.str.strip_chars("[]").str.extract_all(r"[^,\s]+")
    elif column.dtype.is_numeric():
        lists = pl.select(pl.when(column.is_not_null()).then(pl.concat_list(column))).to_series()
    if lists.dtype == pl.List:
        with contextlib.suppress(pl.exceptions.PolarsError):
            return lists.cast(pl.List(pl.Float64)).list.drop_nulls()
    raise AbstatsError(
        f"{place}, column {column.name!r}: a quantile needs a number in each cell, or a list such"
        " as [1.5, 2]."
    )


def _refuse_clashes(labels: list[str], numeric: list[str], dimensions: Sequence[str]) -> None:
    if len(dimensions) > limits.DIMENSIONS:
        raise AbstatsError(f"{len(dimensions)} dimensions; the limit is {limits.DIMENSIONS}.")
    if "all" in dimensions:
        raise AbstatsError("A dimension cannot be named 'all': results use that for everyone.")
    if twice := [name for name in labels if labels.count(name) > 1]:
        raise AbstatsError(f"{twice[0]!r} is named twice among variant, unit and dimensions.")
    spellings: dict[str, str] = {}
    for name in labels + numeric:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise AbstatsError(
                f"{other!r} and {name!r} differ only in case. Spell one column one way, or rename"
                " one of two."
            )


def _for_sql(frame: pl.DataFrame, texts: list[str], labels: list[str]) -> pl.DataFrame:
    """The columns that the SQL mentions. Labels that are all numbers compare as numbers."""
    mentioned = {name.casefold() for name in names_in(texts)}
    columns = []
    for column in frame:
        if column.name.casefold() in mentioned or column.name == labels[0]:
            textual = column.name in labels and column.dtype == pl.String
            numbers = plain_numbers(column) if textual else None
            exact = numbers is not None and numbers.n_unique() == column.n_unique()
            coded = exact and column.str.contains("^0[0-9]").any()
            columns.append(numbers if exact and not coded else column)
    return pl.DataFrame(columns)
