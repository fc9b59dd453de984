"""City tests and switchbacks through the whole product, many experiments to a warehouse."""

from functools import partial

import numpy as np
import polars as pl

from abstats.config.project import load_project
from abstats.tools.sizing.question import Question
from abstats.tools.sizing.sizes import size_experiment
from benchmarks.calibration.runs import ALPHA
from tests.kit import EXPOSURES, REVENUE, START, Shop, day, times

DAYS, LIFT = 14, 0.2
_BATCH = 100  # experiments in a warehouse
METRICS = {
    "revenue": REVENUE,
    "bought": {"type": "proportion", "source": "orders"},
    "order_value": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
    "median_order": REVENUE | {"type": "quantile", "quantile": 0.5},
}
_FURTHER = {"orders": {"type": "mean", "source": "orders"}, "lifted": REVENUE | {"value": "lifted"}}


def cities(folder, experiments, per_arm, users=150, seed=0, later=0, metrics=("revenue",), **keys):
    """Cities of lognormal sizes (sigma 1), around so many users, who arrive over the first week.

    Cities differ in how often and how much they buy by 25% for good, and by 10% from one fortnight
    to the next. Treatment does nothing to `amount`, and raises `lifted`. A `later` test has
    the same cities, and new users.
    """
    rng, count = np.random.default_rng(seed), experiments * 2 * per_arm
    city = np.repeat(np.arange(count), np.ceil(users * rng.lognormal(-0.5, 1, count)).astype(int))
    treated, entry = city % 2 == 1, rng.uniform(0, DAYS / 2, len(city))
    lasting = rng.lognormal(0, 0.25, (2, count, 1))
    rng = np.random.default_rng([seed, later]) if later else rng
    levels = lasting * rng.lognormal(0, 0.1, (2, count, 2))
    rates = rng.gamma(0.7, 1 / 0.7, (len(city), 1)) * levels[0, city]  # before the start, and after
    user, after = np.divmod(np.repeat(np.arange(rates.size), rng.poisson(rates).ravel()), 2)
    when = (rng.random(len(user)) + after - 1) * DAYS
    amount = rng.lognormal(3, 1, len(user)) * levels[1, city[user], after]
    shop = _shop(folder, experiments, metrics, {"cluster": "city"} | keys)
    rows = {"user_id": np.arange(len(city)), "at": times(entry), "city": city % (2 * per_arm)}
    shop.load("exposures", rows | _assigned(city // (2 * per_arm), treated))
    return shop.load("orders", _orders(user, when, amount, treated[user] & (when >= entry[user])))


def switchbacks(folder, experiments, together, places=6, seed=0, metrics=("revenue",), **keys):
    """Places of lognormal sizes that switch every four hours, `together` or each by its own coin.

    Demand follows the time of day, and shocks of 30% that all places share, with a correlation of
    0.6 from one period to the next. Treatment raises `lifted`, and lingers for 45 minutes.
    """
    rng, daily = np.random.default_rng(seed), 6
    shape = experiments, places, 2 * DAYS * daily  # half of the periods are before the start
    shocks = rng.normal(0, 0.3, (experiments, 1, shape[2]))
    for period in range(1, shape[2]):
        shocks[..., period] = 0.6 * shocks[..., period - 1] + 0.8 * shocks[..., period]
    demand = np.exp(shocks + 0.7 * np.sin(np.arange(shape[2]) * 2 * np.pi / daily))
    demand = 3 * demand * rng.lognormal(0, 0.7, (*shape[:2], 1))
    begins = np.broadcast_to(np.arange(shape[2]) / daily - DAYS, shape).ravel()
    coins = rng.random((experiments, 1 if together else places, shape[2])) < 0.5
    treated = np.broadcast_to(coins, shape).ravel() & (begins >= 0)
    place = np.arange(len(begins)) // shape[2]

    period = np.repeat(np.arange(len(begins)), rng.poisson(demand).ravel())
    since = rng.random(len(period)) / daily
    felt = treated[period - ((since < 45 / 1440) & (begins[period] > 0))]
    amount = rng.lognormal(3, 1, len(period))
    shop = _shop(folder, experiments, metrics, {"switchback": {"washout_minutes": 60}} | keys)
    rows = {"user_id": place, "at": times(begins)} | _assigned(place // places, treated)
    shop.load("exposures", pl.DataFrame(rows).filter(begins >= 0))
    return shop.load("orders", _orders(place[period], begins[period] + since, amount, felt))


DESIGNS = {
    "12 v 12 cities": partial(cities, per_arm=12),
    "5 v 5 cities": partial(cities, per_arm=5),
    "switchback, each place": partial(switchbacks, together=False),
    "switchback, all together": partial(switchbacks, together=True),
}


def outcomes(shop, nightly=True):
    """A row for each experiment and metric: its last day, and what any night found."""
    shop.backfill(DAYS - 1, final_only=not nightly)
    rows = shop.table("results", is_control=False)
    rows = rows.with_columns(nightly=pl.col("significant").any().over("experiment", "metric"))
    invalid = shop.table("decisions", decision="invalid")["experiment"].implode()
    last = rows.filter(as_of=day(DAYS - 1))
    return last.with_columns(invalid=pl.col("experiment").is_in(invalid))


def calibration(folder, design, runs, nightly_runs):
    """False alarms, and what is made of a lift in revenue: each as a mean and its standard error.

    The effect's bias is taken run by run, against what treatment added to the treated. The effect
    in the same data with no lift, which averages 0 by symmetry, is taken off to remove its noise.
    """

    def batches(count, metrics, nightly):
        for seed in range(count // _BATCH):
            shop = design(folder / f"{nightly}{seed}", _BATCH, seed=seed, metrics=metrics)
            yield outcomes(shop, nightly).sort("experiment")
            shop.warehouse.unlink()

    last = pl.concat(batches(runs, [*METRICS, "lifted"], False))
    nights = pl.concat(batches(nightly_runs, METRICS, True))
    found = {}
    for metric in METRICS:
        found[f"{metric}, one look"] = last.filter(metric=metric)["p_value"] <= ALPHA
        found[f"{metric}, every night"] = nights.filter(metric=metric)["nightly"]
    null, lifted = (last.filter(metric=metric) for metric in ("revenue", "lifted"))
    lower, upper = lifted["lift_lower"].fill_null(-np.inf), lifted["lift_upper"].fill_null(np.inf)
    found |= {
        "invalid": nights.filter(metric="revenue")["invalid"],
        "bias": (lifted["effect"] - null["effect"] - LIFT * null["mean"]) / null["mean"].mean(),
        "lift": lifted["lift"],
        "lift above 20%": lifted["lift"] > LIFT,
        "coverage": (lower <= LIFT) & (upper >= LIFT),
        "power": lifted["p_value"] <= ALPHA,
        "power without CUPED": lifted["raw_p_value"] <= ALPHA,
    }
    return {name: (own.mean(), own.std() / own.count() ** 0.5) for name, own in found.items()}


def planned_power(folder, per_arm, pilots, repeats):
    """The median lift that `abstats plan` finds from a pilot, for 80% power, and the share of later
    tests in the same cities, each with its pilot's lift, that are significant on their last day."""
    project = load_project(cities(folder / "pilot", pilots, per_arm, cluster=None).path)
    questions = (
        Question("revenue", days=DAYS, experiment=name, cluster="city")
        for name in project.experiments
    )
    lifts = [size_experiment(project, question).sizes[-1].lift for question in questions]
    planned = pl.DataFrame({"experiment": list(project.experiments), "lift": lifts}).drop_nulls()
    found = []
    for later in range(1, repeats + 1):
        shop = cities(folder / str(later), pilots, per_arm, later=later, metrics=["lifted"])
        shop.load("planned", planned).sql(
            "update orders set lifted = amount + (lifted - amount) / ? * lift from exposures"
            " join planned using (experiment) where exposures.user_id = orders.user_id",
            LIFT,
        )
        found.append(outcomes(shop, nightly=False).join(planned, "experiment", "semi"))
    power = pl.concat(found).group_by("experiment").agg(pl.mean("significant"))["significant"]
    return len(power), planned["lift"].median(), power.mean(), power.std() / len(power) ** 0.5


def _orders(unit, when, amount, felt):
    lifted = amount * (1 + LIFT * felt)
    return {"user_id": unit, "at": times(when), "amount": amount, "lifted": lifted}


def _assigned(experiment, treated):
    names = pl.select(pl.format("test{}", pl.Series(experiment))).to_series()
    return {"experiment": names, "variant": np.where(treated, "b", "a")}


def _shop(folder, experiments, metrics, keys):
    keys = {"start_date": START, "end_date": day(DAYS - 1), "split": {"a": 1, "b": 1}} | keys
    return Shop(
        folder,
        exposures=dict(EXPOSURES),
        metrics=METRICS | _FURTHER,
        defaults={"control": "a", "metrics": list(metrics), "pre_period_days": DAYS},
        experiments={f"test{number}": keys for number in range(experiments)},
    )
