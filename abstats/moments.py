"""Centred moments: all that statistics see of the units, and all that shards hand back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abstats.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """Moments of a few variables, in each cell of an array of any shape.

    They are centred because raw sums of squares cancel: values near 1e9 would lose their spread.
    An empty cell holds zeros.
    """

    units: Floats  # [...]
    nonzero: Floats  # [...] units whose outcome (for a ratio, whose denominator) is not zero
    mean: Floats  # [..., variable]
    comoment: Floats  # [..., variable, variable] sums of products of deviations from the mean

    @classmethod
    def of(cls, values: Floats, outcome: int = 0) -> "Moments":
        """One cell, from values[variable, unit]."""
        units = values.shape[1]
        with np.errstate(all="ignore"):
            mean = values.sum(axis=1) / max(units, 1)
            centred = values - mean[:, None]
            comoment = centred @ centred.T
        return cls(np.array(float(units)), (values[outcome] != 0).sum(dtype=float), mean, comoment)

    @classmethod
    def stack(cls, parts: Sequence["Moments"], axis: int = 0) -> "Moments":
        return cls(*(np.stack(arrays, axis) for arrays in zip(*map(_arrays, parts), strict=True)))

    @classmethod
    def concatenate(cls, parts: Sequence["Moments"]) -> "Moments":
        return cls(*map(np.concatenate, zip(*map(_arrays, parts), strict=True)))

    def __getitem__(self, cells: Any) -> "Moments":
        return Moments(*(array[cells] for array in _arrays(self)))

    def reshape(self, *shape: int) -> "Moments":
        depth, shape = self.units.ndim, self.units.reshape(shape).shape
        return Moments(*(array.reshape(*shape, *array.shape[depth:]) for array in _arrays(self)))

    def swapaxes(self, first: int, second: int) -> "Moments":
        return Moments(*(array.swapaxes(first, second) for array in _arrays(self)))

    def select(self, variables: Sequence[int]) -> "Moments":
        comoment = self.comoment[..., variables, :][..., variables]
        return Moments(self.units, self.nonzero, self.mean[..., variables], comoment)

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of units together (Chan, Golub and LeVeque's update)."""
        units = self.units + other.units
        share = (other.units / np.maximum(units, 1))[..., None]
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            between = (gap * share * self.units[..., None])[..., :, None] * gap[..., None, :]
            between += self.comoment
            between += other.comoment
            return Moments(units, self.nonzero + other.nonzero, self.mean + gap * share, between)

    def pooled(self, axis: int) -> "Moments":
        """The moments of all cells along an axis (counted from the front) together."""
        units = self.units.sum(axis, keepdims=True)
        weights = self.units[..., None]
        with np.errstate(all="ignore"):
            mean = (self.mean * weights).sum(axis, keepdims=True) / np.maximum(units, 1)[..., None]
            gap = self.mean - mean
            comoment = (self.comoment + (gap * weights)[..., :, None] * gap[..., None, :]).sum(axis)
        return Moments(units.squeeze(axis), self.nonzero.sum(axis), mean.squeeze(axis), comoment)

    def where(self, keep: Any) -> "Moments":
        """These moments, emptied in the cells where `keep` is false."""
        masks = (keep, keep, keep[..., None], keep[..., None, None])
        return Moments(*(np.where(m, a, 0) for m, a in zip(masks, _arrays(self), strict=True)))


def _arrays(moments: Moments) -> tuple[Floats, ...]:
    return moments.units, moments.nonzero, moments.mean, moments.comoment
