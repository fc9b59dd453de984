"""JSON Lines: one object a line."""

import io
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from abstats.errors import AbstatsError
from abstats.files.encoding import read_utf8
from abstats.files.header import Selection
from abstats.files.options import FileOptions
from abstats.files.table import Table, tidy


def read_jsonl(path: Path, options: FileOptions, selection: Selection) -> Table:
    """The wanted keys of a JSON Lines file. A key that a line lacks is null there."""
    data = read_utf8(path, options.encoding)
    frame = _read_regular(data)
    if frame is None:
        frame = _read_by_line(data, path)
    if not frame.width:
        raise AbstatsError(f"{path} is empty.")
    picked = selection.pick(frame.columns, str(path))
    cells = pl.DataFrame({name: tidy(frame.to_series(index)) for name, index in picked.items()})

    def locate(row: int) -> str:
        return f"{path}, line {next(islice(_lines(data), row, None))[0]}"

    return Table(cells, locate, decimal_point=True)


def _lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(io.BytesIO(data), 1) if line.strip())


def _read_regular(data: bytes) -> pl.DataFrame | None:
    """The file by Polars, or None if it fails or may have rounded a long integer."""
    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return None
    floats = (column.alias("") for column in frame if column.dtype.is_float())
    return None if any((column.abs() >= 2.0**53).any() for column in floats) else frame


def _read_by_line(data: bytes, path: Path) -> pl.DataFrame:
    """Every value as written. This also reads the NaN and Infinity that Python writes."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    records = []
    for number, line in _lines(data):
        try:
            record = decoder.decode(line.decode())
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise AbstatsError(
                f"{path}, line {number} is not one JSON object: {line.decode().strip()[:80]!r}. "
                "JSON Lines has one complete object on each line."
            )
        records.append(record)
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {key: [_as_text(record.get(key)) for record in records] for key in keys}
    return pl.DataFrame(columns, dict.fromkeys(keys, pl.String))


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
