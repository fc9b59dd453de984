"""After any history of loads, losses, edits, runs and damage to the cache, results equal a rebuild.

That holds once no large loss is pending and the history is whole. Meanwhile nothing that was
published disappears, and a held experiment's stored days do not change.

ABSTATS_TEST_SEEDS=100:400 runs that range of seeds instead of the usual few.
"""

import random
import shutil

import numpy as np
import polars as pl
import pytest

from abstats import RunFailedError
from abstats.config.project import load_project
from abstats.store import schema
from abstats.store.changes import Changes
from abstats.store.store import Store
from tests.cache.damage import DAMAGE
from tests.kit import DAY_TABLES, ORDERS, REVENUE, START, Shop, assert_same, at, day, seeds, times

UNITS = 300
CARDS = {"card": "user_id"}  # read so, the visits are payments
METRICS = {
    "revenue": REVENUE,
    "orders": {"type": "mean", "source": "orders"},
    "capped": REVENUE | {"cap_quantile": 0.9},
    "basket": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
    "returned": {"type": "proportion", "source": "visits", "delay_days": 1, "window_days": 2},
    "paid": REVENUE | {"source": "payments"},
    "typical": {"type": "quantile", "source": "visits", "value": "amount", "quantile": 0.5},
}


class World:
    def __init__(self, folder, seed):
        self.rng, self.random, self.today = np.random.default_rng(seed), random.Random(seed), 1
        self.shop = shop = Shop(folder, results="results.duckdb")
        shop.config["exposures"]["dimensions"] = ["country"]
        shop.config["sources"]["visits"] = ORDERS | {"table": "visits"}
        shop.config["sources"]["payments"] = ORDERS | {"table": "visits", "unit": CARDS}
        shop.config["identities"] = ORDERS | {"table": "links"}
        shop.config["identities"]["unit"] = {"user": "user_id", "card": "card"}
        cards = {"table": "links", "unit": "card", "time": "at", "columns": ["size"]}
        shop.config["attributes"] = {"cards": cards}
        shop.config["metrics"] = {name: dict(keys) for name, keys in METRICS.items()}
        shop.config["defaults"] |= {"metrics": list(METRICS), "exclude_units": "from staff"}
        shop.config["experiments"] = {"one": {"start_date": START}, "two": {"start_date": day(1)}}
        shop.load("staff", {"user_id": [0]})
        self.events(-32, 2, 3000)
        self.exposures(-2, 2, 600)
        self.links(-5, 2, 300)
        self.missing, self.published = [], set()

    def events(self, start, stop, count):
        for table in ("orders", "visits"):
            rows = {
                "user_id": self.rng.integers(0, UNITS, count),
                "at": times(self.rng.uniform(start, stop, count)),
                "amount": self.rng.gamma(2, 10, count),
            }
            self.shop.load(table, rows)

    def exposures(self, start, stop, count):
        units, names = self.rng.integers(0, UNITS, count), self.rng.integers(0, 2, count)
        arms = (units >> names) % 2 ^ (self.rng.random(count) < 0.02)
        rows = {
            "experiment": np.array(["one", "two"])[names],
            "user_id": units,
            "variant": np.array(["a", "b"])[arms],
            "at": times(self.rng.uniform(start, stop, count)),
            "country": self.rng.choice(["KR", "US"], count),
        }
        self.shop.load("exposures", rows)

    def links(self, start, stop, count):
        rows = dict(zip(("user_id", "card"), self.rng.integers(0, UNITS, (2, count)), strict=True))
        rows["at"] = times(self.rng.uniform(start, stop, count))
        self.shop.load("links", rows | {"size": self.rng.integers(0, 3, count)})

    def late_links(self):
        self.links(-3, self.today + 1, 5)

    def next_day(self):
        self.today += 1
        self.events(self.today, self.today + 1, 90)
        self.exposures(self.today, self.today + 1, 60)
        self.links(self.today, self.today + 1, 60)

    def late_rows(self):
        self.random.choice([self.events, self.exposures])(-3, self.today + 1, 2)

    def correct(self):
        table, change = self.random.choice(
            [
                ("orders", "amount = amount * 2"),
                ("visits", "user_id = user_id + 1"),
                ("visits", '"at" = "at" - interval 20 hour'),
                ("exposures", "country = 'JP'"),
                ("exposures", "variant = 'c'"),
                ("exposures", "user_id = null"),
                ("links", "card = card + 1"),
                ("links", "size = size + 1"),
            ]
        )
        self.shop.sql(f"update {table} set {change} where {self.some_rows()}")

    def delete(self):
        table = self.random.choice(["orders", "visits", "exposures"])
        self.shop.sql(f"delete from {table} where {self.some_rows()}")

    def erase(self):
        unit = self.random.randrange(UNITS)
        for table in ("orders", "visits", "exposures"):
            self.shop.sql(f"delete from {table} where user_id = {unit}")

    def purge(self):
        cut = at(self.random.uniform(-20, self.today))
        self.lose(self.random.choice(["orders", "visits"]), f"\"at\" < '{cut}'")

    def half_load(self):
        self.lose(self.random.choice(["orders", "visits", "exposures", "links"]), "user_id % 8 < 4")

    def lose(self, table, rows):
        archive = f"archive{len(self.missing)}"
        self.shop.sql(f"create or replace table {archive} as from {table} where {rows}")
        self.shop.sql(f"delete from {table} where {rows}")
        self.missing.append(f"insert into {table} from {archive}")

    def restore(self):
        while self.missing:
            self.shop.sql(self.missing.pop())

    def rename(self):
        """The orders source, and the capped metric, to names that they have not had."""
        config, suffix = self.shop.config, self.random.randrange(10**6)
        source = next(name for name in config["sources"] if name.startswith("orders"))
        names = {source: f"orders{suffix}", self.capped: f"capped{suffix}"}
        config["sources"][names[source]] = config["sources"].pop(source)
        config["metrics"] = {
            names[name] if name == self.capped else name: keys
            | ({"source": names[source]} if keys.get("source") == source else {})
            for name, keys in config["metrics"].items()
        }
        for keys in (config["defaults"], *config["experiments"].values()):
            if "metrics" in keys:
                keys["metrics"] = [
                    names[m] if m.startswith("capped") else m for m in keys["metrics"]
                ]
            if keys.get("primary_metric") in names.keys() - {source}:
                keys["primary_metric"] = names[keys["primary_metric"]]

    @property
    def capped(self):
        return next(name for name in self.shop.config["metrics"] if name.startswith("capped"))

    def some_rows(self):
        start = self.random.uniform(0.5, self.today)
        return f"\"at\" between '{at(start)}' and '{at(start + 0.1)}'"

    def hire(self):
        self.shop.load("staff", {"user_id": [self.random.randrange(UNITS)]})

    def edit_metric(self):
        name, keys = self.random.choice(
            [
                ("revenue", {"where": f"amount > {self.random.randrange(9)}"}),
                (self.capped, {"cap_quantile": self.random.choice([0.8, 0.95])}),
                ("orders", {"better": self.random.choice(["higher", "lower"])}),
                ("returned", {"window_days": self.random.choice([1, 3])}),
                ("typical", {"value": self.random.choice(["amount", "amount + 1", "missing"])}),
            ]
        )
        self.shop.config["metrics"][name] |= keys

    def edit_experiment(self):
        choices = {
            "metrics": [self.random.sample(list(self.shop.config["metrics"]), 3)],
            "primary_metric": list(self.shop.config["metrics"]),
            "guardrails": [{}, {"orders": 0.5}],
            "dimensions": [None, [], ["size"]],
            "covariates": [[], ["size", "country"]],
            "cuped": ["off", "classic", "multi"],
            "split": [None, {"a": 1, "b": 1}, {"a": 9, "b": 1}],
            "start_date": [day(0), day(1), at(0.5)],
            "end_date": [None, day(2), day(self.today)],
            "planned_days": [None, 2],
            "where": [None, "country = 'KR'"],
            "lift_prior": ["flat", {"sd": 0.1}],
        }
        key = self.random.choice(list(choices))
        keys = self.shop.config["experiments"][self.random.choice(["one", "two"])]
        keys[key] = self.random.choice(choices[key])

    def damage_the_cache(self):
        self.random.choice(DAMAGE)(self.shop.folder / ".abstats" / "abstats-rows")

    def night(self):
        self.carry_out(self.shop.run, self.today, accept_deletions=self.random.random() < 0.15)

    def some_backfill(self):
        last = self.random.randint(0, self.today)
        options = {flag: self.random.random() < 0.3 for flag in ("force", "final_only")}
        names = self.random.choice([[], ["one"], ["two"]])
        first = day(self.random.randint(0, last))
        self.carry_out(self.shop.backfill, last, from_date=first, experiments=names, **options)

    def carry_out(self, command, *arguments, **options):
        """The experiments that it held."""
        before = self.shop.table("results")
        try:
            work = command(*arguments, **options).work
        except RunFailedError as error:
            work = error.summary.work
        held = set(work.filter(pl.col("status").is_in(["kept", "source_expired"]))["experiment"])

        after, key = self.shop.table("results"), ["experiment", "as_of"]
        kept = before.filter(pl.col("experiment").is_in(held)).join(after, on=key, how="semi")
        assert set(kept.rows()) <= set(after.rows())
        published = self.shop.table("published")
        assert self.published <= set(published.rows())
        self.published = set(published.rows())
        shown = set(self.shop.table("latest_decisions").select(*key, "decision").rows())
        assert shown <= set(published.select(*key, "decision").rows())
        return held


