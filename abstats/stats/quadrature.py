"""Chances and expected loss, by Gauss-Legendre quadrature on panels that a test's arms share.

Only densities are evaluated. Distribution functions come from integrating each panel's
interpolating polynomial, which is one matrix product (Greengard 1991, "Spectral integration and
two-point boundary value problems").

Here parameters are [arms, tests] and grids [arms, panels, nodes, tests]: with tests last, NumPy's
inner loops are long (`take` keeps that memory order; `[:, index]` would not).
Every arm is present, and higher is better.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from abstats.stats.distributions import Beta, Flags, Floats, StudentT

_ORDER = 16
# Grid points handled at once: enough to hide Python's overhead, few enough to stay in cache.
_GRID_POINTS = 100_000


def _unit_panel() -> tuple[Floats, Floats, Floats]:
    """Nodes and weights on [0, 1], and the matrix from weighted values to running integrals."""
    nodes, weights = legendre.leggauss(_ORDER)
    basis = np.linalg.inv(legendre.legvander(nodes, _ORDER - 1))
    running = legendre.legvander(nodes, _ORDER) @ legendre.legint(basis, lbnd=-1)
    return (nodes[:, None] + 1) / 2, weights / 2, running / 2


_NODES, _WEIGHTS, _RUNNING_INTEGRAL = _unit_panel()


def compare(arms: Beta | StudentT, contenders: Flags) -> Floats:
    """Chance to beat the first arm, chance to be best and expected loss, as [3, arms, tests].

    The last two mean nothing for an arm that is not a contender.
    """
    lower, upper = arms.support()
    results = np.empty((3, *contenders.shape))
    for tests, edges in _lay_panels(arms, lower, upper):
        size = max(1, _GRID_POINTS // (len(contenders) * len(edges) * _ORDER))
        for start in range(0, len(tests), size):
            part = tests[start : start + size]
            results[:, :, part] = _integrate(
                arms.take(part, axis=1),
                contenders.take(part, axis=1),
                lower.take(part, axis=1),
                upper.take(part, axis=1),
                edges[:, start : start + size],
            )
    return results


def _lay_panels(
    arms: Beta | StudentT, lower: Floats, upper: Floats
) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """Yield tests that need the same number of panels, with their edges as [panels + 1, tests].

    From left to right, each panel is as wide as the most demanding arm under it allows. A point
    mass gets a panel of zero width.
    """
    # The best of many arms has a narrower distribution than any one of them.
    span = 5.0 * (2 / len(lower)) ** 0.2
    tests = np.arange(lower.shape[1])
    z, end = lower.min(axis=0), upper.max(axis=0)
    edges = [z]
    pending = np.ones(lower.shape, np.bool_)
    while tests.size:
        reach = np.maximum(z + arms.panel_width(np.clip(z, lower, upper), span), lower)
        ahead = z < lower
        z = np.minimum(np.where(pending, reach, np.inf).min(axis=0), end)
        pending &= ahead | (z < upper)
        edges.append(np.empty_like(edges[0]))
        edges[-1][tests] = z
        unfinished = pending.any(axis=0)
        if not unfinished.all():
            finished = tests[~unfinished]
            yield finished, np.array([edge[finished] for edge in edges])
            keep = np.flatnonzero(unfinished)
            tests, z, end, arms = tests[keep], z[keep], end[keep], arms.take(keep, axis=1)
            lower, upper = lower.take(keep, axis=1), upper.take(keep, axis=1)
            pending = pending.take(keep, axis=1)


def _integrate(
    arms: Beta | StudentT, contenders: Flags, lower: Floats, upper: Floats, edges: Floats
) -> tuple[Floats, Floats, Floats]:
    left, right = edges[:-1, None], edges[1:, None]
    offset = (right - left) * _NODES
    on_grid = np.s_[:, None, None]
    lower, upper = lower[on_grid], upper[on_grid]
    # A point mass is spread over its own panel, in which continuous arms have no mass.
    extent = np.where(
        lower == upper,
        (left == lower) & (right == upper),
        np.where((right > lower) & (left < upper), right - left, 0.0),
    )
    density = np.exp(arms[on_grid].log_density(left, offset))
    panel_mass = (_WEIGHTS @ density)[:, :, None] * extent
    total = panel_mass.sum(axis=1, keepdims=True)
    density *= extent / total
    panel_mass /= total

    # Starting a hair above zero lets an arm's own factor be divided out of the product below.
    mass_before = np.full_like(panel_mass, 1e-100)
    mass_before[:, 1:] += np.cumsum(panel_mass[:, :-1], axis=1)
    cdf = _RUNNING_INTEGRAL @ density
    cdf += mass_before
    beats_first = _integral(density * cdf[0])

    if not contenders.all():
        cdf = np.where(contenders[on_grid], cdf, 1.0)
        density *= contenders[on_grid]
    # The density of arm i being at z with every other contender below it.
    winning = density / cdf
    winning *= cdf.prod(axis=0)

    # Only the leader's loss needs an integral. The others add their distance from its mean, so
    # nothing cancels when arms are far apart.
    centre = arms.centre()
    index, tests = np.where(contenders, centre, -np.inf).argmax(axis=0), np.arange(edges.shape[1])
    leader = arms[index, tests]
    surplus = winning.sum(axis=0) - np.moveaxis(density[index, :, :, tests], 0, -1)
    leader_loss = np.maximum(_integral(surplus * leader.above_mean(left, offset)), 0)
    behind = leader.above_mean(leader.centre(), 0.0) - leader.above_mean(centre, 0.0)
    loss = leader_loss + np.maximum(behind, 0)
    return np.clip(beats_first, 0, 1), np.clip(_integral(winning), 0, 1), loss


def _integral(values: Floats) -> Floats:
    """Sum out the panels and nodes of values that already carry their panel's width."""
    return (_WEIGHTS @ values).sum(axis=-2)
