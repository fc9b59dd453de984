"""False alarms, coverage and shrinkage, on simulated units."""

import numpy as np
import polars as pl
from scipy import special

from abstats.moments import Moments, Variables
from abstats.stats import quantiles, shrinkage
from abstats.stats.corrections import heterogeneity
from abstats.stats.quantiles import Ranked
from benchmarks.calibration.populations import DAYS
from benchmarks.calibration.runs import ALPHA, ever, experiments, results, scaled


def false_alarms(pool, runs, units, share, planned_days=14):
    """Shares of A/A runs with an alarm on some night.

    They are from `significant`, from that with a shorter plan, and from `p_value`.
    """
    moments = experiments(np.random.default_rng(1), pool, pool, runs, units, share)
    rows, planned = (results(moments, pool.kind, "multi", days) for days in (DAYS, planned_days))
    alarm = pl.col("significant")
    return ever(rows, alarm), ever(planned, alarm), ever(rows, pl.col("p_value") <= ALPHA)


def coverage(control, treated, runs, units, share):
    """Shares of runs whose fixed intervals hold the true effect, and the true lift."""
    rng = np.random.default_rng(2)
    rows = results(experiments(rng, control, treated, runs, units, share), control.kind)
    rows, effect = rows.filter(status="ok"), treated.truth - control.truth
    if rows.height < runs / 2:
        return None, None
    return _covered(rows, "effect", effect), _covered(rows, "lift", effect / control.truth)


def _covered(rows, name, truth):
    """An unbounded end is NULL."""
    holds = (rows[f"{name}_lower"] <= truth) & (rows[f"{name}_upper"] >= truth)
    return (holds.fill_null(True) & rows[name].is_not_null()).mean()


def winners_errors(pool, teams, units, true_lifts, past=30, later=20):
    """[2, winner]: errors of `lift` and `shrunk_lift` on the night that a run first wins."""
    rng, errors = np.random.default_rng(4), []
    for _ in range(teams):
        truth = true_lifts(rng, past + later)
        moments = scaled(experiments(rng, pool, pool, len(truth), units), truth)
        rows = results(moments, pool.kind).with_columns(run=pl.col("experiment").cast(int))
        history = rows.filter(pl.col("run") < past, day=DAYS)
        prior = shrinkage.learnt_prior(*shrinkage.Lifts.of(history)[:2], np.ones(past))
        won = rows.filter("significant", pl.col("run") >= past, pl.col("lift") > 0)
        won = won.unique("run", keep="first", maintain_order=True)
        shrunk = shrinkage.shrink(shrinkage.Lifts.of(won), prior, ALPHA)[0]
        errors.append(np.array([won["lift"].to_numpy(), shrunk]) - truth[won["run"].to_numpy()])
    return np.hstack(errors)


def segment_alarms(control, treated, runs, sizes, share):
    """Shares of runs whose segments, which share one lift, differ: on day 28, and on any night."""
    rng = np.random.default_rng(5)
    segments = [experiments(rng, control, treated, runs, units, share) for units in sizes]
    rows = pl.concat([results(moments, control.kind) for moments in segments])
    tests = heterogeneity(rows, ["experiment", "day"])
    last = (tests.filter(day=DAYS)["p_value"] <= ALPHA).mean()
    return last, ever(tests, pl.col("sequential_p_value") <= ALPHA)


def clustered_rows(rng, units):
    """Each row's unit and value. Half of the variance of the log value is the unit's own."""
    unit = np.repeat(np.arange(units), rng.geometric(0.2, units))
    return unit, np.exp(6 + rng.normal(0, 0.5, units)[unit] + rng.normal(0, 0.5, len(unit)))


def quantile_coverage(runs, units, share, lift):
    """Shares of runs whose intervals hold a quantile's true effect, and its true lift."""
    rng, found = np.random.default_rng(6), []
    for _ in range(runs):
        below, cells, estimates = [], {}, np.zeros((2, 1))
        for arm in range(2):
            unit, values = clustered_rows(rng, units // 2)
            values *= 1 + arm * lift
            cells[arm, 0] = Ranked(np.sort(values), np.arange(len(values)) + 1, len(values))
            estimates[arm] = cells[arm, 0].quantile(share)
            counts = [np.bincount(unit, values <= estimates[arm]), np.bincount(unit)]
            below.append(Moments.of(Variables(outcome=counts)))
        means = quantiles.as_means(Moments.stack(below).reshape(2, 1), estimates, cells, share)
        found.append(means.swapaxes(0, 1))
    rows = results(Moments.stack(found), "quantile", "off")
    base = np.exp(6 + np.sqrt(0.5) * special.ndtri(share))
    return _covered(rows, "effect", base * lift), _covered(rows, "lift", lift)
