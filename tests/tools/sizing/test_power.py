"""Plans against simulated experiments that are judged by the product's own statistics."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from abstats.stats.spending import Bars
from abstats.tools.sizing import power
from abstats.tools.sizing.curve import Curve, extended, measured_curve
from abstats.tools.sizing.power import Design
from benchmarks.calibration.populations import DAYS, KINDS, simulated
from benchmarks.calibration.runs import Pool, experiments, results

ELAPSED = np.arange(1.0, DAYS + 1)


def design(share=0.5, kind="mean", comparisons=1):
    return Design(share, 1 - share, comparisons, 0.05, 0.8, kind == "proportion", kind != "mean")


def steady(units, mean, noise):
    return Curve(
        *(np.atleast_1d(x) * 1.0 for x in np.broadcast_arrays(units, mean, noise, mean)), ""
    )


@pytest.mark.parametrize(
    ("metric", "share", "cuped"),
    [
        ("normal", 0.1, "off"),
        ("rare binary", 0.5, "multi"),
        ("heavy-tailed", 0.5, "multi"),
        ("ratio", 0.5, "multi"),
    ],
)
def test_the_detectable_lift_is_detected_with_the_power(metric, share, cuped):
    def pool(lift):
        return Pool(simulated(metric, 100_000, lift=lift), [DAYS - 1], 3)

    rng, control, own = np.random.default_rng(0), pool(0), design(share, KINDS[metric])
    seen = experiments(rng, control, control, 1, 5_000_000)[0]
    curve = measured_curve(seen, control.kind, cuped, buckets=1)
    curve.units[:] = 100_000
    lift = power.detectable(own, curve, own.critical(ELAPSED[-1:], True), 0, 1)
    moments = experiments(rng, control, pool(lift), 1000, 100_000, share)
    rows = results(moments, control.kind, cuped)
    assert rows["significant"].mean() == approx(0.8, abs=0.07 if metric == "rare binary" else 0.05)


@pytest.mark.parametrize("comparisons", [1, 3])
def test_planned_units_are_the_textbook_size_at_the_last_bar(comparisons):
    own = design(kind="proportion", comparisons=comparisons)
    z = Bars.on(np.array([DAYS]), DAYS).at(0.05 / comparisons)[0, 0] + stats.norm.ppf(0.8)
    expected = 2 * z**2 * (0.1 * 0.9 + 0.11 * 0.89) / 0.01**2
    found = power.units_needed(own, steady(1, 0.1, 9), own.critical(ELAPSED, True), 0.1)
    assert found == approx(expected, rel=0.003)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("days", [5, 10, 21, 45, 200])
def test_the_bar_is_the_one_that_a_plan_of_those_days_ends_on(days, side):
    expected = Bars.on(np.array([days]), days).at(0.05)[side]
    assert design().critical(np.array([days]), side == 0) == approx(expected, abs=0.015)


def test_no_plan_is_smaller_than_the_small_arm_rule():
    own = design(0.1)
    assert power.first_day(own, steady(50 * ELAPSED, 1, 1e-6), own.critical(ELAPSED, True), 1) == 5


def test_a_rate_cannot_be_lifted_past_one():
    own = design(kind="proportion")
    assert power.units_needed(own, steady(1, 0.9, 1 / 9), own.critical(ELAPSED, True), 0.2) is None


@pytest.mark.parametrize(
    "arrivals",
    [np.ones(84), np.eye(84)[0], np.arange(1, 85) ** -0.7, np.tile([3, 3, 3, 3, 3, 1, 1], 12)],
)
def test_extrapolation_follows_steady_one_off_and_saturating_entry(arrivals):
    days, units = np.arange(1.0, 85), 1000 * arrivals.cumsum()
    noise = 2 + 30 / days
    found = extended(steady(units[:28], 1, noise[:28]), days, cumulative=True)
    assert found.units[-1] == approx(units[-1], rel=0.01) and found.noise == approx(noise)


def test_growth_is_not_carried_forward():
    found = extended(steady(ELAPSED[:14] ** 2, 1, 1), ELAPSED, cumulative=False)
    assert np.diff(found.units[13:]) == approx((14**2 - 7**2) / 7)


@pytest.mark.parametrize("unevenness", [0, 1])
def test_a_plan_from_measured_clusters_has_the_power(unevenness):
    """Each of many pilots plans one test, in 24 clusters of lognormal sizes."""
    rng, critical = np.random.default_rng(0), np.array([1.96])
    sizes = np.ceil(rng.lognormal(5, unevenness, 24)).astype(int)

    def effects():
        own = rng.permuted(np.tile(sizes, (4000, 1)), axis=1).reshape(-1, 2, 12)
        means, whole = rng.normal(0, 1e-3, own.shape), own.sum(-1, keepdims=True)
        arms = (own * means).sum(-1, keepdims=True) / whole
        parts = ((own * (means - arms) / (whole - own)) ** 2).sum(-1)
        df = 11 * parts.sum(-1) ** 2 / (parts**2).sum(-1)
        return np.diff(arms[..., 0])[:, 0], parts.sum(-1) ** 0.5, df

    (_, measured, _), (effect, se, df) = effects(), effects()
    plan, curve = replace(design(), clusters=sizes), steady(24, 1, 24 / 4 * 1e-3**2)
    lifts = power.detectable(plan, curve, critical, 0, 1) * measured / 1e-3
    assert ((effect + lifts) / se > stats.t.isf(0.025, df)).mean() == approx(0.8, abs=0.06)
