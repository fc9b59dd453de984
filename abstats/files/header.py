"""Finding the header row, and the columns in it that a caller asks for."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from abstats.errors import AbstatsError, suggest

HEAD_ROWS = 100
"""How far down a file the header is looked for."""

_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def fold(name: str) -> str:
    """The form in which two spellings of one column name are equal."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name.strip().casefold()))


def find_column(name: str, columns: Sequence[str], place: str) -> str:
    """The column called `name`: exactly, or else but for case, spaces, hyphens and underscores."""
    if name in columns:
        return name
    matches = [column for column in columns if fold(column) == fold(name)]
    if not matches:
        raise AbstatsError(f"{place} has no column {name!r}. {suggest(name, columns)}")
    if len(set(matches)) > 1:
        choices = " or ".join(map(repr, matches))
        raise AbstatsError(f"{place} has several columns like {name!r}. Did you mean {choices}?")
    return matches[0]


def refuse_pattern(name: str, place: str) -> None:
    """Polars expands such a name in any computation, even on a lone Series."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        raise AbstatsError(
            f"{place}, column {name!r}: a name that is * or runs from ^ to $ would be taken for a"
            " pattern. Rename the column."
        )


@dataclass(frozen=True)
class Selection:
    """The columns to read: those that must be there, and a test for the rest."""

    text: Collection[str]
    numeric: Collection[str]
    wanted: Callable[[str], bool] | None

    @property
    def required(self) -> list[str]:
        return [*self.text, *self.numeric]

    def matches(self, row: Sequence[str]) -> int:
        """How many of the required names the row holds."""
        return len({fold(name) for name in self.required} & {fold(cell) for cell in row})

    def pick(self, header: Sequence[str], place: str) -> dict[str, int]:
        """The position of each column to read, by name. A column with no name is left out."""
        names = [name.strip() for name in header]
        known = [name for name in names if name]
        required = {find_column(name, known, place) for name in self.required}
        picked: dict[str, int] = {}
        for position, name in enumerate(names):
            if name and (name in required or self.wanted is None or self.wanted(name)):
                if name in picked:
                    raise AbstatsError(
                        f"{place} has two columns named {name!r} (columns {picked[name] + 1} "
                        f"and {position + 1}). Rename one."
                    )
                if name not in self.text:
                    refuse_pattern(name, place)
                picked[name] = position
        if not picked:
            raise AbstatsError(f"{place} has none of the columns needed. {suggest('', known)}")
        return picked


def find_header(
    rows: dict[int, list[str]], header_row: int | None, selection: Selection, place: str
) -> int:
    """The number of the header among a file's first rows, which leave out the empty ones."""
    if header_row is not None:
        if header_row not in rows:
            raise AbstatsError(
                f"{place} has nothing in row {header_row}. Correct header_row (--header-row)."
            )
        return header_row
    if not rows:
        raise AbstatsError(f"{place} is empty.")
    width = max(len(_filled(row)) for row in rows.values())
    untitled = [number for number, row in rows.items() if not _is_title(row, width)]
    first = untitled[0] if untitled else min(rows)
    # On a tie the first row under the title wins, so a repeated header never hides rows.
    best = max([first, *rows], key=lambda number: selection.matches(rows[number]))
    if selection.matches(rows[best]):
        return best
    if values := [cell for cell in _filled(rows[first]) if _VALUE.fullmatch(cell)]:
        raise AbstatsError(
            f"{place}: row {first} should name the columns, but holds the value {values[0]!r}. "
            "Add a header, or set header_row (--header-row)."
        )
    return first


def refuse_total(last: list[str], body: Iterable[list[str]], place: str) -> None:
    """Stop at a closing row of sums, which as data would count everything twice."""
    label = next(iter(_filled(last)), "")
    if _TOTAL.fullmatch(label) and not any(label in _filled(row) for row in body if row != last):
        raise AbstatsError(f"{place}: the last row, {label!r}, sums the others up. Remove it.")


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_title(row: Sequence[str], width: int) -> bool:
    cells = _filled(row)
    # R and pandas leave the first name empty, above the row labels.
    if len(cells) == width or (len(cells) == width - 1 and not row[0].strip() and row[-1].strip()):
        return False
    return (
        2 * len(cells) <= width
        or cells[0].startswith("#")
        or cells[0].endswith(":")
        or (len(cells) == 2 and _VALUE.fullmatch(cells[1]) is not None)
    )
