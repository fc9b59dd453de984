"""Parquet, which brings its own types."""

from pathlib import Path

import polars as pl

from abstats.errors import AbstatsError
from abstats.files.header import Selection
from abstats.files.options import FileOptions
from abstats.files.table import Table, tidy


def read_parquet(path: Path, options: FileOptions, selection: Selection) -> Table:
    """The wanted columns of a Parquet file."""
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        picked = selection.pick(scan.collect_schema().names(), str(path))
        frame = scan.select(pl.nth(list(picked.values()))).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise AbstatsError(f"{path} is damaged or is not a Parquet file ({reason}).") from None
    cells = pl.DataFrame({name: tidy(column) for name, column in zip(picked, frame, strict=True)})
    return Table(cells, lambda row: f"{path}, row {row + 1}", decimal_point=True)
