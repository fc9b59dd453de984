"""The check that a switchback's periods are as long in one arm as in another."""

from collections.abc import Iterator, Sequence

import numpy as np

from abstats.arrays import Floats
from abstats.config.experiments import Experiment
from abstats.health.assignment import listed
from abstats.health.check import Check
from abstats.stats.allocation import THRESHOLD
from abstats.stats.cluster_counts import ClusterCounts
from abstats.stats.welch import two_sided
from abstats.statuses import FEWEST_CLUSTERS

_SLIGHT = 0.01  # of control's mean length: a switch may take a moment longer one way
_SUSPECT = 0.05


def period_length(
    experiment: Experiment, days: Sequence[int], clusters: ClusterCounts
) -> Iterator[Check]:
    """A ratio or a quantile does not grow with its period, so it can still decide."""
    deciding = (m for name, m in experiment.metrics.items() if experiment.role(name) != "secondary")
    decides = any(metric.type not in ("ratio", "quantile") for metric in deciding)
    for day in days:
        periods, seconds = clusters.periods(day)
        with np.errstate(all="ignore"):
            means = seconds.sum(0) / periods.sum(0)
            gap, p_value = _widest_gap(periods, seconds, means)
        lengths = listed(clusters.arms, means / 60, ",.0f", periods.any(0))
        status, message = "ok", f"Minutes counted in a period, on average: {lengths or 'none'}."
        if p_value < _SUSPECT:
            status = "fail" if p_value < THRESHOLD and decides else "warn"
            message += (
                " A longer period has a larger total, whatever its variant. Log a row for every"
                " period, even if the variant stays the same, or use ratios."
            )
        yield Check(day, "period_length", "all", status, message, gap, p_value)


def _widest_gap(periods: Floats, seconds: Floats, means: Floats) -> tuple[float, float]:
    """The surest gap from control's mean, as a share of it, and its p-value by the jackknife."""
    moves = (seconds - periods * means) / (periods.sum(0) - periods)
    se = np.linalg.norm(moves - moves[:, :1], axis=0)
    counts = np.count_nonzero(periods, axis=0)
    fewest, gaps = np.minimum(counts, counts[0]), means / means[0] - 1
    p_values = np.where(se > 0, two_sided(means - means[0], se, fewest - 1.0), 0)
    p_values = np.where((fewest >= FEWEST_CLUSTERS) & (np.abs(gaps) > _SLIGHT), p_values, 1)
    worst = p_values.argmin()
    return float(gaps[worst]), float(min(p_values[worst] * max(len(means) - 1, 1), 1))
