"""How far each arm's mean moves when one cluster is left out, with CUPED and without.

The sum of the squared moves is its variance (Hansen's jackknife, which unlike the usual sandwich is
never too small on average). A cluster leaves all arms at once, so a shock that they share cancels.

Arrays are [cluster, slot, arm], for one segment.
"""

from typing import NamedTuple

import numpy as np

from abstats.arrays import Bools, Floats, Ints
from abstats.cluster_totals import ClusterTotals
from abstats.moments import Moments
from abstats.stats.cuped import Linear

_TRACE = 0.1  # of a cluster's largest share in any arm: with less, it is not one of this arm's
_FREEDOM_FOR_SLOPE = 8  # that of two arms of five clusters
_ROUNDING = 1e-12


class Moves(NamedTuple):
    """Of one variable's means."""

    mean: Floats  # [slot, arm], with every cluster in
    moves: Floats
    shares: Floats  # of the arm's units or, in a ratio, of its denominator

    @property
    def members(self) -> Bools:
        """A few units that strayed into an arm must not pass for as many clusters."""
        return (self.shares > 0) & (self.shares >= _TRACE * self.shares.max(-1, keepdims=True))


class Jackknife:
    def __init__(self, moments: Moments, linear: Linear, totals: ClusterTotals) -> None:
        """The moments are [slot, arm], and `linear` is empty where an arm has no value."""
        self._linear, self._variables = linear.moments, linear.moments.variables
        self._arm = arm = totals.groups % moments.units.shape[1]
        self._cluster: Ints = np.unique(totals.clusters, return_inverse=True)[1]

        def by_row(values: Floats) -> Floats:
            return values.swapaxes(0, 1)[arm]

        everyone = by_row(self._linear.units)
        units = totals.units * (everyone > 0)
        expected = units[..., None] * by_row(moments.mean)
        gaps = totals.sums - expected
        gaps = np.where((np.abs(gaps) > _ROUNDING * np.abs(expected)) & np.isfinite(gaps), gaps, 0)
        shares = np.repeat((units / everyone)[..., None], self._linear.mean.shape[-1], -1)
        if linear.weights is not None:
            weights = np.nan_to_num(by_row(linear.weights))
            gaps = np.einsum("rsij,rsj->rsi", weights, gaps)
            old, new = moments.variables, self._variables
            for ratio, halves in ((new.outcome, old.outcome), (new.history, old.history)):
                for at in ratio:
                    whole = by_row(moments.mean[..., halves[1]]) * everyone
                    shares[..., at] = totals.sums[..., halves[1]] / whole
        varies = by_row(np.diagonal(self._linear.comoment, axis1=-2, axis2=-1)) > 0
        self._gaps = np.where(varies, gaps, 0)  # [row, slot, variable]: total less units × mean
        self._shares = np.nan_to_num(shares, posinf=0, neginf=0)
        rest = 1 - self._shares
        self._moves = _quotient(
            -self._gaps, np.where(abs(rest) > 1e-9, rest * everyone[..., None], 0)
        )
        self._units = self._spread(units)

    def of(self, variable: int) -> Moves:
        moves, shares = (self._spread(own[..., variable]) for own in (self._moves, self._shares))
        return Moves(self._linear.mean[..., variable], moves, np.abs(shares))

    def adjusted(self, slopes: Floats) -> tuple[Moves, Floats]:
        """The outcome after CUPED, and by slot what was added to the history's slope.

        slopes[slot, predictor] are fitted to units, which makes them all but free. But one unit's
        history is mostly chance, and a city's is not. So the history's slope is fitted once more,
        to the clusters' means, and again without each cluster, which charges for its noise.
        """
        (y,), x = self._variables.outcome, self._variables.predictors
        outcome = self.of(y)
        gaps, moves = (
            self._spread(np.einsum("rsi,si->rs", own[..., x], slopes))
            for own in (self._gaps, self._moves)
        )
        predicted = np.einsum("sai,si->sa", np.nan_to_num(self._linear.mean[..., x]), slopes)
        shift, shifts = self._centred(predicted, moves)
        more = np.zeros(len(slopes))
        for h in self._variables.history:
            history = self.of(h)
            left, before = self._spread(self._gaps[..., y]) - gaps, self._spread(self._gaps[..., h])
            freedom = outcome.members.any(-1).sum(0) - outcome.members.any(0).sum(-1)
            before *= (freedom >= _FREEDOM_FOR_SLOPE)[:, None]
            more, without = self._slopes(left, before, outcome.members)
            lead, leads = self._centred(np.nan_to_num(history.mean), history.moves)
            shift, shifts = shift + more[:, None] * lead, shifts + without[..., None] * leads
        moves = outcome.moves - (shifts - shift)
        explained = (moves**2).sum(0) < 1e-13 * (outcome.moves**2).sum(0)
        return Moves(outcome.mean - shift, np.where(explained, 0, moves), outcome.shares), more

    def _slopes(self, left: Floats, before: Floats, members: Bools) -> tuple[Floats, Floats]:
        """Least squares on clusters' means in each arm, weighted by their units, and then shared:
        by slot, and [cluster, slot] without each cluster."""
        units, everyone = self._units, self._linear.units
        products, squares = _quotient(left * before, units), _quotient(before**2, units)
        growth = _quotient(everyone, everyone - units)  # as its arm's mean moves away from it
        top, bottom, clusters = products.sum(0), squares.sum(0), members.sum(0)
        tops, bottoms = top - products * growth, bottom - squares * growth
        bottoms = np.where(bottoms > 1e-13 * bottom, bottoms, 0)
        return _shared(top, bottom, clusters), _shared(tops, bottoms, clusters - members)

    def _centred(self, means: Floats, moves: Floats) -> tuple[Floats, Floats]:
        """Each arm's distance from the mean of all units: as it is, and without each cluster."""

        def centre(values: Floats, units: Floats) -> Floats:
            total = (values * units).sum(-1, keepdims=True)
            return values - _quotient(total, units.sum(-1, keepdims=True))

        whole = centre(means, self._linear.units)
        return whole, centre(whole + moves, self._linear.units - self._units)

    def _spread(self, values: Floats) -> Floats:
        """From [row, slot]."""
        out = np.zeros((self._cluster.max(initial=-1) + 1, *self._linear.units.shape))
        out[self._cluster, :, self._arm] = values
        return out


def _shared(products: Floats, squares: Floats, clusters: Ints) -> Floats:
    """The mean of the arms' slopes, products / squares, weighted by √(squares × clusters).

    Pooling weighs them by the squares. But the arm whose skewed history is higher by chance also
    has more spread, so where a lift steepens one slope, pooling biases the effect (Freedman).
    Weights that ignore the spread do not (Lin), but are noisy with few clusters. These lie between.
    """
    scale = np.sqrt(_quotient(clusters.astype(np.float64), squares))
    return _quotient((products * scale).sum(-1), (squares * scale).sum(-1))


def _quotient(top: Floats, bottom: Floats) -> Floats:
    return np.where(bottom != 0, top / bottom, 0)
