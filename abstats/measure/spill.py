"""Arrays that stay in memory up to a budget, and past it wait in a file that has no name."""

import tempfile
import threading
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from abstats.arrays import Array
from abstats.errors import TransientError


class Spill:
    def __init__(self, budget: int) -> None:
        self._free = budget
        self._file: IO[bytes] | None = None
        self._end = 0
        self._lock = threading.Lock()

    def keep(self, array: Array) -> "Kept":
        with self._lock:
            if array.nbytes <= self._free:
                self._free -= array.nbytes
                return Kept(self, array.dtype, len(array), array)
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.seek(self._end)
                self._file.write(np.ascontiguousarray(array).data)
                self._file.flush()
            except OSError as error:
                raise TransientError(
                    f"{tempfile.gettempdir()}: cannot hold the rows that exceed memory_limit:"
                    f" {error.strerror}. Free some space, or point TMPDIR elsewhere."
                ) from None
            self._end += array.nbytes
            return Kept(self, array.dtype, len(array), self._end - array.nbytes)

    def release(self, kept: "Kept") -> None:
        if isinstance(kept.place, np.ndarray):
            with self._lock:
                self._free += kept.place.nbytes

    def mapped(self, offset: int, dtype: np.dtype[Any], size: int) -> Array:
        """Part of the file, which counts against memory only while the array lives."""
        assert self._file is not None
        with self._lock:
            return np.asarray(np.memmap(self._file, dtype, "c", offset, (size,)))


@dataclass(frozen=True)
class Kept:
    spill: Spill
    dtype: np.dtype[Any]
    size: int
    place: Array | int  # the array itself, or its offset in the file

    def get(self, start: int = 0, stop: int | None = None) -> Array:
        stop = self.size if stop is None else stop
        if isinstance(self.place, np.ndarray):
            return self.place[start:stop]
        if stop == start:
            return np.empty(0, self.dtype)
        return self.spill.mapped(self.place + start * self.dtype.itemsize, self.dtype, stop - start)
