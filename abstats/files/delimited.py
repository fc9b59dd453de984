"""CSV and its relatives, read as text with every row's fields counted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from abstats.errors import AbstatsError
from abstats.files.encoding import read_utf8
from abstats.files.header import HEAD_ROWS, Selection, find_header, refuse_total
from abstats.files.options import FileOptions
from abstats.files.table import Table, trimmed

# In order of preference on a tie: commas also turn up in numbers and prose.
_DELIMITERS = "\t;|,"
_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    first_line: int
    """The first line after the header."""
    named: int
    """The number of fields in the header."""
    width: int
    """The number of fields in a row, which differs by one if only one side ends in a delimiter."""
    columns: dict[str, int]


def read_delimited(path: Path, options: FileOptions, selection: Selection) -> Table:
    """The wanted columns of a delimited text file."""
    data = read_utf8(path, options.encoding)
    delimiter = options.delimiter
    if declared := _DECLARED.match(data):
        delimiter = delimiter or declared[1].decode()
        data = data[declared.end() :]
    delimiter = delimiter or _find_delimiter(data, path, options, selection)
    layout = _find_layout(data, delimiter, path, options, selection)
    frame = _read_regular(data, layout)
    if frame is None:
        frame = _read_by_row(data, layout, path)
    lines = frame.to_series(0)
    cells = pl.DataFrame(dict(zip(layout.columns, frame.get_columns()[1:], strict=True)))
    return Table(cells, lambda row: f"{path}, line {lines[row]}", delimiter in ", ")


def _records(data: bytes, delimiter: str, path: Path | None) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its first line. Given a path, quoting is checked."""
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    elif delimiter != "\t":
        # Padding after a closing quote is harmless, but the strict reader would refuse it.
        padded = re.compile(rf'(?<=[^"{re.escape(delimiter)} ]") +(?={re.escape(delimiter)}|\r?$)')
        lines = (padded.sub("", line) if '" ' in line else line for line in lines)
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=bool(path))
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise AbstatsError(
            f"{path}, line {line}: a quote is not closed at the end of its field. "
            'Close it, and write a quote inside a quoted field twice ("").'
        ) from None


def _head(data: bytes, delimiter: str, options: FileOptions) -> dict[int, list[str]]:
    return dict(islice(_records(data, delimiter, None), HEAD_ROWS + (options.header_row or 0)))


def _find_delimiter(data: bytes, path: Path, options: FileOptions, selection: Selection) -> str:
    """The delimiter that shows the required names, and then splits the most rows alike."""

    def score(delimiter: str) -> tuple[int, int]:
        head = _head(data, delimiter, options)
        rows = [row for line, row in head.items() if line >= (options.header_row or 0)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0)
        return max(map(selection.matches, rows), default=0), alike * (2 * alike >= len(rows))

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best][1]:
        return best
    if ".txt" in path.name.lower() and score(" ") > scores[best]:
        return " "
    return best if scores[best][0] > scores[","][0] else ","


def _find_layout(
    data: bytes, delimiter: str, path: Path, options: FileOptions, selection: Selection
) -> _Layout:
    rows = _head(data, delimiter, options)
    line = find_header(rows, options.header_row, selection, str(path))
    header = rows[line]
    body = [row for number, row in rows.items() if number > line]
    if not body:
        # An unclosed quote in the header swallows the whole file.
        list(_records(data, delimiter, path))
    tail = data[-4096:].decode(errors="ignore").encode()
    for _, last in list(_records(tail, delimiter, None))[-1:] if body else []:
        refuse_total(last, body, str(path))
    width = len(header)
    if body and all(len(row) == width + 1 and not row[-1].strip() for row in body):
        width += 1
    elif body and not header[-1].strip() and all(len(row) == width - 1 for row in body):
        width -= 1
    first_line = line + 1 + len(re.findall(r"\r\n|\r|\n", "".join(header)))
    return _Layout(delimiter, first_line, len(header), width, selection.pick(header, str(path)))


def _read_regular(data: bytes, layout: _Layout) -> pl.DataFrame | None:
    """Line numbers and wanted columns by Polars, or None unless each line is one complete row."""
    quoted = b'"' in data
    if layout.delimiter == " " or layout.width > layout.named:
        return None
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        return None
    # After a space, Polars takes an opening quote for part of the value.
    if quoted and re.search(rb'"(?<=[,;|\t\n ] ")', data):
        return None
    if data.endswith(layout.delimiter.encode()):
        data += b"\n"  # Otherwise Polars overlooks an extra field at the very end.
    fields = [str(position) for position in range(layout.width)]
    wanted = [str(position) for position in layout.columns.values()]
    scan = pl.scan_csv(
        data,
        has_header=False,
        separator=layout.delimiter,
        skip_lines=layout.first_line - 1,
        schema=dict.fromkeys(fields, pl.String),
        truncate_ragged_lines=False,
    )
    try:
        # Every field takes part, because Polars overlooks extra fields when it skips columns.
        frame = scan.select(
            trimmed(pl.col(wanted)),
            unfinished=pl.col(fields[-1]).is_null(),
            empty=pl.all_horizontal(pl.all().is_null()),
        ).collect(engine="streaming")
    except pl.exceptions.PolarsError:
        return None
    if quoted and frame.height != data.count(b"\n") + (data[-1:] != b"\n") - layout.first_line + 1:
        return None
    frame = frame.with_row_index("line", layout.first_line)
    if frame["empty"].any():
        frame = frame.filter(~pl.col("empty"))
    # Polars fills a short row with nulls, and takes a row of spaces for data: see the lines.
    doubtful = frame.filter(pl.col("unfinished") | pl.all_horizontal(pl.col(wanted).is_null()))
    if doubtful.height:
        lines = pl.read_lines(data).to_series().gather(doubtful["line"] - 1)
        blank = lines.str.strip_chars(f' \t\r\xa0"{layout.delimiter}') == ""
        bare = lines.str.replace_all('"[^"]*"', "") if quoted else lines
        complete = bare.str.count_matches(layout.delimiter, literal=True) == layout.width - 1
        if not (blank | complete).all():
            return None
        frame = frame.filter(~pl.col("line").is_in(doubtful["line"].filter(blank).implode()))
    return frame.select("line", *wanted)


def _read_by_row(data: bytes, layout: _Layout, path: Path) -> pl.DataFrame:
    """The same by the csv module, which is slower but knows each row's line and length."""
    positions = list(layout.columns.values())

    def rows() -> Iterator[list[int | str]]:
        for line, row in _records(data, layout.delimiter, path):
            if line < layout.first_line:
                continue
            if len(row) != layout.width or "".join(row[layout.named :]).strip():
                raise AbstatsError(
                    f"{path}, line {line} has {len(row)} field{'s' * (len(row) > 1)} where the "
                    f"header has {layout.named}: {layout.delimiter.join(row)[:80]!r}. Mend or "
                    "remove the line, or set delimiter (--delimiter) or header_row (--header-row)."
                )
            yield [line, *(row[position] for position in positions)]

    schema = pl.Schema({"line": pl.Int64} | dict.fromkeys(map(str, positions), pl.String))
    stream = rows()
    # In batches, so that a large file is never held as Python strings.
    batches = iter(lambda: list(islice(stream, 50_000)), [])
    frames = [pl.DataFrame(batch, schema, orient="row") for batch in batches]
    return pl.concat([schema.to_frame(), *frames]).with_columns(trimmed(pl.col(pl.String)))
