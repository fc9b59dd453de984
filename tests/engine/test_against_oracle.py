"""The engine equals the slow reference on random dirty warehouses.

ABSTATS_TEST_SEEDS=100:400 runs that range of seeds instead of the usual few.
"""

import math
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import product

import pytest

import abstats
from tests.engine.dirty import (
    PLAIN,
    TWINS,
    Clustered,
    Crowd,
    Dirty,
    Linked,
    LinkedClusters,
    LinkedCrowd,
    LinkedRamps,
    Ramped,
    Scattered,
)
from tests.engine.oracle import Oracle
from tests.kit import seeds

EVERY_COVARIATE = {"history", "named", "decayed", "by entry", "entry", "last week", "root", "rows"}


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *product([Dirty], seeds(3)),
        *product([Ramped], seeds(2)),
        *product([Linked, LinkedRamps, Clustered], seeds(2)),
        *product([Scattered, LinkedClusters], seeds(1)),
        (Clustered, 105),  # one cluster has nearly all of an arm's spread
    ],
)
def test_the_engine_equals_the_reference(kind, seed, tmp_path, monkeypatch):
    dirty = kind(seed)
    if seed % 2:
        monkeypatch.setattr("abstats.engine.jobs._MOST_CELLS", 5_000)
        monkeypatch.setattr("abstats.engine.unit_counts._MOST_COUNTS", 500)
    if dirty.rng.random() < 0.5:
        monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", dirty.people * 150)
    if issubclass(kind, Linked) and seed % 2:
        monkeypatch.setattr("abstats.engine.extraction._is_narrow", lambda *_: True)
    first = None
    if dirty.rng.random() < 0.35:
        first = dirty.last = dirty.last - timedelta(dirty.rng.randrange(6))
    shop = dirty.shop(tmp_path)
    abstats.backfill(shop.path, from_date=first, to_date=dirty.last)
    assert_none(differences(shop, Oracle(dirty.config, dirty.tables, TWINS), dirty.last, first))


@pytest.mark.parametrize("seed", [*seeds(2), 102])  # in 102, a formula begins with a filtered count
def test_multi_equals_least_squares_on_every_covariate(seed, tmp_path):
    crowd = Crowd(seed)
    shop, oracle = crowd.shop(tmp_path), Oracle(crowd.config, crowd.tables, TWINS)
    abstats.backfill(shop.path, to_date=crowd.last)
    assert_none(differences(shop, oracle, crowd.last))
    for metric in PLAIN:
        row = oracle.results("one", metric, crowd.last)["all", "all", "b"]
        assert shop.arms(metric)["b"]["cuped"] == "multi"
        assert not row["left_out"]
        missing = EVERY_COVARIATE - {name for name, *_ in row["covariates"]}
        assert missing == ({"root"} if PLAIN[metric]["type"] == "ratio" else set())


@pytest.mark.parametrize("seed", seeds(1))
def test_multi_equals_least_squares_on_traits(seed, tmp_path):
    crowd = LinkedCrowd(seed)
    shop, oracle = crowd.shop(tmp_path), Oracle(crowd.config, crowd.tables, TWINS)
    abstats.backfill(shop.path, from_date=crowd.last, to_date=crowd.last)
    assert_none(differences(shop, oracle, crowd.last, crowd.last))
    used = oracle.results("one", "visits", crowd.last)["all", "all", "b"]["covariates"]
    assert {"number", "missing"} <= {name for name, *_ in used}


def assert_none(differences):
    found = list(differences)
    assert not found, "\n".join([f"{len(found)} differences", *found[:8]])


