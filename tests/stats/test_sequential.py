"""The always-valid test, its interval, the planned test and guardrails."""

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from abstats.moments import Moments
from abstats.stats import sequential
from abstats.stats.estimate import Settings, estimate
from tests.stats.arms import compare, moments, row, successes

ENDS = ("sequential_lift_lower", "sequential_lift_upper")


def exactly(mean, sd, units=1000):
    return mean + sd * stats.zscore(np.arange(units), ddof=1)


def planned(*days):
    """The rows of several days, the first of which is the planned one."""
    cells = Moments.concatenate([moments(*arms) for arms in days])
    columns = estimate(cells, "mean", "off", Settings(planned=True, fixed_cell=0))
    return [row(columns, cell) for cell in range(len(days))]


@pytest.mark.parametrize(("z", "info"), [(2.5, 1), (3, 8.2), (6, 400)])
def test_p_value_is_one_over_the_integrated_likelihood_ratio(z, info):
    def ratio(mean):
        return mpmath.npdf(z, mean) / mpmath.npdf(z) * mpmath.npdf(mean, 0, info**0.5)

    expected = 1 / float(mpmath.quad(ratio, [-mpmath.inf, 0, z, mpmath.inf]))
    assert sequential.mixture_p_value(z**2, 1, info) == approx(expected)
    assert sequential.boundary(info, expected) == approx(z)


def test_the_boundary_is_lowest_where_it_is_said_to_be():
    infos = np.arange(1, 30, 0.1)
    assert infos[sequential.boundary(infos, 0.05).argmin()] == approx(sequential.TIGHTEST)


def test_a_small_quiet_arm_is_judged_on_the_pooled_variance():
    arms = exactly(10, 1, 100), exactly(11, 20, 900)
    pooled = stats.ttest_ind(arms[1], arms[0]).statistic
    assert compare(*arms)["sequential_effect_se"] == approx(1 / pooled)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_ends_where_a_scaled_control_is_just_rejected(sign):
    control, treated = sign * exactly(5, 9), sign * exactly(8, 11)
    found = compare(control, treated)
    z = sequential.boundary(sequential.TIGHTEST, 0.05)
    df = stats.ttest_ind(treated, control, equal_var=False).df
    for end in ENDS:
        test = stats.ttest_ind(treated, control * (1 + sign * found[end]), equal_var=False)
        assert abs(test.statistic) == approx(stats.t.isf(stats.norm.sf(z), df))


def test_the_interval_is_unbounded_while_control_could_be_zero():
    found = compare(exactly(0.1, 5), exactly(3, 5))
    assert [found[end] for end in ENDS] == [-np.inf, np.inf]
    assert found["sequential_p_value"] < 1e-9


def test_the_planned_test_has_half_of_alpha_and_stands_while_the_sign_does():
    control = exactly(10, 5)
    treated = [exactly(mean, 5) for mean in (10.55, 10.2, 9.9)]
    assert compare(control, treated[0])["sequential_p_value"] > 0.05
    then, later, reversed_ = planned(*((control, arm) for arm in treated))
    expected = 2 * stats.ttest_ind(treated[0], control).pvalue
    assert then["sequential_p_value"] == later["sequential_p_value"] == approx(expected)
    assert expected < 0.05 and later["sequential_lift_lower"] > 0
    assert reversed_["sequential_p_value"] == 1


def test_a_planned_test_on_too_few_units_does_not_stand():
    early, late = (exactly(10, 1, 5), exactly(20, 1, 5)), (exactly(10, 5), exactly(10.01, 5))
    assert planned(early, late)[1]["sequential_p_value"] == 1


def test_a_planned_test_with_no_interval_cannot_contradict_a_later_one():
    early, late = (exactly(0.1, 5), exactly(3, 5)), (exactly(10, 5), exactly(10.01, 5))
    found = planned(early, late)[1]
    assert found["sequential_lift_lower"] < 0 and found["sequential_p_value"] > 0.05


@pytest.mark.parametrize(
    ("mean", "lower_is_better", "status"),
    [
        (100, False, "safe"),
        (99, False, "safe"),
        (98, False, "unproven"),
        (96, False, "breached"),
        (104, False, "safe"),
        (96, True, "safe"),
        (102, True, "unproven"),
        (104, True, "breached"),
    ],
)
@pytest.mark.parametrize("shift", [0, -200])
def test_guardrails(mean, lower_is_better, status, shift):
    arms = exactly(100 + shift, 5), exactly(mean + shift, 5)
    found = compare(*arms, margin=0.02, lower_is_better=lower_is_better)
    assert found["guardrail_status"] == status


def test_errors_that_control_never_has_can_breach():
    arms = successes(0, 1000), successes(40, 1000)
    found = compare(*arms, kind="proportion", margin=0.02, lower_is_better=True)
    assert found["guardrail_status"] == "breached"


def test_a_small_arm_is_never_safe():
    assert (
        compare(exactly(100, 1), exactly(150, 1, 9), margin=0.02)["guardrail_status"] == "unproven"
    )
