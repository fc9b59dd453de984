"""Which columns to read. Metrics that filter one value in many ways read it once."""

from collections.abc import Iterable
from dataclasses import dataclass

from abstats.config.metrics import Column


@dataclass(frozen=True)
class Storage:
    stored: list[Column]
    # For each column that metrics read: the position of its values, and of a flag that masks them.
    places: dict[Column, tuple[int, int | None]]

    def only(self, columns: Iterable[Column]) -> "Storage":
        """The same storage, of which only these are read."""
        return Storage(self.stored, {column: self.places[column] for column in columns})


def array_of(position: int, column: Column) -> str:
    """The name of the array that holds a stored column. Flags share bytes: see `bit_of`."""
    return f"flags{position // 8}" if column.value is None else str(position)


def bit_of(position: int) -> int:
    return 1 << position % 8


def arrange(columns: Iterable[Column]) -> Storage:
    by_value: dict[Column, list[Column]] = {}
    for column in columns:
        by_value.setdefault(column._replace(where=None), []).append(column)
    positions: dict[Column, int] = {}
    places: dict[Column, tuple[int, int | None]] = {}

    def place(column: Column) -> int:
        return positions.setdefault(column, len(positions))

    for plain, alike in by_value.items():
        if plain.value is None or len(alike) == 1:
            places |= {column: (place(column), None) for column in alike}
            continue
        # A filter may be what keeps the value from failing, so some filter must pass it.
        either = " or ".join(f"(\n{column.where}\n)" for column in alike)
        shared = place(plain if plain in alike else plain._replace(where=either))
        for column in alike:
            flag = place(Column(column.source, where=column.where)) if column.where else None
            places[column] = shared, flag
    return Storage(list(positions), places)
