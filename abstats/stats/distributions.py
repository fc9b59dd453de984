"""The two families of posterior, and what the quadrature needs to know about their shapes.

Each family is integrated along a coordinate z in which its density is smooth: the log-odds for
Beta, the value itself for Student-t. A position is passed as `z` plus a small `offset`, never as
their sum, so that a narrow arm far from zero keeps its digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from abstats.stats.hdi import beta_hdi, beta_pdf, student_t_hdi

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# A tail is dropped once it holds about exp(-_TAIL) of the probability or of the mean.
_TAIL = 25.0
_MAX_EXPONENT = 700.0


class _Parameters:
    """A dataclass of float arrays of one shape, indexed together."""

    def __post_init__(self) -> None:
        arrays = np.broadcast_arrays(*(np.asarray(v, np.float64) for v in vars(self).values()))
        vars(self).update(zip(tuple(vars(self)), arrays, strict=True))

    def __getitem__(self, index: Any) -> Self:
        return self._map(lambda values: values[index])

    def take(self, indices: NDArray[np.intp], axis: int) -> Self:
        return self._map(lambda values: values.take(indices, axis))

    def _map(self, select: Callable[[Floats], Floats]) -> Self:
        # The constructor is skipped because this runs in the inner loops, on arrays it has seen.
        part = object.__new__(type(self))
        vars(part).update({name: select(values) for name, values in vars(self).items()})
        return part


@dataclass(frozen=True)
class Beta(_Parameters):
    """Posteriors of rates, as arrays of [tests, arms]. NaN marks an absent arm."""

    a: Floats
    b: Floats

    def pdf(self, x: ArrayLike) -> Floats:
        """The density at `x`, which broadcasts against the parameters."""
        with np.errstate(all="ignore"):
            x = np.asarray(x, np.float64)
            density = np.where((x < 0) | (x > 1), 0.0, beta_pdf(self.a, self.b, x))
            return np.where(self.is_present(), density, np.nan)

    def is_present(self) -> Flags:
        """False for NaN, and for parameters that double precision cannot integrate."""
        return (np.minimum(self.a, self.b) >= 1e-12) & (np.maximum(self.a, self.b) <= 1e20)

    def is_point(self) -> Flags:
        return np.zeros(self.a.shape, np.bool_)

    def mean(self) -> Floats:
        return self.a / (self.a + self.b)

    def hdi(self) -> tuple[Floats, Floats]:
        return beta_hdi(self.a, self.b)

    def mirrored(self, where: Flags) -> Self:
        """The distribution of 1 - X where flagged."""
        return type(self)(np.where(where, self.b, self.a), np.where(where, self.a, self.b))

    def centre(self) -> Floats:
        """The z of the mean, which is also where the density of z peaks."""
        return np.log(self.a / self.b)

    def support(self) -> tuple[Floats, Floats]:
        """The range of z outside which the tails are negligible."""
        centre = self.centre()
        # z is the difference of the logs of two Gammas, so their tail bounds give a safe start.
        reach_a, reach_b = (np.sqrt(2 * _TAIL / k) + _TAIL / k for k in (self.a, self.b))
        ends = np.stack([-reach_a - np.log1p(reach_b), reach_b + np.log1p(reach_a)])
        # The density is log-concave, so Newton's steps tighten the range and never cut into it.
        for _ in range(2):
            slope = self.a * special.expit(-centre - ends) - self.b * special.expit(centre + ends)
            ends -= (self._log_density_change(centre, ends) + _TAIL) / slope
        return centre + ends[0], centre + ends[1]

    def panel_width(self, z: Floats, span: float) -> Floats:
        """The widest panel from `z` that covers about `span` local standard deviations."""
        n = self.a + self.b
        # In the angle arctan(sqrt(odds)) the standard deviation is 1 / (2 sqrt(n)) everywhere.
        turn = span / (2 * np.sqrt(n))
        root_odds = np.exp(np.clip(z / 2, -300, 300))
        body = 2 * np.log((1 + turn / root_odds) / np.maximum(1 - turn * root_odds, 1e-100))
        # Past odds of n to 1 the density is a plain exponential: panels can grow geometrically.
        depth = np.maximum(np.abs(z) - np.log1p(n), 0)
        tail = 0.5 * span + depth * np.where(z < 0, span / (span + 3), span / 3)
        return np.where(np.abs(z) < 500, np.minimum(body, tail), tail)

    def log_density(self, z: Floats, offset: Floats) -> Floats:
        """The log density of the coordinate at `z + offset`, relative to its peak."""
        centre = self.centre()
        result = self._log_density_change(z, offset)
        result += self._log_density_change(centre, z - centre)
        # Across a gap between arms the two terms are huge, and their rounding could overflow exp.
        return np.minimum(result, 0, out=result)

    def above_mean(self, z: Floats, offset: Floats | float) -> Floats:
        """The rate at `z + offset` minus the mean, accurate near 1 as well as near 0."""
        odds = np.exp(np.minimum(z + offset, 300))
        return (odds * self.b - self.a) / ((1 + odds) * (self.a + self.b))

    def _log_density_change(self, z: Floats, offset: Floats) -> Floats:
        """The change in a z - (a + b) log(1 + exp(z)), without subtracting two huge numbers."""
        # Mirroring to z <= 0 keeps the argument of log1p away from -1.
        low = z <= 0
        offset = offset * np.where(low, 1.0, -1.0)
        # Above z = 40, log(1 + exp(z)) is z to double precision.
        curved = np.minimum(offset, 40 + np.abs(z))
        growth = special.expit(-np.abs(z)) * np.expm1(np.minimum(curved, _MAX_EXPONENT))
        change = np.where(low, self.a, self.b) * offset
        change -= (self.a + self.b) * (np.log1p(growth) + (offset - curved))
        return change


@dataclass(frozen=True)
class StudentT(_Parameters):
    """Posteriors of means, as arrays of [tests, arms]. NaN marks an absent arm.

    `df` is at least 2. A `scale` of 0 is a point mass at `loc`.
    """

    df: Floats
    loc: Floats
    scale: Floats

    def pdf(self, x: ArrayLike) -> Floats:
        """The density at `x`, which broadcasts. A point mass has infinity at `loc`, else 0."""
        with np.errstate(all="ignore"):
            x = np.asarray(x, np.float64)
            peak = np.exp(-special.betaln(0.5, self.df / 2)) / (np.sqrt(self.df) * self.scale)
            density = peak * np.exp(self.log_density(x, 0.0))
            density = np.where(self.is_point(), np.where(x == self.loc, np.inf, 0.0), density)
            return np.where(self.is_present(), density, np.nan)

    def is_present(self) -> Flags:
        """False for NaN, and for parameters that double precision cannot integrate."""
        in_range = np.maximum(np.abs(self.loc), self.scale) < 1e290
        return in_range & (self.scale >= 0) & (self.df >= 2) & np.isfinite(self.df)

    def is_point(self) -> Flags:
        """True also for a scale lost in the rounding of `loc`, which no panel could resolve."""
        return self.scale <= np.maximum(1e-15 * np.abs(self.loc), 1e-290)

    def mean(self) -> Floats:
        return self.loc

    def hdi(self) -> tuple[Floats, Floats]:
        return student_t_hdi(self.df, self.loc, self.scale)

    def mirrored(self, where: Flags) -> Self:
        """The distribution of -X where flagged."""
        return type(self)(self.df, np.where(where, -self.loc, self.loc), self.scale)

    def centre(self) -> Floats:
        """The z of the mean."""
        return self.loc

    def support(self) -> tuple[Floats, Floats]:
        """The range of z outside which the tails are negligible."""
        # The tail's share of the mean falls as (1 + t^2 / df) ^ ((1 - df) / 2).
        t = np.sqrt(self.df * np.expm1(2 * _TAIL / (self.df - 1)))
        reach = np.where(self.is_point(), 0.0, t * self.scale)
        return self.loc - reach, self.loc + reach

    def panel_width(self, z: Floats, span: float) -> Floats:
        """The widest panel from `z` that covers about `span` local standard deviations."""
        # A fixed step in arcsinh(t / sqrt(df)): even panels in the body, geometric in the tails.
        t = (z - self.loc) / self.scale
        sinh = span / np.sqrt(self.df + 0.5)
        width = np.sqrt(self.df + t * t) * sinh + t * (np.sqrt(1 + sinh * sinh) - 1)
        return np.where(self.is_point(), 0.0, width * self.scale)

    def log_density(self, z: Floats, offset: Floats | float) -> Floats:
        """The log density at `z + offset`, relative to its peak. 0 for a point mass."""
        t = (z - self.loc) + offset
        t *= np.where(self.is_point(), 0.0, 1 / (self.scale * np.sqrt(self.df)))
        t *= t
        result = np.log1p(t)
        result *= -(self.df + 1) / 2
        return result

    def above_mean(self, z: Floats, offset: Floats | float) -> Floats:
        """The value at `z + offset` minus the mean."""
        return (z - self.loc) + offset
