"""Polars and pandas frames, read by the same rules as files."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from abstats.errors import AbstatsError
from abstats.files.header import Selection
from abstats.files.options import FileOptions
from abstats.files.read import type_table
from abstats.files.table import Table, tidy

_PLACE = "The frame"


class PandasFrame(Protocol):
    """The little that is used of a pandas DataFrame, since pandas need not be installed."""

    @property
    def columns(self) -> Any: ...
    @property
    def index(self) -> Any: ...
    @property
    def iloc(self) -> Any: ...


Frame = pl.DataFrame | pl.LazyFrame | PandasFrame


def place_of(source: Path | Frame) -> str:
    return str(source) if isinstance(source, Path) else _PLACE


def read_frame(
    frame: Frame,
    options: FileOptions,
    *,
    wanted: Callable[[str], bool] | None = None,
    text: Collection[str] = (),
    numeric: Collection[str] = (),
) -> pl.DataFrame:
    """As `read_file`. In a pandas frame NaN is a missing value, and a named index is a column."""
    selection = Selection(text, numeric, wanted)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        picked = selection.pick(frame.collect_schema().names(), _PLACE)
        columns = frame.lazy().select(pl.nth(list(picked.values()))).collect().get_columns()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        found = [frame.iloc[:, position] for position in range(len(frame.columns))]
        found += map(frame.index.get_level_values, levels)
        picked = selection.pick([str(name) for name in (*frame.columns, *levels)], _PLACE)
        columns = [_from_pandas(name, found[position]) for name, position in picked.items()]
    else:
        raise AbstatsError(
            f"Cannot read a {type(frame).__name__}. Pass a Polars or pandas frame, or a path."
        )
    cells = pl.DataFrame({name: tidy(column) for name, column in zip(picked, columns, strict=True)})
    if cells.is_empty():
        raise AbstatsError(f"{_PLACE} has no rows.")
    table = Table(cells, lambda row: f"{_PLACE}, row {row}", decimal_point=True)
    return type_table(table, options, selection, _PLACE, keep_types=True)


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow for text, categories and nullable types."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    try:
        codes, distinct = column.factorize()
        values = [v.item() if isinstance(v, np.generic) else v for v in distinct.tolist()]
        converted = pl.Series([*values, None], strict=False)
        if converted.null_count() > 1 or converted.dtype == pl.Object:
            converted = pl.Series([*map(str, values), None], dtype=pl.String)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        raise AbstatsError(f"{_PLACE}, column {name!r}: holds neither numbers nor text.") from None
    return converted.gather(codes)  # a missing value's code, -1, is the None at the end
