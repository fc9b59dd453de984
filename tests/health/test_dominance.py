"""The warning that one unit holds much of a metric's variance."""

import numpy as np
import polars as pl
import pytest

import abstats
from tests.kit import REVENUE, Shop, day


def analysed(values):
    rows = pl.DataFrame({"y": values, "arm": np.arange(len(values)) % 2})
    found = abstats.analyze(rows, variant="arm", control=0, metrics="y")
    return found.checks.filter(check_name="dominant_unit").row(0, named=True)


def share(values):
    squares = (values - np.mean(values)) ** 2
    return squares.max() / squares.sum()


@pytest.mark.parametrize(("outlier", "status"), [(1e4, "warn"), (-1e4, "warn"), (20, "ok")])
def test_the_share_is_the_furthest_units(outlier, status):
    values = np.r_[np.random.default_rng(0).lognormal(0, 1, 500), outlier]
    found = analysed(values)
    assert (found["status"], found["statistic"]) == (status, pytest.approx(share(values)))


@pytest.mark.parametrize("values", [[0] * 500 + [1, 2, 90], [1, 2, 3, 50], [0.1] * 400])
def test_few_or_constant_values_do_not_warn(values):
    assert analysed(values)["status"] == "ok"


def test_a_run_warns_while_the_unit_counts_and_is_not_capped(tmp_path, monkeypatch):
    monkeypatch.setattr("abstats.engine.loading._SHARD_BYTES", 50_000)
    shop = Shop(tmp_path).populate()
    shop.expose([(777_777, "b", 1), (777_777, "a", 6)]).order([(777_777, 3.5, 1e5)])
    shop.config["metrics"] |= {
        "capped": REVENUE | {"cap_quantile": 0.95},
        "orders": {"type": "mean", "source": "orders"},
        "basket": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
    }
    shop.config["defaults"]["metrics"] = ["revenue", "capped", "basket"]
    shop.backfill(7)
    shop.config["defaults"]["metrics"] += ["orders"]  # the others' checks are carried
    shop.backfill(7)
    warned = shop.table("checks", check_name="dominant_unit", status="warn")
    assert set(warned["subject", "as_of"].rows()) == {
        (metric, day(number)) for metric in ("revenue", "basket") for number in (3, 4, 5)
    }
    message = warned["message"][0]
    assert "cap_quantile" in message and "exclude_units" in message and "777" not in message
    totals = shop.sql(
        """select coalesce(sum(amount), 0) from exposures e left join orders o
        on e.user_id = o.user_id and o.at >= e.at where e.user_id < 777777 group by e.user_id"""
    )
    assert shop.check("dominant_unit", "revenue")["statistic"] == pytest.approx(
        share(np.array(totals))
    )
