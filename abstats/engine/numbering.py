"""From ids to scrambled keys, and from those to dense numbers."""

import numpy as np

from abstats.arrays import Ints
from abstats.engine.jit import index, kernel


@kernel
def scramble(keys: Ints) -> Ints:
    """SplitMix64's finaliser: one-to-one, so ids stay distinct, and every bit looks random."""
    out = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        x = np.uint64(keys[i]) + np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = x ^ (x >> np.uint64(31))
    return out


class Numbering:
    """Dense numbers for scrambled keys, in order of first appearance.

    The table grows with the keys rather than the rows, which keeps it in the processor's cache.
    """

    def __init__(self, room: int = 1024) -> None:
        self._table = np.full(4 << room.bit_length(), -1, np.int32)
        self._known = np.empty(len(self._table) // 4, np.int64)
        self.count = 0

    @classmethod
    def of(cls, keys: Ints) -> "Numbering":
        """The keys are distinct. There is room for more."""
        numbering = cls(len(keys))
        numbering.add(keys)
        return numbering

    @property
    def keys(self) -> Ints:
        return self._known[: self.count].copy()

    def add(self, keys: Ints) -> Ints:
        numbers, done = np.empty(len(keys), np.int32), 0
        while True:
            more, self.count = _add(
                keys[done:], self._table, self._known, self.count, numbers[done:]
            )
            if (done := done + more) == len(keys):
                return numbers
            larger = Numbering.of(self.keys)
            self._table, self._known = larger._table, larger._known

    def find(self, keys: Ints) -> Ints:
        """An unknown key gets the number `count`."""
        return _find(keys, self._table, self._known, self.count)


@kernel
def _probe(key: int, table: Ints, known: Ints) -> int:
    """The key's place in an open-addressed `table` of positions in `known`, or an empty one."""
    place = key & len(table) - 1
    while table[index(place)] >= 0 and known[index(table[index(place)])] != key:
        place = place + 1 & len(table) - 1
    return place


@kernel
def _add(keys: Ints, table: Ints, known: Ints, count: int, numbers: Ints) -> tuple[int, int]:
    """Returns how many keys were numbered before `known` was full, and how many it holds."""
    for i in range(len(keys)):
        place = index(_probe(keys[i], table, known))
        if table[place] < 0:
            if count == len(known):
                return i, count
            table[place], known[count] = count, keys[i]
            count += 1
        numbers[i] = table[place]
    return len(keys), count


@kernel
def _find(keys: Ints, table: Ints, known: Ints, count: int) -> Ints:
    numbers = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        found = table[index(_probe(keys[i], table, known))]
        numbers[i] = found if found >= 0 else count
    return numbers
