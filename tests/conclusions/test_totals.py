"""Totals are for all units and all of their time, whatever the design compares."""

import numpy as np
import pytest

from tests.kit import START, Shop, day, times

SHARES = 0.05, 0.2, 0.5
PHASES = [{"from": day(4 * n), "split": {"a": 1 - s, "b": s}} for n, s in enumerate(SHARES)]


def assert_totals(shop, amounts, base, rel):
    shop.backfill(11, final_only=True)
    row = shop.arms()["b"]
    assert row["total_effect"] == pytest.approx(0.2 * base.sum(), rel=rel)
    assert row["overall_lift"] == pytest.approx(row["total_effect"] / amounts.sum())


@pytest.mark.parametrize(("sticky", "rel"), [(True, 0.01), (False, 0.05)])
def test_a_ramp(tmp_path, sticky, rel):
    """Effect times units is 30% too low if it is sticky, and 65% if not."""
    rng, shop = np.random.default_rng(0), Shop(tmp_path)
    shop.config["experiments"]["test"] = {"phases": PHASES, "sticky": sticky}
    unit, when = np.nonzero(np.arange(12) >= np.arange(2400)[:, None] // 200)  # daily, from entry
    phase = (unit // 200 if sticky else when) // 4
    treated = unit % 200 < 200 * np.take(SHARES, phase)
    base = rng.uniform(9.9, 10.1, len(unit))
    amounts, rows = base * (1 + 0.2 * treated), {"user_id": unit, "at": times(when)}
    shop.load("exposures", rows | {"experiment": "test", "variant": np.where(treated, "b", "a")})
    shop.load("orders", rows | {"at": times(when + 0.51), "amount": amounts})
    assert_totals(shop, amounts, base, rel)


def test_a_switchback_with_a_long_washout(tmp_path):
    rng, keys = np.random.default_rng(0), {"switchback": {"washout_minutes": 120}}
    shop = Shop(tmp_path, experiments={"test": {"start_date": START, "end_date": day(11)} | keys})
    treated, hours = rng.random(48) < 0.5, np.arange(288)
    shop.expose((1, "ab"[own], n / 4) for n, own in enumerate(treated.tolist()))
    base = rng.uniform(9.9, 10.1, len(hours))
    amounts = base * (1 + 0.2 * treated[hours // 6])
    shop.load("orders", {"user_id": 1, "at": times((hours + 0.51) / 24), "amount": amounts})
    assert_totals(shop, amounts, base, 0.02)
