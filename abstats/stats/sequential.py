"""Tests and intervals that stay valid when they are read every night.

The test is Robbins's normal mixture. Its one setting, `information`, is the mixture's variance over
the estimate's. It grows with the days elapsed, so it never depends on later data.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from abstats.arrays import Bools, Floats, Ints
from abstats.stats.welch import Contrast, two_sided

TIGHTEST = 8.2  # the information at which the boundary is lowest, for alpha = 0.05
USUAL_DAYS = 28
FIXED_SHARE = 0.5  # of alpha, for the planned day's test; the mixture keeps as much


def information(days: Any, planned_days: int | None) -> Any:
    """The boundary is lowest a quarter of the way through, and nearly flat from there on."""
    return TIGHTEST * np.maximum(days, 1) / max((planned_days or USUAL_DAYS) / 4, 1)


def mixture_p_value(chi_square: Any, df: Any, info: Any) -> Any:
    """One over the mixture's likelihood ratio, for `df` independent normal statistics."""
    return np.exp(np.minimum(df / 2 * np.log1p(info) - chi_square / 2 * info / (1 + info), 0))


def boundary(info: Any, alpha: Any) -> Any:
    """The |z| at which `mixture_p_value` reaches alpha."""
    return np.sqrt((1 + 1 / info) * (np.log1p(info) - 2 * np.log(alpha)))


@dataclass(frozen=True)
class Nightly:
    """Arrays are [cell, arm]."""

    se: Floats
    p_value: Floats
    lower: Floats  # of lift; infinite while control's mean could be zero
    upper: Floats
    critical: Floats  # in standard errors of Welch's test


def nightly(
    versus: Contrast, info: Floats, alpha: Floats, planned: Bools, fixed: Ints, judged: Bools
) -> Nightly:
    """`planned` says where alpha is shared with a fixed test, and `fixed` in which cell (or -1).

    `judged` [cell, arm] says where there was enough data for a test.
    """
    # With skewed data and uneven arms, the small arm's own variance is too low just when its mean
    # is, and Welch's test then raises false alarms. The pooled variance does not.
    se = np.sqrt(np.maximum(versus.variance, versus.pooled_variance))
    inflation = se / versus.se
    one_look = two_sided(versus.effect, se, versus.df)
    share = np.where(planned, FIXED_SHARE, 1.0)[:, None]
    level = alpha[:, None] * share
    p_value = mixture_p_value(special.ndtri(one_look / 2) ** 2, 1, info[:, None]) / share
    critical = versus.critical(2 * special.ndtr(-boundary(info[:, None], level))) * inflation
    lower, upper = _fieller(versus, critical)
    if (fixed >= 0).any():
        # The fixed test's answer stands on later days, for as long as the effect keeps its sign.
        then = np.maximum(fixed, 0)
        holds = (fixed >= 0)[:, None] & (versus.effect[then] * versus.effect >= 0)
        holds &= ~np.isnan(one_look[then] + p_value) & judged[then]
        low, high = (end[then] for end in _fieller(versus, versus.critical(level) * inflation))
        # An answer that gave no interval could not keep today's from holding zero.
        holds &= np.isfinite(low) | ~np.isfinite(lower)
        p_value = np.where(holds, np.minimum(p_value, one_look[then] / share), p_value)
        holds &= np.isfinite(lower)  # nor can it bound a lift whose base may now be zero
        lower = np.where(holds, np.maximum(lower, np.fmin(low, versus.lift)), lower)
        upper = np.where(holds, np.minimum(upper, np.fmax(high, versus.lift)), upper)
    return Nightly(se, np.minimum(p_value, 1), lower, upper, critical)


def _fieller(versus: Contrast, critical: Floats) -> tuple[Floats, Floats]:
    """The lifts that the test cannot reject. 0 is among them just when the effect is not clear."""
    lift, scale = versus.lift, (critical / versus.base) ** 2
    # Solved for the distance from the estimate, so that nothing cancels when the lift is tiny.
    a = 1 - scale * versus.base_variance
    b = scale * (lift * versus.base_variance - versus.covariance)
    root = np.sqrt(b**2 + a * scale * versus.variance_at(lift))
    bounded = a > 0
    return (
        np.where(bounded, lift + (b - root) / a, -np.inf),
        np.where(bounded, lift + (b + root) / a, np.inf),
    )


def guardrail_status(versus: Contrast, read: Nightly, margin: Floats, harm: Floats) -> Ints:
    """-1 if the harm is beyond the margin, 1 if within it, else 0. `harm` is its sign."""
    limit = (harm * margin)[:, None]
    ends = harm[:, None] * (read.lower - limit), harm[:, None] * (read.upper - limit)
    # Errors that were absent in control have no lift, but their effect can still breach.
    excess = harm[:, None] * (versus.effect - limit * versus.base)
    beyond = excess > read.critical * np.sqrt(versus.variance_at(limit))
    breached = np.where(np.isfinite(read.lower + read.upper), np.minimum(*ends) > 0, beyond)
    return (np.maximum(*ends) < 0).astype(np.int64) - breached
