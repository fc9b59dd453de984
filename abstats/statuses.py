"""What limits a row of `results`, told apart more finely than its stored status does."""

from collections.abc import Mapping
from typing import Any

FEWEST_UNITS = 30
FEWEST_CLUSTERS = 5
UNSUPPORTED = "unsupported"  # the status of a metric that the design cannot measure
MARKED = "check_failed"  # the status of a row that only its `failed_check` keeps from being ok

# The checks on a source, and what a failure of each says of the metrics that read it.
SOURCE_CHECKS = {"source_freshness": "source_incomplete", "unit_match": "ids_do_not_match"}
EXPOSURES_SUBJECT = "exposure table"  # what those checks call it, where a source has its name
ATTRIBUTE_BALANCE = "attribute_balance"  # marks a dimension's segments
_MARKS = SOURCE_CHECKS | {ATTRIBUTE_BALANCE: "unbalanced_attribute"}


def limitation(row: Mapping[str, Any], control: Mapping[str, Any] | None) -> str | None:
    """None if nothing does. `control` is the row that it is compared with."""
    if row.get("failed_check") and row["units"] is not None:
        return _MARKS[row["failed_check"]]
    if row["status"] in ("too_few_units", "no_control"):
        short = [arm for arm in (row, control) if arm and arm["units"] < FEWEST_UNITS]
        if short and all((arm.get("entered_units") or 0) > arm["units"] for arm in short):
            return "window_open"
    if row["status"] == "too_few_units" and control is not None:
        if any(0 < (arm.get("clusters") or 0) < FEWEST_CLUSTERS for arm in (row, control)):
            return "too_few_clusters"
        enough = min(row["units"], control["units"]) >= FEWEST_UNITS
        return "too_few_events" if enough else "too_few_units"
    return None if row["status"] == "ok" else row["status"]
