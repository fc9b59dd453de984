import pytest

from tests.kit import ORDERS, REVENUE, at


def test_a_full_refund_is_zero_and_does_not_lower_the_cap(shop):
    shop.expose((unit, "ab"[unit % 2], 0.1) for unit in range(200))
    shop.order((unit, 0.5, amount) for unit in range(100) for amount in (0.1, 0.2))
    shop.order((unit, 0.5, unit) for unit in range(100, 200))
    shop.load("refunds", {"user_id": range(100), "at": at(0.6), "amount": 0.3})
    shop.config["sources"]["refunds"] = ORDERS | {"table": "refunds"}
    shop.config["metrics"] |= {
        "refunded": REVENUE | {"source": "refunds"},
        "net": {"type": "mean", "formula": "revenue - refunded", "cap_quantile": 0.9},
    }
    shop.config["defaults"]["metrics"] = ["net"]
    shop.run(0)
    assert shop.arms("net")["a"]["cap"] == pytest.approx(189, abs=0.2)  # of 100 to 199
