"""`init` proposes the shares that were planned, and never those that a fault produced."""

import numpy as np
import pytest

from abstats.tools.init import splits

DAY = 1440


@pytest.mark.parametrize(
    ("units", "planned"),
    [
        ([50_100, 49_900], [0.5, 0.5]),
        ([52_000, 48_000], [0.5, 0.5]),
        ([55_000, 45_000], [0.5, 0.5]),
        ([60_000, 40_000], None),
        ([66_667, 33_333], None),
        ([90_000, 10_000], [0.9, 0.1]),
        ([91_000, 9_000], [0.9, 0.1]),
        ([270, 30], None),
        ([11, 13], [0.5, 0.5]),
        ([80_000, 10_050, 9_950], [0.8, 0.1, 0.1]),
        ([340_000, 330_000, 330_000], None),
        ([35_000, 35_000, 30_000], [1 / 3] * 3),
    ],
)
def test_steady(units, planned):
    found = splits.steady(np.array(units))
    assert found is None if planned is None else found == pytest.approx(planned)


def entries(seed, *phases, rate=3.0):
    """Each phase is its minutes and treatment's share."""
    rng = np.random.default_rng(seed)
    share = np.concatenate([np.full(minutes, share) for minutes, share in phases])
    entered = rng.poisson(rate * np.c_[1 - share, share])
    minutes = np.flatnonzero(entered.any(axis=1))
    return minutes, entered[minutes]


@pytest.mark.parametrize("seed", range(5))
def test_a_ramp_with_a_launch_and_a_rollout(seed):
    plan = [(DAY, 0), (2 * DAY, 0.05), (3 * DAY + 14 * 60, 0.25), (4 * DAY, 0.5), (DAY, 1)]
    phases = splits.ramp(*entries(seed, *plan))
    assert [phase.shares[1] for phase in phases] == pytest.approx([share for _, share in plan])
    begins = np.cumsum([minutes for minutes, _ in plan])[:-1]
    assert [phase.begins for phase in phases][1:] == pytest.approx(begins, abs=60)


@pytest.mark.parametrize(
    "shares",
    [(0.5, 0.44), (0.43, 0.5), (0.35, 0.5), (0.5, 0.25), (0.1, 0.5, 0.1), (0.5, 0.62, 0.85)],
)
def test_a_fault_or_a_bandit_is_no_ramp(shares):
    assert splits.ramp(*entries(0, *((4 * DAY, share) for share in shares))) is None