def differences(shop, oracle, last, only_day=None):
    population, config = oracle.population, oracle.population.config
    results = grouped(shop.table("results"), "dimension", "segment", "variant")
    by_lag = grouped(shop.table("days_since_exposure"), "day", "variant")
    steps = grouped(shop.table("funnel_steps"), "step", "variant")
    overlaps = shop.table("interactions")
    for experiment in config["experiments"]:
        keys = population.keys(experiment)
        days = [day for day in population.days(experiment, last) if only_day in (None, day)]
        if days != (computed := sorted({day for e, _, day in results if e == experiment})):
            yield f"{experiment}: days {computed}, not {days}"
        for metric in population.metrics(experiment):
            definition = config["metrics"][metric]
            has_lags = metric in (keys["primary_metric"], *keys["novelty_metrics"])
            for day in days:
                cell = experiment, metric, day
                place = f"{experiment} {metric} {definition} {day}"
                yield from compare(place, results[cell], oracle.results(*cell))
                totals = oracle.whole_total(*cell), oracle.worth(*cell)
                yield from compare_totals(place, results[cell], *totals)
                if definition["type"] == "funnel":
                    reached = oracle.funnel_steps(*cell)
                    stored = Counter({key: row["reached"] for key, row in steps[cell].items()})
                    if reached is not None and stored != reached and math.isfinite(reached.total()):
                        yield f"{place}: steps {stored}, not {reached}"
                if has_lags and definition["type"] not in ("quantile", "funnel"):
                    expected = oracle.days_since_exposure(*cell)
                    yield from compare(f"{place} lag", by_lag[cell], expected)
        if days:
            others = set(config["experiments"]) - {experiment}
            shared = {
                other: population.shared_units(experiment, other, days[-1]) for other in others
            }
            rows = overlaps.filter(experiment=experiment, as_of=days[-1])
            stored = dict(rows.select("other_experiment", "shared_units").iter_rows())
            if stored != {other: units for other, units in shared.items() if units}:
                yield f"{experiment}: shared units {stored}, not {shared}"


def grouped(table, *key):
    groups = defaultdict(dict)
    for row in table.iter_rows(named=True):
        group, place = groups[row["experiment"], row["metric"], row["as_of"]], map(row.get, key)
        assert group.setdefault(tuple(place), row) is row, f"{row} is stored twice"
    return groups


def compare(place, stored, expected):
    for key in stored.keys() - expected.keys():
        if stored[key]["units"] or stored[key]["mean"] is not None:
            yield f"{place} {key}: {stored[key]['units']} units, not none"
    for key, right in expected.items():
        if key not in stored:
            yield f"{place} {key}: no row, for {right}"
            continue
        row = stored[key]
        if row["status"] not in right["status"]:
            yield f"{place} {key}: status {row['status']}, not {right['status']}"
            continue
        # Rounding is allowed for in proportion to the cell's own values, so that a huge value in
        # another segment, or on another day, is no excuse.
        size = max(r.get("size", 0) for k, r in expected.items() if k[:-1] == key[:-1])
        allowed = {"units": 0, "mean": 1e-11 * right.get("size", 0), "raw_effect": 1e-11 * size}
        allowed["entered_units"] = 0
        allowed |= {"clusters": 0} if "clusters" in right else {}
        if right["status"] != {"invalid_values"}:
            allowed |= {"cap": 1e-12, "floor": 1e-12}
        if "raw_effect_se" in right:
            allowed["raw_effect_se"] = 1e-7 * size
            allowed |= {"effect": 1e-7 * size, "effect_se": 1e-6 * size}
        if right.get("mean") is not None:
            allowed["adjusted_mean"] = 1e-7 * size
            allowed["theta"] = 1e-7 * size / right.get("x_spread", 1)
            if "cuped" in right and row.get("cuped", right["cuped"]) != right["cuped"]:
                yield f"{place} {key}: cuped {row['cuped']}, not {right['cuped']}"
        for column in allowed.keys() & row.keys() - right.get("unchecked", set()):
            value = right.get(column)
            if not close(row[column], value, allowed[column] + 1e-12):
                yield f"{place} {key}: {column} {row[column]}, not {value}"


def compare_totals(place, stored, whole, worth):
    """The effects and units have been compared already."""
    for key, row in stored.items():
        units = sum(other["units"] for k, other in stored.items() if k[:-1] == key[:-1])
        total = None if None in (whole, row["effect"]) else row["effect"] * worth.get(key, units)
        share = total / abs(whole) if whole and total is not None else None
        if not (close(row["total_effect"], total, 0) and close(row["overall_lift"], share, 0)):
            yield f"{place} {key}: totals {row['total_effect'], row['overall_lift']}, not {share}"


def close(left, right, allowed):
    if left is None or right is None:
        return left is right
    return math.isclose(left, right, rel_tol=1e-8, abs_tol=allowed)
