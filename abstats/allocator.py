"""Handing freed memory back to the system.

glibc keeps what each thread frees for that thread, so the peaks of passes would add up.
"""

import ctypes
import mmap
import sys
from pathlib import Path

_PAGES = Path("/proc/self/statm")
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed(memory: int) -> None:
    """Only past half of the `memory` that is planned for, since taking pages back is slow."""
    if _trim and _PAGES.exists() and _resident() > memory / 2:
        _trim(0)


def _resident() -> int:
    return int(_PAGES.read_text().split()[1]) * mmap.PAGESIZE
