"""Kernels: the loops over rows that NumPy cannot express, compiled by Numba on first use."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])

# An unsigned index spares the check for a negative one, which is slow and blocks SIMD.
index: Any = np.uint64


def kernel(function: Function) -> Function:
    # Numba would otherwise take fastmath from whichever kernel calls this one first.
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, and so with SIMD. NaN still propagates."""
    return _compile(function, fastmath={"reassoc"})


def ranking_kernel(function: Function) -> Function:
    """A kernel that finds extremes with SIMD. What it gives for a NaN is arbitrary."""
    return _compile(function, fastmath={"nnan", "nsz", "reassoc"})


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # Numba can write neither beside the package nor under HOME
        return cast(Function, jit(cache=False)(function))
