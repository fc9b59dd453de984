"""Posterior densities as curves, from the parameters stored in `results`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_INSIDE, _OUTSIDE = 24, 13  # steps across the HDI, and beyond each of its ends


class Curve(NamedTuple):
    """Densities at start, start + step and so on. `hdi` picks those within the HDI."""

    start: float
    step: float
    heights: list[float]
    hdi: slice


def curve(row: Mapping[str, Any]) -> Curve | None:
    """None if the arm has no posterior, or one that is a single point."""
    lower, upper = row["hdi_lower"], row["hdi_upper"]
    if lower is None or upper is None or upper <= lower:
        return None
    step = (upper - lower) / _INSIDE
    before = after = _OUTSIDE
    a, b, scale = row["posterior_alpha"], row["posterior_beta"], row["posterior_scale"]
    if a and b:
        before = min(before, int(lower / step))
        after = min(after, int((1 - upper) / step))
    values = [lower + step * i for i in range(-before, _INSIDE + after + 1)]
    if a and b:
        # A density can be infinite at 0 or 1, so the ends are taken a little way in.
        heights = _beta([min(max(x, step / 8), 1 - step / 8) for x in values], a, b)
    elif scale and row["units"] > 1:
        heights = _student(values, row["posterior_mean"], scale, row["units"] - 1)
    else:
        return None
    return Curve(values[0], step, heights, slice(before, before + _INSIDE + 1))


def _beta(values: list[float], a: float, b: float) -> list[float]:
    constant = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return [
        math.exp(constant + (a - 1) * math.log(x) + (b - 1) * math.log1p(-x)) if x < 1 else 0.0
        for x in values
    ]


def _student(values: list[float], centre: float, scale: float, df: float) -> list[float]:
    peak = math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(df * math.pi)
    power = -(df + 1) / 2
    return [peak / scale * (1 + ((x - centre) / scale) ** 2 / df) ** power for x in values]
