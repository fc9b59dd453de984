"""When glibc hands freed memory back to the system.

Left alone, it returns every large array's pages at once, only to fault them in for the next shard.
Yet it keeps what each thread frees for that thread, so the peaks of passes add up.
"""

import ctypes
import mmap
import sys
from pathlib import Path

_PAGES = Path("/proc/self/statm")
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3
_AMPLE = 2_000_000_000


def reuse_freed(limit: int | None) -> None:
    """Unless `memory_limit` is tight. It is for the whole process, so only commands call it."""
    if _LIBC and _IS_GLIBC and (limit or _AMPLE) >= _AMPLE:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        _LIBC.mallopt(_M_TOP_PAD, 64 << 20)  # a thread's whole heap


def release_freed(memory: int) -> None:
    """Only past half of the `memory` that is planned for, since taking pages back is slow."""
    if _LIBC and _IS_GLIBC and _PAGES.exists() and _resident() > memory / 2:
        _LIBC.malloc_trim(0)


def _resident() -> int:
    return int(_PAGES.read_text().split()[1]) * mmap.PAGESIZE
