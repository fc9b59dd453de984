"""Each arm against control: the effect with Welch's t-test, and the lift by the delta method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from abstats.arrays import Floats
from abstats.stats.cuped import Adjusted


@dataclass(frozen=True)
class Contrast:
    """Arrays are [cell, arm], and NaN for control."""

    effect: Floats
    variance: Floats
    pooled_variance: Floats  # the same if both arms shared one variance
    df: Floats
    base: Floats  # the size of control's mean
    base_variance: Floats
    covariance: Floats  # between effect and base

    @cached_property
    def se(self) -> Floats:
        return np.sqrt(self.variance)

    @cached_property
    def p_value(self) -> Floats:
        return two_sided(self.effect, self.se, self.df)

    @cached_property
    def lift(self) -> Floats:
        return np.where(self.base > 0, self.effect / self.base, np.nan)

    @cached_property
    def lift_se(self) -> Floats:
        return np.sqrt(self.variance_at(self.lift)) / self.base

    def variance_at(self, lift: Floats) -> Floats:
        """The variance of effect - lift * base."""
        spread = self.variance - 2 * lift * self.covariance + lift**2 * self.base_variance
        return np.maximum(spread, 0)

    def critical(self, alpha: Floats) -> Floats:
        return -special.stdtrit(self.df, alpha / 2)


def two_sided(effect: Floats, se: Floats, df: Floats) -> Floats:
    return np.where(se > 0, 2 * special.stdtr(df, -np.abs(effect) / se), np.nan)


def contrast(arms: Adjusted) -> Contrast:
    units, control = arms.units, np.s_[:, :1]
    own = arms.variance / units
    treated = np.where(np.arange(units.shape[1]) > 0, 1, np.nan)
    variance = (own + own[control]) * treated
    squares = arms.variance * (units - 1)
    pooled = (squares + squares[control]) / (units + units[control] - 2)
    # Satterthwaite's degrees of freedom, from shares so that tiny variances cannot underflow.
    df = 1 / (
        (own / variance) ** 2 / (units - 1) + (own[control] / variance) ** 2 / (units[control] - 1)
    )

    # Control's adjusted mean includes the slopes times the mean covariate of all arms, which is
    # itself noisy. That cancels in the effect, but not in the lift.
    everyone = units.sum(axis=1, keepdims=True)
    shared = (units * arms.predicted_variance).sum(axis=1, keepdims=True) / everyone**2
    link = arms.covariance / everyone
    # A control mean of 0 is no base for a lift, even when rounding or the adjustment has moved it.
    zero = np.abs(arms.observed[control]) <= 1e-12 * np.sqrt(np.nan_to_num(own[control]))
    mean = np.where(zero, 0, arms.mean[control])
    return Contrast(
        effect=(arms.mean - arms.mean[control]) * treated,
        variance=variance + arms.slope_variance,
        pooled_variance=pooled * (1 / units + 1 / units[control]) + arms.slope_variance,
        df=df * (1 - arms.spent),
        base=np.broadcast_to(np.abs(mean), units.shape),
        base_variance=own[control] + 2 * link[control] + shared + 0 * units,
        covariance=np.sign(mean) * (link - own[control] - link[control]),
    )