def carry_plans(live, rebuilt):
    """Of all that is stored, only the recorded plans cannot be made again from the rows."""
    plans = schema.frame("experiments", live.table("experiments"))
    changes = Changes()
    changes.put("experiments", plans, "experiment")
    store = Store(load_project(rebuilt.path))
    with store.exclusive():
        store.publish(changes, wait=True)


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.slow
def test_results_equal_a_rebuild(tmp_path, seed):
    world = World(tmp_path / "live", seed)
    live, choose = world.shop, world.random.choice
    changes = [world.next_day] * 3 + [world.late_rows, world.correct, world.delete, world.hire]
    changes += [world.edit_metric, world.edit_experiment, world.edit_experiment]
    changes += [world.erase, world.rename, world.restore]
    world.night()
    for round_number, loss in enumerate(world.random.sample([world.purge, world.half_load], 2)):
        world.late_links()
        loss()
        for step in range(3):
            for change in world.random.sample(changes, 2):
                change()
            if step == round_number + 1:
                world.damage_the_cache()
            choose([world.night, world.night, world.some_backfill])()
        live.config["metrics"]["typical"]["value"] = "amount"
        accept = world.random.random() < 0.3
        if not accept:
            world.restore()
        # Days that were computed with more history stand until they are forced.
        if accept or world.carry_out(live.run, world.today):
            world.carry_out(live.backfill, world.today, accept_deletions=True, force=accept)

        rebuilt = Shop(tmp_path / f"rebuilt{round_number}", **live.config)
        shutil.copy(live.warehouse, rebuilt.warehouse)
        carry_plans(live, rebuilt)
        rebuilt.backfill(world.today)
        tables = (*DAY_TABLES, "interactions")
        assert_same(live.snapshot(tables), rebuilt.snapshot(tables))
        assert live.backfill(world.today).work.is_empty()


def test_cuped_bins_do_not_depend_on_what_else_is_read(shop):
    """Another experiment's early exposures lengthen the reading, which changes how sums round."""
    shop.populate(units=3000, experiments=["test", "other"])
    shop.sql("update orders set amount = 9.99 + user_id % 2 / 10")
    shop.config["experiments"]["other"] = {"start_date": START}
    shop.config["defaults"] |= {"pre_period_days": 2}
    shop.expose([(1, "a", 0.5)], "other").run(3)
    before = shop.table("cuped_bins", experiment="test")
    shop.order((unit, -40.5, 0.7) for unit in range(3000)).expose([(1, "a", -15.5)], "other")
    shop.backfill(3, force=True)
    assert_same({"": before}, {"": shop.table("cuped_bins", experiment="test")})


def test_a_day_uses_nothing_later(tmp_path):
    world = World(tmp_path / "live", 7)
    world.shop.backfill(1)
    before = world.shop.snapshot()
    for _ in range(3):
        world.next_day()
    world.shop.backfill(world.today, force=True)
    after = world.shop.snapshot()
    assert_same(before, {n: rows.filter(pl.col("as_of") <= day(1)) for n, rows in after.items()})
