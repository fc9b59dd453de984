"""CUPED: removing from each unit's outcome what its covariates predict.

Variables come in this order: the outcome, the same metric over the pre-period, further covariates.
A ratio has two of each of the first two, and is linearised into one. No CUPED is a slope of zero.
"""

from dataclasses import dataclass

import numpy as np

from abstats.arrays import Array, Bools, Floats
from abstats.moments import Moments

OUTCOMES_PER_COVARIATE = 20
_ROUNDING = 1e-24  # a variance this small against the squared mean is rounding error
_COLLINEAR = 1e-9  # a covariate with less than this share of its variance left adds nothing


@dataclass(frozen=True)
class Linear:
    moments: Moments
    weights: Floats | None  # [..., new variable, old variable]; None if nothing changed


def linearise(moments: Moments, ratio: bool) -> Linear:
    """Replace each ratio by its first-order expansion at the arm's own ratio (the delta method)."""
    if not ratio:
        return Linear(_without_rounding(moments), None)
    count = moments.mean.shape[-1]
    ratios = min(count // 2, 2)
    others = list(range(3, count)) if count > 4 else []  # multi also uses the pre denominator
    weights = np.zeros((*moments.units.shape, ratios + len(others), count))
    mean = np.zeros(weights.shape[:-1])
    with np.errstate(all="ignore"):
        for index in range(ratios):
            top, bottom = moments.mean[..., 2 * index], moments.mean[..., 2 * index + 1]
            spread = moments.comoment[..., 2 * index + 1, 2 * index + 1] / moments.units
            known = ~(np.abs(bottom) <= 1e-13 * np.sqrt(spread)) & (bottom != 0)  # +5 - 5 is 0 too
            mean[..., index] = np.where(known, top / bottom, np.nan)
            weights[..., index, 2 * index] = np.where(known, 1 / bottom, 0)
            weights[..., index, 2 * index + 1] = np.where(known, -top / bottom**2, 0)
        for index, old in enumerate(others, ratios):
            weights[..., index, old], mean[..., index] = 1, moments.mean[..., old]
        if ratios == 2:  # an arm with no history sits at the others' average, and is not moved
            size = moments.units * known
            total = np.where(size > 0, mean[..., 1] * size, 0).sum(-1, keepdims=True)
            average = total / np.maximum(size.sum(-1, keepdims=True), 1)
            mean[..., 1] = np.where(size > 0, mean[..., 1], average)
        mean = np.where(moments.units[..., None] > 0, mean, 0)
        # A NaN covariate must not reach the other variables through its weight of zero.
        sound = np.isfinite(np.diagonal(moments.comoment, axis1=-2, axis2=-1))
        clean = np.where(sound[..., None] & sound[..., None, :], moments.comoment, 0)
        comoment = weights @ clean @ weights.swapaxes(-1, -2)
        scale = np.einsum("...ij,...jj->...i", weights**2, clean)
    diagonal = np.einsum("...ii->...i", comoment)
    varies = diagonal > 1e-13 * scale  # a ratio that is the same for every unit leaves only noise
    comoment *= varies[..., None] & varies[..., None, :]
    diagonal[((weights != 0) & ~sound[..., None, :]).any(-1)] = np.nan
    return Linear(
        _without_rounding(Moments(moments.units, moments.nonzero, mean, comoment)), weights
    )


def _without_rounding(moments: Moments) -> Moments:
    with np.errstate(all="ignore"):
        noise = _ROUNDING * moments.mean**2 * moments.units[..., None]
        flat = np.diagonal(moments.comoment, axis1=-2, axis2=-1) < noise
    flat &= np.isfinite(noise)
    if not flat.any():
        return moments
    comoment = np.where(flat[..., None] | flat[..., None, :], 0, moments.comoment)
    return Moments(moments.units, moments.nonzero, moments.mean, comoment)


@dataclass(frozen=True)
class Adjusted:
    """Arrays are [cell, arm] unless they say otherwise."""

    units: Floats
    observed: Floats  # the mean before adjustment
    mean: Floats
    variance: Floats  # of one unit's adjusted outcome
    predicted_variance: Floats  # of the part that the covariates predict
    covariance: Floats  # between those two
    slope_variance: Floats  # what the slopes' own noise adds to the variance of the effect
    spent: Floats  # [cell, 1] degrees of freedom paid for the slopes, as a share of all
    slopes: Floats  # [cell, covariate]
    mode: Array  # [cell] multi, classic or off


def adjust(moments: Moments, multi: bool, binary: bool) -> Adjusted:
    """Fit the slopes and apply them. With the outcome as the only variable, nothing changes."""
    moments = _without_unsound_covariates(moments)
    units, covariates = moments.units, moments.mean.shape[-1] - 1
    total = _without_rounding(moments.pooled(1))
    slopes = np.zeros((len(units), covariates))
    mode = np.full(len(units), "off", "U7")
    spent, slope_variance = np.zeros((len(units), 1)), np.zeros(units.shape)
    with np.errstate(all="ignore"):
        if covariates:
            usable = total.comoment[:, 1, 1] > 0
            slopes[usable, 0] = total.comoment[usable, 0, 1] / total.comoment[usable, 1, 1]
            mode[usable] = "classic"
        if multi and covariates > 1:
            outcomes = total.nonzero
            if binary:
                outcomes = np.minimum(outcomes, total.units - outcomes)
            freedom = total.units - (units > 0).sum(axis=1)
            allowed = np.minimum(outcomes, freedom) // OUTCOMES_PER_COVARIATE
            swept, used = _sweep(moments.comoment.sum(axis=1), allowed)
            fitted = (allowed >= 2) & used[:, 1:].any(axis=1)
            used &= fitted[:, None]
            slopes[fitted] = (swept[:, 1:, 0] * used)[fitted]
            mode[fitted] = "multi"
            spent[fitted, 0] = (used.sum(axis=1) / freedom)[fitted]
            gap = (moments.mean - moments.mean[:, :1])[..., 1:] * used[:, None]
            distance = -np.einsum("cai,cij,caj->ca", gap, swept[:, 1:, 1:], gap)
            residual = np.maximum(swept[:, 0, 0], 0) / (freedom - used.sum(axis=1))
            slope_variance[fitted] = (np.maximum(distance, 0) * residual[:, None])[fitted]

        shift = np.einsum("cai,ci->ca", (moments.mean - total.mean[:, None])[..., 1:], slopes)
        outcome = moments.comoment[..., 0, 0]
        shared = np.einsum("cai,ci->ca", moments.comoment[..., 0, 1:], slopes)
        predicted = np.einsum("ci,caij,cj->ca", slopes, moments.comoment[..., 1:, 1:], slopes)
        left = outcome - 2 * shared + predicted
        left = np.where(left < 1e-13 * outcome, 0, left)  # the covariates explain it all
        divisor = np.where(units > 1, units - 1, np.nan)
        return Adjusted(
            units=units,
            observed=moments.mean[..., 0],
            mean=np.where(units > 0, moments.mean[..., 0] - shift, np.nan),
            variance=left / divisor / (1 - spent),
            predicted_variance=predicted / np.maximum(units - 1, 1),
            covariance=(shared - predicted) / np.maximum(units - 1, 1),
            slope_variance=slope_variance,
            spent=spent,
            slopes=slopes,
            mode=mode,
        )


def _without_unsound_covariates(moments: Moments) -> Moments:
    """A covariate with a NaN in it becomes a constant, and so drops out of the fit."""
    sound = np.all(np.isfinite(np.diagonal(moments.comoment, axis1=-2, axis2=-1)), axis=1)
    sound[:, 0] = True
    if sound.all():
        return moments
    keep = sound[:, None]
    comoment = np.where(keep[..., None] & keep[..., None, :], moments.comoment, 0)
    return Moments(moments.units, moments.nonzero, np.where(keep, moments.mean, 0), comoment)


def _sweep(within: Floats, allowed: Floats) -> tuple[Floats, Bools]:
    """Least squares by the sweep operator, taking covariates in order until `allowed` are in.

    For the covariates used, column 0 then holds the slopes and their block holds minus the inverse
    of their comoments; [0, 0] holds the residual sum of squares.
    """
    swept = within.copy()
    used = np.zeros((len(swept), swept.shape[1] - 1), np.bool_)
    for k in range(1, swept.shape[1]):
        independent = swept[:, k, k] > _COLLINEAR * within[:, k, k]
        used[:, k - 1] = independent & (used.sum(axis=1) < allowed)
        cells = np.flatnonzero(used[:, k - 1])
        block = swept[cells]
        pivot, column = block[:, k, k].copy(), block[:, :, k].copy()
        scaled = column / pivot[:, None]
        block -= scaled[:, :, None] * column[:, None, :]
        block[:, :, k] = block[:, k, :] = scaled
        block[:, k, k] = -1 / pivot
        swept[cells] = block
    return swept, used
