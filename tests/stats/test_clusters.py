"""Errors by cluster, against a jackknife that deletes each cluster and starts again."""

import numpy as np
import pytest
from scipy import stats

from abstats.cluster_totals import ClusterTotals
from abstats.moments import Moments, Variables
from abstats.stats.clusters import by_cluster
from abstats.stats.estimate import Settings, estimate


def cities(seed, count=14, arms=2, shared=False):
    """Each unit's arm, cluster, outcome and history. `shared` clusters are in every arm."""
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(count), 20 + rng.lognormal(4, 1, count).astype(int))
    arm = rng.integers(0, arms, len(cluster)) if shared else cluster % arms
    level = rng.lognormal(0, 0.3, count)[cluster] * rng.gamma(2, 0.5, len(cluster))
    return arm, cluster, *(level * rng.gamma(1, 1, len(level)) for _ in range(2))


def estimated(arm, cluster, variables, kind="mean"):
    each = [variables.map(lambda values, a=a: values[arm == a]) for a in range(arm.max() + 1)]
    moments = Moments.stack(list(map(Moments.of, each))).reshape(1, 1, -1)
    totals = ClusterTotals.of(arm, cluster, list(variables))
    clustered = by_cluster(moments, totals, kind == "proportion")[0]
    columns = estimate(clustered, kind, "classic", Settings())
    return {name: values[0] for name, values in columns.items()}


def deleted(statistic, cluster):
    """How far statistic(kept units) moves as each cluster is deleted."""
    whole = statistic(cluster >= 0)
    return whole, np.array([statistic(cluster != one) for one in np.unique(cluster)]) - whole


def assert_jackknife(found, means, moves):
    effects = (moves - moves[:, :1])[:, 1:]
    assert found["adjusted_mean"] == pytest.approx(means)
    assert found["effect_se"][1:] == pytest.approx(np.linalg.norm(effects, axis=0))
    lifts = (moves[:, 1:] - means[1:] / means[0] * moves[:, :1]) / means[0]
    assert found["lift_se"][1:] == pytest.approx(np.linalg.norm(lifts, axis=0))
    assert found["posterior_scale"] == pytest.approx(np.linalg.norm(moves, axis=0))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("arms", [2, 3])
class TestAgainstDeletion:
    def test_a_mean(self, arms, shared):
        arm, cluster, y, _ = cities(1, 16, arms, shared)
        means = lambda kept: np.bincount(arm[kept], y[kept]) / np.bincount(arm[kept])  # noqa: E731
        assert_jackknife(estimated(arm, cluster, Variables([y])), *deleted(means, cluster))

    def test_a_ratio(self, arms, shared):
        arm, cluster, y, x = cities(2, 16, arms, shared)
        ratios = lambda k: np.bincount(arm[k], y[k]) / np.bincount(arm[k], x[k])  # noqa: E731
        found = estimated(arm, cluster, Variables([y, x]), "ratio")
        assert_jackknife(found, *deleted(ratios, cluster))

    def test_cuped_refits_its_slope(self, arms, shared):
        arm, cluster, y, x = cities(3, 16, arms, shared)

        def adjusted(kept):
            cell = np.unique((cluster * arms + arm)[kept], return_inverse=True)[1]
            before = (np.bincount(cell, x[kept]) / np.bincount(cell))[cell]
            each, after = [arm[kept] == at for at in range(arms)], y[kept]
            slopes = [stats.linregress(before[own], after[own]).slope for own in each]
            weights = [before[own].std() * (own.sum() * len(set(cell[own]))) ** 0.5 for own in each]
            left = after - np.average(slopes, weights=weights) * (before - before.mean())
            return np.array([left[own].mean() for own in each])

        found = estimated(arm, cluster, Variables([y], [x]))
        assert_jackknife(found, *deleted(adjusted, cluster))


def test_degrees_of_freedom_are_satterthwaites_by_cluster():
    arm, cluster, y, _ = cities(4, 11)
    found = estimated(arm, cluster, Variables([y]))
    sizes, totals, parts = np.bincount(cluster), np.bincount(cluster, y), []
    for n, total in ((sizes[a::2], totals[a::2]) for a in (0, 1)):
        parts.append((((total - n * total.sum() / n.sum()) / (n.sum() - n)) ** 2).sum())
    df = sum(parts) ** 2 / (parts[0] ** 2 / 5 + parts[1] ** 2 / 4)
    assert found["clusters"].tolist() == [6, 5]
    assert found["units"].tolist() == np.bincount(arm).tolist()
    t = abs(found["effect"][1]) / np.sqrt(sum(parts))
    assert found["p_value"][1] == pytest.approx(2 * stats.t.sf(t, df))
    interval = stats.t.interval(0.95, 5, found["mean"][0], np.sqrt(parts[0]))
    assert (found["hdi_lower"][0], found["hdi_upper"][0]) == pytest.approx(interval)


def test_a_cluster_in_both_arms_is_one_degree_of_freedom():
    arm, cluster, y, _ = cities(5, 12, shared=True)
    found = estimated(arm, cluster, Variables([y]))
    assert found["clusters"].tolist() == [12, 12]
    assert 10 < found["sequential_df"][1] <= 11


def test_a_rates_posterior_is_as_wide_as_students_interval():
    arm, cluster, y, _ = cities(6, 12)
    rates = Variables([1.0 * (y > 0.6)])
    beta, student = (estimated(arm, cluster, rates, kind) for kind in ("proportion", "mean"))
    widths = [found["hdi_upper"] - found["hdi_lower"] for found in (beta, student)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_a_few_strays_do_not_double_the_clusters():
    arm, cluster, y, _ = cities(7, 8)
    arm[np.unique(cluster, return_index=True)[1]] ^= 1
    found = estimated(arm, cluster, Variables([y]))
    assert found["clusters"].tolist() == [4, 4]
    assert found["status"].tolist() == [1, 1]  # too few


@pytest.mark.parametrize("offset", [0.1, 1e9])
def test_rounding_is_not_spread(offset):
    arm, cluster, y, x = cities(8)
    flat = estimated(arm, cluster, Variables([0 * y + offset], [x]))
    assert flat["status"].tolist() == [2, 2]  # no variance
    far, near = (estimated(arm, cluster, Variables([y + c], [x + c])) for c in (offset, 0))
    assert far["effect_se"][1] == pytest.approx(near["effect_se"][1], rel=1e-3)
