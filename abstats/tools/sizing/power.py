"""The chance that `significant` is true at the plan's end, and the lift that makes it likely."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from abstats import limits
from abstats.arrays import Floats, Ints
from abstats.stats.estimate import FEWEST_EVENTS
from abstats.stats.spending import Bars
from abstats.statuses import FEWEST_CLUSTERS, FEWEST_UNITS
from abstats.tools.sizing.curve import Curve

_LIFTS = np.geomspace(1e-6, 100, 8_000)  # steps of 0.23%, finer than the digits shown
_PLANS = np.array([1, 2, 3, 4, 7, 14, 28, 90, 365, limits.DAYS])  # the last bar is smooth between


@dataclass(frozen=True)
class Design:
    control_share: float
    treated_share: float  # of the smallest treatment arm
    comparisons: int
    alpha: float
    power: float
    binary: bool
    needs_events: bool  # whether the small-arm rule counts events as well as units
    clusters: Ints | None = None  # the units in each one that was measured

    @property
    def clustered(self) -> bool:
        return self.clusters is not None

    def critical(self, elapsed: Floats, is_benefit: bool) -> Floats:
        """The |z| needed on each day, if the plan were to end on it."""
        level = self.alpha / self.comparisons  # Holm's first step
        last = [Bars.on(np.array([days]), days).at(level)[:, 0] for days in _PLANS.tolist()]
        bars = np.transpose(last)[0 if is_benefit else 1]
        return np.interp(np.log(elapsed), np.log(_PLANS), bars)


def chance(design: Design, curve: Curve, critical: Floats, lift: Floats | float) -> Floats:
    """By day, the chance of a significant result in the lift's direction."""
    control, treated = design.control_share, design.treated_share
    with np.errstate(all="ignore"):
        growth = 1 + lift * np.sign(curve.mean)
        spread, events = growth**2, curve.events  # a lift scales every value
        if design.binary:
            spread = growth * (1 - curve.mean * growth) / (1 - curve.mean)
            spread, events = np.where(spread > 0, spread, np.nan), np.minimum(events, 1 - events)
        welch = 1 / control + spread / treated
        pooled = (control + treated * spread) / (control * treated)
        signal = np.abs(lift) * np.sqrt(curve.units / curve.noise)
        variance = welch
        if design.clusters is not None:
            parts = (1 / control, control), (spread / treated, treated)
            df = welch**2 / sum(part**2 / (curve.units * share - 1) for part, share in parts)
            critical = -special.stdtrit(df, special.ndtr(-critical))
        bar = critical * np.sqrt(np.maximum(welch, pooled))
        if design.clusters is not None:
            variance = welch + _doubt(design.clusters, signal, bar, df)
        z = (signal - bar) / np.sqrt(variance)
    smallest = curve.units * min(control, treated)
    if design.clustered:
        return np.where((smallest >= FEWEST_CLUSTERS) & np.isfinite(z), special.ndtr(z), 0)
    enough = smallest >= FEWEST_UNITS
    if design.needs_events:
        enough &= smallest * events >= FEWEST_EVENTS
    return np.where(enough & np.isfinite(z), special.ndtr(z), 0)


def _doubt(sizes: Ints, signal: Floats, bar: Floats, df: Floats) -> Floats:
    """The variance of signal - bar, from the error that was measured and the one that will be.

    An error with v degrees of freedom has a relative variance of 1 / 2v. A cluster weighs in it by
    its squared size, so Satterthwaite's formula leaves only a few if some clusters are large.
    """
    weights = (sizes / sizes.max()) ** 2
    evenness = weights.sum() ** 2 / (weights**2).sum() / len(sizes)
    measured, later = (np.maximum(evenness * own, 1) for own in (len(sizes) - 2, df))
    return signal**2 / (2 * measured) + bar**2 / (2 * later)


def first_day(design: Design, curve: Curve, critical: Floats, lift: float) -> int | None:
    """The position of the first day that has the power."""
    reached = np.flatnonzero(chance(design, curve, critical, lift) >= design.power)
    return int(reached[0]) if len(reached) else None


def detectable(design: Design, curve: Curve, critical: Floats, day: int, sign: int) -> float | None:
    """The smallest lift of this sign that has the power on the day at this position."""
    lifts = sign * _LIFTS[(1 if sign < 0 else np.inf) > _LIFTS]
    reached = chance(design, curve.on(day), critical[[day]], lifts) >= design.power
    return float(lifts[reached.argmax()]) if reached.any() else None


def units_needed(design: Design, curve: Curve, critical: Floats, lift: float) -> float | None:
    """The units that would give the last day the power."""
    last, units = curve.on(-1), np.geomspace(10, 1e13, 12_000)
    grown = Curve(units, last.mean, last.noise, last.events, last.cuped)
    found = first_day(design, grown, critical[-1:], lift)
    return None if found is None else float(units[found])
