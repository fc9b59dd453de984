"""Centred moments: all that statistics see of the units, and all that shards hand back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from abstats.arrays import Floats

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Variables(Generic[T]):
    """A metric's variables by role: their values, their definitions or their positions."""

    outcome: Sequence[T]  # one, or a ratio's numerator and denominator
    history: Sequence[T] = ()  # the same over the pre-period, if known
    covariates: Sequence[T] = ()  # further ones for `multi`, the most useful first

    def __iter__(self) -> Iterator[T]:
        """In the order in which arrays hold them."""
        return iter((*self.outcome, *self.history, *self.covariates))

    def map(self, function: Callable[[T], U]) -> "Variables[U]":
        return Variables(*([function(one) for one in role] for role in vars(self).values()))

    @property
    def positions(self) -> "Variables[int]":
        history = len(self.outcome)
        covariates = history + len(self.history)
        end = covariates + len(self.covariates)
        return Variables(range(history), range(history, covariates), range(covariates, end))

    @property
    def predictors(self) -> slice:
        """Where arrays hold the history and the covariates."""
        return slice(len(self.outcome), None)

    @property
    def is_ratio(self) -> bool:
        return len(self.outcome) == 2

    @property
    def counted(self) -> T:
        """The variable whose non-zero values are counted: the outcome, or a ratio's denominator."""
        return self.outcome[-1]


OUTCOME_ONLY = Variables([0]).positions


@dataclass(frozen=True)
class Moments:
    """Moments of a few variables, in each cell of an array of any shape.

    They are centred because raw sums of squares cancel: values near 1e9 would lose their spread.
    An empty cell holds zeros.
    """

    units: Floats  # [...]
    nonzero: Floats  # [...] units whose `variables.counted` is not zero
    mean: Floats  # [..., variable]
    comoment: Floats  # [..., variable, variable] sums of products of deviations from the mean
    variables: Variables[int] = OUTCOME_ONLY  # positions on the variable axes

    def __post_init__(self) -> None:
        assert list(self.variables) == list(range(self.mean.shape[-1]))

    @classmethod
    def zeros(cls, shape: tuple[int, ...], variables: Variables[int]) -> "Moments":
        count = len(list(variables))
        sizes = shape, shape, (*shape, count), (*shape, count, count)
        units, nonzero, mean, comoment = map(np.zeros, sizes)
        return cls(units, nonzero, mean, comoment, variables)

    @classmethod
    def of(cls, columns: Variables[Floats]) -> "Moments":
        """One cell, from each variable's value for each unit."""
        values = np.array(list(columns), np.float64)
        units = values.shape[1]
        with np.errstate(all="ignore"):
            mean = values.sum(axis=1) / max(units, 1)
            values -= mean[:, None]
            comoment = values @ values.T
        nonzero = np.not_equal(columns.counted, 0).sum(dtype=float)
        return cls(np.array(float(units)), nonzero, mean, comoment, columns.positions)

    @staticmethod
    def stack(several: Sequence["Moments"], axis: int = 0) -> "Moments":
        return _joined(several, lambda arrays: np.stack(arrays, axis))

    @staticmethod
    def concatenate(several: Sequence["Moments"]) -> "Moments":
        return _joined(several, np.concatenate)

    def __getitem__(self, cells: Any) -> "Moments":
        return self._with(*(array[cells] for array in self._arrays))

    def reshape(self, *shape: int) -> "Moments":
        depth, shape = self.units.ndim, self.units.reshape(shape).shape
        return self._with(*(array.reshape(*shape, *array.shape[depth:]) for array in self._arrays))

    def swapaxes(self, first: int, second: int) -> "Moments":
        return self._with(*(array.swapaxes(first, second) for array in self._arrays))

    def select(self, variables: Variables[int]) -> "Moments":
        """The moments of the variables at these positions, in these roles."""
        at = list(variables)
        comoment = self.comoment[..., at, :][..., at]
        return Moments(self.units, self.nonzero, self.mean[..., at], comoment, variables.positions)

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of units together (Chan, Golub and LeVeque's update)."""
        assert self.variables == other.variables
        units = self.units + other.units
        share = (other.units / np.maximum(units, 1))[..., None]
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            between = (gap * share * self.units[..., None])[..., :, None] * gap[..., None, :]
            between += self.comoment
            between += other.comoment
            return self._with(units, self.nonzero + other.nonzero, self.mean + gap * share, between)

    def pooled(self, axis: int) -> "Moments":
        """The moments of all cells along an axis (counted from the front) together."""
        units = self.units.sum(axis, keepdims=True)
        weights = self.units[..., None]
        with np.errstate(all="ignore"):
            mean = (self.mean * weights).sum(axis, keepdims=True) / np.maximum(units, 1)[..., None]
            gap = self.mean - mean
            comoment = (self.comoment + (gap * weights)[..., :, None] * gap[..., None, :]).sum(axis)
        return self._with(units.squeeze(axis), self.nonzero.sum(axis), mean.squeeze(axis), comoment)

    def where(self, keep: Any) -> "Moments":
        """These moments, emptied in the cells where `keep` is false."""
        masks = (keep, keep, keep[..., None], keep[..., None, None])
        return self._with(*(np.where(m, a, 0) for m, a in zip(masks, self._arrays, strict=True)))

    @property
    def plain(self) -> "Moments":
        """Those of the units themselves, which these are unless strata were weighted."""
        return self

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return self.units, self.nonzero, self.mean, self.comoment

    def _with(self, units: Floats, nonzero: Floats, mean: Floats, comoment: Floats) -> "Moments":
        return Moments(units, nonzero, mean, comoment, self.variables)


@dataclass(frozen=True)
class Extremes:
    """The range of the outcome over all arms' units, as [outcome variable, slot]."""

    low: Floats
    high: Floats

    @classmethod
    def empty(cls, variables: int, slots: int) -> "Extremes":
        return cls(np.full((variables, slots), np.inf), np.full((variables, slots), -np.inf))

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _joined(several: Sequence[Moments], join: Callable[[Sequence[Floats]], Floats]) -> Moments:
    assert len({moments.variables for moments in several}) == 1
    return several[0]._with(*map(join, zip(*(m._arrays for m in several), strict=True)))
