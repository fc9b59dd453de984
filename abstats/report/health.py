"""Health checks, in the order and the words that pages give them."""

from collections.abc import Iterable

from abstats.report import text
from abstats.report.metrics import Row


def title(check: Row) -> str:
    name = text.words(check["check_name"]).replace("Pre period", "Pre-period")
    return name if check["subject"] == "all" else f"{name} ({check['subject']})"


def arrange(checks: Iterable[Row]) -> tuple[list[Row], list[Row]]:
    """Those that failed or warned, the worst first, and those that passed. Each gains a title."""
    ordered = sorted(
        checks,
        key=lambda c: (c["status"] != "fail", c["check_name"], c["subject"] != "all", c["subject"]),
    )
    titled: list[Row] = [{**check, "title": title(check)} for check in ordered]
    return [c for c in titled if c["status"] != "ok"], [c for c in titled if c["status"] == "ok"]
