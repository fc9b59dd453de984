"""Small warehouses and configs for tests, in real DuckDB files."""

import json
import os
import re
import shutil
from copy import deepcopy
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import abstats
from abstats.config.project import load_project
from abstats.store.database import connect
from abstats.store.store import Store
from abstats.warehouse.queries import fetch, register
from tests.command_line import cli

START = date(2026, 3, 1)
EXPOSURES = {
    "table": "exposures",
    "experiment": "experiment",
    "unit": "user_id",
    "variant": "variant",
    "time": "at",
}
ORDERS = {"table": "orders", "unit": "user_id", "time": "at"}
REVENUE = {"type": "mean", "source": "orders", "value": "amount"}
DAY_TABLES = (
    "results",
    "checks",
    "decisions",
    "segment_tests",
    "days_since_exposure",
    "cuped_bins",
    "funnel_steps",
)


def day(number):
    """The date so many days after START."""
    return START + timedelta(number)


def at(days):
    """The time so many days, perhaps a fraction, after START's midnight."""
    return datetime(2026, 3, 1) + timedelta(days)


def public_data(name):
    """A public data set that the project does not ship. The test is skipped without it."""
    folder = os.environ.get("ABSTATS_TEST_DATA")
    if not (folder and Path(folder, name).exists()):
        pytest.skip(f"ABSTATS_TEST_DATA names no folder with {name}")
    return Path(folder, name)


def toml(value):
    if isinstance(value, dict):
        pairs = (f"{toml(key)} = {toml(v)}" for key, v in value.items() if v is not None)
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


def seeds(usual):
    """So many from 0, or the range in ABSTATS_TEST_SEEDS, which is written as 100:400."""
    span = os.environ.get("ABSTATS_TEST_SEEDS")
    if span and not re.fullmatch(r"\d+:\d+", span):
        raise pytest.UsageError(f"ABSTATS_TEST_SEEDS is {span!r}, not a range such as 100:400")
    return range(*map(int, span.split(":"))) if span else range(usual)


class Shop:
    """A folder with a warehouse and a config. Edit `config` freely; each call writes it again."""

    def __init__(self, folder, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.warehouse = self.folder / "warehouse.duckdb"
        self.config = {
            "warehouse": "warehouse.duckdb",
            "exposures": dict(EXPOSURES),
            "sources": {"orders": dict(ORDERS)},
            "metrics": {"revenue": dict(REVENUE)},
            "defaults": {"control": "a", "metrics": ["revenue"]},
            "experiments": {"test": {"start_date": START}},
        } | config

    @property
    def path(self):
        path = self.folder / "abstats.toml"
        lines = (f"{key} = {toml(value)}\n" for key, value in self.config.items())
        path.write_text("".join(lines), encoding="utf-8")
        return path

    def copy(self, folder):
        """Another shop in the same state, which is cheaper than running one again."""
        shutil.copytree(self.folder, folder)
        return Shop(folder, **deepcopy(self.config))

    def sql(self, query, *parameters):
        with duckdb.connect(self.warehouse) as connection:
            return connection.execute(query, parameters).fetchall()

    def load(self, table, rows):
        """Add a frame's rows to a table, creating it if need be."""
        with connect(self.warehouse, read_only=False) as connection:
            register(connection, "new_rows", pl.DataFrame(rows))
            connection.execute(f"create table if not exists {table} as from new_rows limit 0")
            connection.execute(f"insert into {table} by name from new_rows")
        return self

    def expose(self, rows, experiment="test"):
        """Rows of id, variant and days after START."""
        rows = [(experiment, unit, variant, at(days)) for unit, variant, days in rows]
        columns = ["experiment", "user_id", "variant", "at"]
        return self.load("exposures", pl.DataFrame(rows, columns, orient="row"))

    def order(self, rows):
        """Rows of id, days after START and amount."""
        rows = [(unit, at(days), amount) for unit, days, amount in rows]
        frame = pl.DataFrame(rows, ["user_id", "at", "amount"], orient="row", strict=False)
        return self.load("orders", frame.cast({"amount": pl.Float64}))

    def populate(self, units=400, days=8, experiments=("test",), lift=0.0, seed=0):
        """Units that enter over `days` days, and order from 30 days before until then."""
        rng = np.random.default_rng(seed)
        buyer = np.repeat(np.arange(units), rng.poisson(rng.gamma(2, 0.15, units) * (30 + days)))
        when = rng.uniform(-30, days, len(buyer))
        amount = rng.gamma(4, 5, len(buyer))
        for name in experiments:
            treated, entry = rng.random(units) < 0.5, rng.uniform(0, days, units)
            amount *= 1 + lift * (treated[buyer] & (when >= entry[buyer]))
            rows = {"user_id": np.arange(units), "variant": np.where(treated, "b", "a")}
            self.load("exposures", {"experiment": name} | rows | {"at": times(entry)})
        return self.load("orders", {"user_id": buyer, "at": times(when), "amount": amount})

    def backfill(self, to, **options):
        return abstats.backfill(self.path, to_date=day(to), **options)

    def run(self, to, **options):
        return abstats.run(self.path, as_of=day(to), **options)

    def cli(self, *arguments, **options):
        return cli(*arguments, "--config", self.path, **options)

    def table(self, name, **equal):
        rows = abstats.results(self.path, name)
        return rows.filter(**equal) if equal else rows

    def arms(self, metric="revenue", **equal):
        """The whole population's newest rows, by variant."""
        rows = self.table("latest_results", metric=metric, dimension="all", **equal)
        return {row["variant"]: row for row in rows.to_dicts()}

    def check(self, name, subject="all"):
        return self.table("latest_checks", check_name=name, subject=subject).row(0, named=True)

    def decision(self):
        return self.table("latest_decisions").row(0, named=True)

    def snapshot(self, tables=DAY_TABLES):
        with Store(load_project(self.path)).reading() as connection:
            found = {name: fetch(connection, f"from {name}") for name in tables}
        return {name: rows.drop("run_id", strict=False) for name, rows in found.items()}


def times(days):
    """An array of days after START, as timestamps."""
    return np.datetime64(START, "us") + (np.asarray(days) * 86_400e6).astype("timedelta64[us]")


def assert_same(left, right):
    """Two snapshots hold the same rows, to rounding."""
    for name in left:
        keys = [c for c, kind in left[name].schema.items() if not kind.is_float()]
        tables = (snapshot[name].sort(keys) for snapshot in (left, right))
        assert_frame_equal(*tables, rel_tol=1e-7, abs_tol=1e-9)
