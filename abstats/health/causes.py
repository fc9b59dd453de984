"""The checks that warned or failed, as one finding for each cause."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from abstats.naming import some_of

Row = Mapping[str, Any]  # of `checks`

_UNEVEN = ("sample_ratio", "pre_period_balance")
# In the order in which they are told, each with the checks that its failure sets off.
_SETS_OFF = {
    "deleted_rows": (),
    "clustered_units": ("clustered_units", "allocation_drift", *_UNEVEN),
    "missing_clusters": ("few_clusters", *_UNEVEN),
    "mixed_clusters": ("few_clusters", *_UNEVEN),
    "stray_variants": _UNEVEN,
    "allocation_drift": _UNEVEN,
    "multiple_variants": _UNEVEN,
    "sample_ratio": _UNEVEN,
    "period_length": ("pre_period_balance",),
    "source_freshness": (),
    "unit_match": (),
}
_PLACES = {name: place for place, name in enumerate(_SETS_OFF)}


class Cause(NamedTuple):
    check: Row  # the most telling one
    others: list[Row]

    @property
    def also(self) -> str:
        """What follows the check's message: the names of the others."""
        name = self.check["check_name"]
        also = (c["subject" if c["check_name"] == name else "check_name"] for c in self.others)
        return f" Also flagged: {some_of(list(dict.fromkeys(also)))}." if self.others else ""

    def explains(self, other: Row) -> bool:
        name = self.check["check_name"]
        if self.check["status"] == "fail" and other["check_name"] in _SETS_OFF.get(name, ()):
            return True
        return _kind(self.check) == _kind(other)


def causes(checks: Iterable[Row]) -> list[Cause]:
    """Of one experiment on one day. Failures come first."""
    found: list[Cause] = []
    for check in sorted((c for c in checks if c["status"] != "ok"), key=_order):
        if cause := next((cause for cause in found if cause.explains(check)), None):
            cause.others.append(check)
        else:
            found.append(Cause(check, []))
    return found


def _order(check: Row) -> tuple[object, ...]:
    name, subject = check["check_name"], check["subject"]
    place = _PLACES.get(name, len(_PLACES))
    return check["status"] != "fail", place, name, subject != "all", subject


def _kind(check: Row) -> tuple[str, ...]:
    """A message ends with its remedy, and findings with one remedy are told together."""
    return check["check_name"], check["status"], check["message"].rsplit(". ", 1)[-1]
