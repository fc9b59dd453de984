"""A/A experiments through the whole product, from a warehouse to the result tables."""

import numpy as np
import polars as pl

from benchmarks.calibration.inference import clustered_rows
from benchmarks.calibration.populations import DAYS, read_cdnow
from benchmarks.calibration.runs import ALPHA
from tests.kit import EXPOSURES, START, Shop, day, times


def _shop(folder, experiments, **config):
    names = [f"test{number}" for number in range(experiments)]
    dates = {"start_date": START, "split": {"a": 1, "b": 1}}
    return Shop(folder, experiments=dict.fromkeys(names, dates), **config), names


def _expose_apart(shop, rng, names, units, days, **columns):
    """Each experiment gets units of its own. Returns when each entered."""
    entry = rng.uniform(0, days, len(names) * units)
    rows = {"experiment": np.repeat(names, units), "user_id": np.arange(len(entry))}
    rows |= {"variant": rng.choice(["a", "b"], len(entry)), "at": times(entry)}
    shop.load("exposures", rows | columns)
    return entry


def quantile_coverage(folder, experiments, units=1000, segments=10):
    """By quantile, the share of intervals that hold 0. Each segment is a separate A/A test."""
    rng, shares = np.random.default_rng(10), {"median": 0.5, "90th percentile": 0.9}
    keys = {"type": "quantile", "source": "orders", "value": "amount"}
    shop, names = _shop(
        folder,
        experiments,
        exposures=EXPOSURES | {"dimensions": ["part"]},
        metrics={name: keys | {"quantile": share} for name, share in shares.items()},
        defaults={"control": "a", "metrics": list(shares)},
    )
    everyone = experiments * units * segments
    _expose_apart(shop, rng, names, units * segments, 0.5, part=np.arange(everyone) % segments)
    unit, values = clustered_rows(rng, everyone)
    when = times(rng.uniform(0.5, 1, len(unit)))
    shop.load("orders", {"user_id": unit, "at": when, "amount": values}).backfill(0)
    rows = shop.table("results", dimension="part", is_control=False)
    holds = (pl.col("effect_lower") <= 0) & (pl.col("effect_upper") >= 0)
    return dict(rows.group_by("metric").agg(holds.mean()).sort("metric").rows())


def interaction_alarms(folder, experiments, units=4000):
    """Shares of pairs with `p_value` at most alpha, and of experiments with a `significant` one."""
    shop, names = _shop(folder, experiments)
    shop.populate(units, 14, names, seed=11).backfill(13, final_only=True)
    rows = shop.table("interactions")
    flagged = rows.group_by("experiment").agg(pl.col("significant").any())
    return (rows["p_value"] <= ALPHA).mean(), flagged["significant"].mean()


def healthy_failures(folder, experiments, units, reach):
    """By check, and for `invalid`, the share of experiments that fail on some night.

    In any 28 days, `reach` of the units have a row in the source.
    """
    rng = np.random.default_rng(12)
    shop, names = _shop(folder, experiments)
    everyone = len(_expose_apart(shop, rng, names, units, DAYS))
    unit = np.repeat(np.arange(everyone), rng.poisson(-2 * np.log1p(-reach), everyone))
    when, amount = times(rng.uniform(-DAYS, DAYS, len(unit))), rng.gamma(4, 5, len(unit))
    shop.load("orders", {"user_id": unit, "at": when, "amount": amount}).backfill(DAYS - 1)
    failed = shop.table("checks", status="fail").group_by("check_name")
    counts = dict(failed.agg(pl.n_unique("experiment")).rows())
    counts["invalid"] = shop.table("decisions", decision="invalid")["experiment"].n_unique()
    return {name: count / experiments for name, count in counts.items()}


def cdnow_shop(folder, path, control_share=0.5):
    """Every CDNOW customer exposed on the first day, with 1997-10-01 moved to START."""
    unit, days, dollars = read_cdnow(path)
    split = {"a": control_share, "b": 1 - control_share}
    keys = {"start_date": START, "end_date": day(DAYS - 1), "split": split}
    shop = Shop(folder, experiments={"test": keys})
    everyone = np.unique(unit)
    variant = np.random.default_rng(13).choice(list(split), len(everyone), p=list(split.values()))
    rows = {"experiment": "test", "user_id": everyone, "variant": variant}
    shop.load("exposures", rows | {"at": times(0 * everyone)})
    return shop.load("orders", {"user_id": unit, "at": times(days), "amount": dollars})
