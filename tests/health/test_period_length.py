"""An arm with longer periods has larger totals, with no effect at all."""

import numpy as np
import pytest

from tests.kit import REVENUE, START, Shop, day, times

METRICS = {
    "revenue": REVENUE,
    "orders": {"type": "mean", "source": "orders"},
    "order_value": {"type": "ratio", "numerator": "revenue", "denominator": "orders"},
}
CASES = {  # treatment's share, whether only changes are logged, and the primary metric
    "every period": (0.3, False, "revenue"),
    "changes": (0.3, True, "revenue"),
    "even changes": (0.5, True, "revenue"),
    "ratio": (0.3, True, "order_value"),
}


def test_periods_of_unequal_length(tmp_path):
    rng, shop = np.random.default_rng(0), Shop(tmp_path, metrics=METRICS, experiments={})
    keys = {"start_date": START, "end_date": day(6), "switchback": {"washout_minutes": 10}}
    for name, (share, only_changes, primary) in CASES.items():
        treated = rng.random((6, 168)) < share
        place, hour = np.nonzero((np.diff(treated * 1, prepend=2) != 0) | (not only_changes))
        variant = np.where(treated[place, hour], "b", "a")
        late = (variant == "b") * 5 / 3600  # logged a moment later, which is no fault
        rows = {"experiment": name, "user_id": place, "variant": variant}
        shop.load("exposures", rows | {"at": times((hour + late) / 24)})
        shop.config["experiments"][name] = keys | {"primary_metric": primary}
    orders = {"user_id": rng.integers(0, 6, 9000), "at": times(rng.uniform(0, 7, 9000))}
    shop.load("orders", orders | {"amount": rng.gamma(4, 5, 9000)}).backfill(6)

    checks = shop.table("latest_checks", check_name="period_length")
    statuses = dict(checks.select("experiment", "status").rows())
    assert statuses == dict(zip(CASES, ["ok", "fail", "ok", "warn"], strict=True))
    gap = checks.filter(experiment="changes")["statistic"].item()
    assert gap == pytest.approx(shop.arms(experiment="changes")["b"]["lift"], abs=0.03)
    assert shop.table("decisions", decision="invalid")["experiment"].unique().item() == "changes"
