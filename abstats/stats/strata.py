"""Comparing arms within strata: a ramp's phases, a bandit's entry days, or a column's values.

Each arm becomes one stand-in sample. Its mean is the weighted mean of its strata's, its size is
Kish's effective size, and its spread is the one that gives that mean its true covariance. So CUPED,
ratios, tests and posteriors take it as they take any arm, and one set of slopes serves all strata.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from abstats.arrays import Bools, Floats, Ints
from abstats.moments import Moments
from abstats.statuses import FEWEST_UNITS

_PLAIN, _PAIR = 0, slice(1, None)


@dataclass(frozen=True)
class Weighted(Moments):
    """Stand-ins[..., arm], all on one footing. Indexing and joining carry the rest along."""

    # [..., arm, 3]: the arm's own units, then control and the arm under the weights of that pair.
    beside: Moments = field(kw_only=True)
    apart: Bools = field(kw_only=True)  # [..., arm]: whether only its pair compares it exactly

    @property
    def plain(self) -> Moments:
        return self._beside(_PLAIN)

    @property
    def pairs(self) -> Moments:
        """[..., arm, control and that arm]"""
        return self._beside(_PAIR)

    @property
    def together(self) -> Moments:
        return Moments(self.units, self.nonzero, self.mean, self.comoment, self.variables)

    def where(self, keep: Any) -> Moments:
        return self.together.where(keep)

    def _beside(self, which: int | slice) -> Moments:
        return self.beside[(*[slice(None)] * self.units.ndim, which)]

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return *super()._arrays, *self.beside._arrays, self.apart

    def _with(self, *arrays: Any) -> Moments:
        own = super()._with(*arrays[:4])
        if len(arrays) == 4:  # pooled or added, and so no longer arms
            return own
        return Weighted(**vars(own), beside=super()._with(*arrays[4:8]), apart=arrays[8])


def within_strata(moments: Moments, by_size: bool = False, usable: Bools | None = None) -> Moments:
    """Moments[..., arm] from moments[..., stratum, arm].

    A stratum weighs n0 n1 / (n0 + n1), which is the most precise, or `by_size` all of its units.
    A bandit needs that, because its outcomes steer the arms' shares. One that lacks control or the
    arm weighs nothing. Units where `usable` is false are counted, and not compared.
    """
    axis = moments.units.ndim - 2
    lead = [slice(None)] * axis
    if moments.units.shape[-2] == 1:
        return moments[(*lead, 0)]
    plain, moments = moments.pooled(axis), moments if usable is None else moments.where(usable)
    units = moments.units
    control, everyone = units[..., :1], units.sum(-1, keepdims=True)
    others = np.concatenate([everyone - control, units[..., 1:]], -1)  # control faces all the rest
    shared = control * others / np.maximum(control + others, 1)
    shared = _shares((shared > 0) * everyone if by_size else shared)
    met = shared.sum(-2) > 0
    weights = np.where(met[..., None, :], shared, _shares(units))  # a lone arm keeps its mean
    arms = _stand_ins(moments, weights)
    controls = _stand_ins(moments[(*lead, slice(None), slice(1))], shared)

    treated = (np.arange(units.shape[-1]) > 0) & (arms.units > 0)
    lone = treated & ~met & (arms.units[..., :1] > 0)
    unlike = np.where(met[..., None, :], shared - shared[..., :1], 0)  # from control's own weights
    moved = np.abs(unlike).max(-2) > 1e-12
    # To rank arms whose weights differ, each is put as far from control as it is in its own pair.
    # Doubling the noise of that move covers two arms that are moved in opposite ways.
    move = np.where(moved[..., None], arms.mean[..., :1, :] - controls.mean, 0)
    together = _noisier(arms, 2 * (unlike**2 / np.maximum(control, 1)).sum(-2))
    return Weighted(
        **vars(replace(together, mean=arms.mean + move).where(~lone)),
        beside=Moments.stack([plain, controls, arms], axis + 1),
        apart=treated & (moved | lone).any(-1, keepdims=True),
    )


def weighted_counts(counts: Ints, units: Floats, by_size: bool) -> Ints:
    """counts[..., stratum, arm] out of units, as each arm's count at its weighted rate."""
    units = np.broadcast_to(units, counts.shape)
    rates = (counts / np.maximum(units, 1))[..., None]
    arms = within_strata(Moments(units, units, rates, np.zeros((*rates.shape, 1))), by_size)
    if isinstance(arms, Weighted):
        arms = arms.pairs[(*[slice(None)] * arms.units.ndim, 1)]
    return np.rint(arms.mean[..., 0] * units.sum(-2)).astype(np.int64)


def _shares(weights: Floats) -> Floats:
    total = weights.sum(-2, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def _stand_ins(moments: Moments, weights: Floats) -> Moments:
    """One for each column of weights[..., stratum, arm]. A single arm of moments serves all."""
    units = np.maximum(moments.units, 1)
    noise = weights**2 / units
    total = noise.sum(-2)
    size = np.round((total > 0) / np.where(total > 0, total, 1), 9)  # 30 units must stay 30
    with np.errstate(all="ignore"):
        mean = np.einsum("...sa,...sai->...ai", weights, moments.mean)
        within = np.einsum("...sa,...saij->...aij", noise / (units - 1).clip(1), moments.comoment)
        comoment = within * (size * (size - 1).clip(0))[..., None, None]
        if (single := (moments.units == 1) & (weights > 0)).any():
            # One unit shows no spread, so its distance from the arm's mean stands in.
            gap = np.nan_to_num(moments.mean - mean[..., None, :, :])
            gap *= (single * weights * size[..., None, :])[..., None]
            comoment += np.einsum("...sai,...saj->...aij", gap, gap)
    nonzero = np.round((weights * moments.nonzero / units).sum(-2) * size, 9)
    return Moments(size, nonzero, mean, comoment, moments.variables)


def _noisier(arms: Moments, noise: Floats) -> Moments:
    """As if 1 / units were larger by `noise`, though no arm becomes too small to be ranked."""
    worth = arms.units / (1 + noise * arms.units)
    size = np.maximum(worth, np.minimum(arms.units, FEWEST_UNITS))
    scale = np.where(arms.units > 1, size * (size - 1), 0) / (worth * (arms.units - 1)).clip(1e-300)
    nonzero = arms.nonzero * size / np.maximum(arms.units, 1)
    return replace(
        arms, units=size, nonzero=nonzero, comoment=arms.comoment * scale[..., None, None]
    )
