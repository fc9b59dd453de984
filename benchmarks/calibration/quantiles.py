"""Quantiles of rounded values, read every night."""

import numpy as np
import polars as pl
from scipy import special

from abstats.moments import Moments, Variables
from abstats.stats.quantiles import Ranked, as_means
from benchmarks.calibration.populations import DAYS
from benchmarks.calibration.runs import ALPHA, ever, results

SHARE, STEP = 0.9, 100


def _arm(rng, runs, units, rows, unrounded):
    """Moments[run, night] of the 90th percentile, which before rounding is `unrounded`.

    Values are lognormal, and a quarter of their logarithm's variance is the unit's own.
    """
    sizes = np.arange(1, DAYS + 1) * units // DAYS
    below, cells, estimates = [], {}, np.zeros((runs, len(sizes)))
    for run in range(runs):
        normal = rng.normal(0, 0.5, (units, 1)) + rng.normal(0, 0.75**0.5, (units, rows))
        steps = np.rint(unrounded / STEP * np.exp(0.6 * (normal - special.ndtri(SHARE)))).astype(
            int
        )
        for night, size in enumerate(sizes):
            counts = np.bincount(steps[:size].ravel())
            seen = np.flatnonzero(counts)
            cells[run, night] = Ranked(1.0 * STEP * seen, counts[seen].cumsum(), size * rows)
            estimates[run, night] = cells[run, night].quantile(SHARE)
            own = (steps[:size] * STEP <= estimates[run, night]).sum(axis=1)
            below.append(Moments.of(Variables([own, np.full(size, rows)])))
    return as_means(Moments.stack(below).reshape(runs, -1), estimates, cells, SHARE)


def rounded(runs, units, rows, control, treated, margin):
    """Shares of runs, for these percentiles before rounding.

    They have `p_value` at most alpha on the last night; and on some night are `significant`, safe
    and breached.
    """
    rng = np.random.default_rng(14)
    arms = [_arm(rng, runs, units // 2, rows, value) for value in (control, treated)]
    moments = Moments.stack(arms, axis=2)
    found = results(moments, "quantile", "off", margin=margin, sign=-1)
    status = pl.col("guardrail_status")
    nightly = pl.col("significant"), status == "safe", status == "breached"
    last = ever(found.filter(day=DAYS), pl.col("p_value") <= ALPHA)
    return last, *(ever(found, alarm) for alarm in nightly)
