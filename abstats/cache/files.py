"""Named arrays in one file, from which any slice can be read without the rest.

Polars reads an Arrow file by copying all of it, and a shard wants a small part of every file.
"""

import mmap
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xxhash import xxh3_64

from abstats.arrays import Array, Rows
from abstats.errors import TransientError

SUFFIX = ".rows"
_ALIGNMENT = 64


@dataclass(frozen=True)
class ArrayFile:
    name: str
    checksum: int
    arrays: dict[str, tuple[str, int, int]]  # each one's type, length, and offset in bytes

    @classmethod
    def write(cls, folder: Path, arrays: Mapping[str, Array]) -> "ArrayFile":
        name, checksum, places = uuid.uuid4().hex + SUFFIX, xxh3_64(), {}
        try:
            with (folder / name).open("xb") as file:
                for key, values in arrays.items():
                    places[key] = values.dtype.str, len(values), file.tell()
                    padding = bytes(_ALIGNMENT - values.nbytes % _ALIGNMENT)
                    for data in (np.ascontiguousarray(values).view(np.uint8).data, padding):
                        file.write(data)
                        checksum.update(data)
        except OSError as error:
            raise unusable(folder, error) from None
        return cls(name, checksum.intdigest(), places)

    def read(self, folder: Path) -> Rows:
        """The arrays are mapped: only what is touched takes memory, and only while they live."""
        try:
            with (folder / self.name).open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        except OSError as error:
            raise unusable(folder, error) from None
        return {key: np.frombuffer(data, *place) for key, place in self.arrays.items()}

    def is_intact(self, folder: Path) -> bool:
        checksum, buffer = xxh3_64(), memoryview(bytearray(1 << 18))
        try:
            with (folder / self.name).open("rb", buffering=0) as file:
                while size := file.readinto(buffer):
                    checksum.update(buffer[:size])
        except OSError:
            return False
        return checksum.intdigest() == self.checksum

    @property
    def size(self) -> int:
        return sum(np.dtype(kind).itemsize * length for kind, length, _ in self.arrays.values())


def unusable(folder: Path, error: OSError) -> TransientError:
    return TransientError(
        f"{folder}: cannot hold the rows that are read: {error.strerror}. Free some space, or set"
        " cache to a folder that has room, and that any Dask workers can write to as well."
    )
