"""The split or the ramp that was most likely planned. What was observed is never copied."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from abstats.arrays import Floats, Ints
from abstats.stats import allocation

_NEARLY = 0.8  # of an arm's share: a smaller gap is lost units, since nobody plans 52/48
_ROUNDING = 0.02  # the most by which an uneven plan's share may be off
_FEWEST_FOR_UNEVEN = 1_000
# Control's shares. A fault that loses up to half of an arm looks like none of the uneven ones.
_ROUND = (0.99, 0.98, 0.95, 0.9, 0.8, 0.75, 0.7, 0.3, 0.25, 0.2, 0.1, 0.05, 0.02, 0.01)
_FAR_APART = 2.3
_STALE = 0.001  # the share of units that see a variant while it is off
_NEW_PHASE = 12.0  # the log-likelihood that a phase must add
_AS_GOOD = 5.0  # and that a rounder time for it may lose
_STEPS = (1440, 60, 15, 1)  # minutes


class Phase(NamedTuple):
    begins: int  # minutes since 1970
    shares: Floats
    units: Ints


def _plans(arms: int) -> list[Floats]:
    """With control first, in the order in which a ramp takes them."""
    even = np.full(arms, 1 / arms)
    uneven = [np.r_[share, np.full(arms - 1, (1 - share) / (arms - 1))] for share in (*_ROUND, 0.6)]
    found = [even, *(plan for plan in uneven if plan.max() / plan.min() >= _FAR_APART)]
    return sorted(found, key=lambda plan: -plan[0])


def fits(units: Ints, shares: Floats) -> bool:
    return bool(allocation.sample_ratio(units, shares)[1] > allocation.THRESHOLD)


def _is_near(units: Ints, shares: Floats) -> bool:
    """Whether the units fit the shares, or look like them with some lost."""
    observed = units / units.sum()
    ratios = observed / shares
    close = np.ptp(shares) == 0 or np.abs(observed - shares).max() <= _ROUNDING
    return fits(units, shares) or bool(close and ratios.min() >= _NEARLY * ratios.max())


def steady(units: Ints) -> Floats | None:
    """From units[arm], with control first."""
    even = np.full(len(units), 1 / len(units))
    if not fits(units, even):  # 34/33/33 needs no split, and would fail against an even one
        rounded = allocation.nearest_even(units[None], np.ones((1, len(units)), np.bool_))[0]
        if fits(units, rounded):
            return None
    if _is_near(units, even):
        return even
    best = max(_plans(len(units)), key=lambda plan: units @ np.log(plan))
    return best if units.sum() >= _FEWEST_FOR_UNEVEN and _is_near(units, best) else None


def drifts(entered: Ints) -> bool:
    return allocation.drift(entered)[2] < allocation.THRESHOLD


def ramp(minutes: Ints, entered: Ints) -> list[Phase] | None:
    """From entered[minute, arm]: round shares that only ever move away from control.

    A first phase of control alone is before the launch, and a last of one arm is a rollout.
    """
    arms = entered.shape[1]
    alone = list(np.where(np.eye(arms) > 0, 1 - _STALE * (arms - 1), _STALE))
    plans = [alone[0], *_plans(arms), *alone]
    totals = np.vstack([np.zeros(arms), entered.cumsum(axis=0)]) @ np.log(plans).T
    states, starts = _likeliest(totals)
    begins = [int(minutes[0])]
    for at in range(1, len(states)):
        gain = totals[:, states[at - 1]] - totals[:, states[at]]
        begins.append(_roundest(minutes, gain, starts[at], begins[-1]))
    phases = []
    for state, when, (a, b) in zip(
        states, begins, pairwise([*np.searchsorted(minutes, begins), None]), strict=True
    ):
        own, shares = entered[a:b], plans[state]
        if not own.any():
            return None
        if shares.min() == _STALE:
            shares = shares.round()
        elif not _is_near(own.sum(axis=0), shares) or drifts(by_day(minutes[a:b], own)):
            return None
        phases.append(Phase(when, shares, own.sum(axis=0)))
    tested = [phase.shares.all() for phase in phases]
    return phases if any(tested) and all(tested[1:-1]) else None


def _likeliest(totals: Floats) -> tuple[list[int], list[int]]:
    """Viterbi's path through plans in order, from each one's running log-likelihood.

    Returns the plans that it takes, and the row at which each begins.
    """
    gains, bests = [], []  # for each plan, by the row at which it begins, and at which it ends
    earlier = np.r_[0.0, np.full(len(totals) - 1, -np.inf)]
    for own in totals.T:
        gains.append(earlier - own - _NEW_PHASE)
        bests.append(np.maximum.accumulate(gains[-1]) + own)
        earlier = np.maximum(earlier, bests[-1])
    states, starts = [len(bests)], [len(totals) - 1]
    while starts[0] > 0:
        state = int(np.argmax([best[starts[0]] for best in bests[: states[0]]]))
        states.insert(0, state)
        starts.insert(0, int(gains[state][: starts[0] + 1].argmax()))
    return states[:-1], starts[:-1]


def _roundest(minutes: Ints, gain: Floats, row: int, after: int) -> int:
    """The roundest time for a change at about this row."""
    for step in _STEPS:
        below = int(minutes[row]) // step * step
        near = [when for when in (below, below + step) if when > after]
        best = max(near, key=lambda when: gain[np.searchsorted(minutes, when)])
        if gain[np.searchsorted(minutes, best)] >= gain[row] - _AS_GOOD:
            break
    return best


def by_day(minutes: Ints, entered: Ints) -> Ints:
    return np.add.reduceat(entered, np.unique(minutes // 1440, return_index=True)[1])
