"""Metrics that a source's columns suggest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from abstats.naming import some_of
from abstats.tools.init import columns, names
from abstats.tools.init.sources import Source, is_money
from abstats.tools.init.tables import event_column, is_tracked
from abstats.warehouse.catalog import Profile
from abstats.warehouse.queries import literal

_MOST_COLUMNS = 4
_MOST_EVENTS = 6
_PARTS_OF_A_PRICE = ["tax", "shipping", "discount", "refund", "fee", "subtotal"]
_QUANTITIES = ["amount", "total", "value", "count", "quantity"]  # which do not say of what


@dataclass(frozen=True)
class SuggestedMetric:
    name: str
    source: str
    keys: dict[str, Any]
    remark: str
    worth: int = 0  # the metric with the most is the primary; over 1, it is like a purchase
    column: str | None = None  # that it reads
    warning: str = ""


def suggest_metrics(sources: Sequence[Source]) -> list[SuggestedMetric]:
    found: dict[str, SuggestedMetric] = {}
    for source in sources:
        given: dict[str, str] = {}
        for metric in _of_events(source) if source.events else _of_rows(source):
            wanted = metric.name
            if names.fresh(wanted, ()) in found:
                wanted = f"{source.name}_{wanted}"
            name = given[metric.name] = names.fresh(wanted, found)
            halves = {
                k: given[v] for k, v in metric.keys.items() if k in ("numerator", "denominator")
            }
            keys, worth = metric.keys | halves, metric.worth
            if names.has(f"{source.name} {name}", names.HARM):
                keys, worth = keys | {"better": "lower"}, -1
            found[name] = replace(metric, name=name, keys=keys, worth=worth)
    return list(found.values())


def _metric(
    source: Source, name: str, kind: str, remark: str, worth: int = 0, **keys: Any
) -> SuggestedMetric:
    own = {} if kind == "ratio" else {"source": source.name}
    return SuggestedMetric(name, source.name, {"type": kind} | own | keys, remark, worth)


def _worth(name: str) -> int:
    return 2 * names.buying(name)


def _of_events(source: Source) -> Iterator[SuggestedMetric]:
    column = source.table.profiles[str(event_column(source.table.relation))]
    events = sorted(source.events, key=lambda event: -names.buying(event))
    for event in events[:_MOST_EVENTS]:
        where = f"{column.sql} = {literal(event)}"
        if names.buying(event):
            yield _metric(source, event, "proportion", "share of units", _worth(event), where=where)
        else:
            yield _metric(source, event, "mean", "rows per unit", 1, where=where)


def _of_rows(source: Source) -> Iterator[SuggestedMetric]:
    relation, name = source.table.relation, source.name
    buying = names.buying(name) > 1
    values = [c for c in source.values if c.distinct and not names.has(c.name, names.NOT_ADDITIVE)]
    money = min(
        filter(is_money, values if buying else ()),
        key=lambda c: (
            names.has(c.name, _PARTS_OF_A_PRICE),
            round(-c.filled, 1),
            names.rank(c.name, names.MONEY),
            not names.has(c.name, ["usd"]),  # GA4's other revenue is in each buyer's currency
        ),
        default=None,
    )
    # A tracker's events have many properties, of which few are outcomes.
    is_event = is_tracked(relation) or relation.where is not None
    values = [
        c for c in values if c is not money and not is_event and c.name not in relation.derived
    ]
    flags = [column for column in values if columns.is_flag(column)]
    amounts = [column for column in values if columns.is_number(column) and column not in flags]
    amounts = [c for c in amounts if not (money and names.has(c.name, _PARTS_OF_A_PRICE))]
    amounts.sort(key=lambda column: names.rank(column.name, names.MONEY))
    if not source.is_exposures:
        yield _metric(source, name, "mean", "rows per unit", 1)
        if names.buying(name) or not is_event:
            share = "conversion" if buying else f"any_{name}"
            yield _metric(source, share, "proportion", "share of units with a row", _worth(name))
    elif not flags + amounts:
        yield _metric(source, name, "mean", "a placeholder, since no table of outcomes was found")

    if money:
        value = money.sql if columns.is_number(money) else f"try_cast({money.sql} as double)"
        revenue = _metric(source, "revenue", "mean", "sum per unit", value=value)
        if currencies := _currencies(source, money):
            warning = f"it adds up {some_of(currencies)} as they are. Convert them in its value."
            revenue = replace(revenue, remark=f"CHECK THIS: {warning}", warning=warning)
        yield replace(revenue, column=money.name)
        if not source.is_exposures:
            noun = next(word for word in names.words(name) if word in names.PURCHASE)
            halves = {"numerator": "revenue", "denominator": name}
            yield _metric(source, f"revenue_per_{noun}", "ratio", "", 0, **halves)
    for column in amounts[:_MOST_COLUMNS]:
        if names.has(column.name, names.DURATION):
            keys = {"value": column.sql, "quantile": 0.9, "better": "lower"}
            yield _metric(
                source, f"{column.name}_p90", "quantile", "90th percentile of rows", -1, **keys
            )
        else:
            is_vague = names.only(column.name, _QUANTITIES)
            title = f"{name}_{column.name}" if is_vague else column.name
            yield _metric(source, title, "mean", "sum per unit", value=column.sql)
    for column in flags[:_MOST_COLUMNS]:
        worth = min(_worth(column.name), 3)
        yield _metric(source, column.name, "proportion", "share of units", worth, value=column.sql)


def _currencies(source: Source, money: Profile) -> list[str]:
    """If an amount may be in any of several, those."""
    if names.has(money.name, ["usd", "eur"]):
        return []
    mixed = (c for c in source.values if names.has(c.name, ["currency"]) and c.distinct > 1)
    return next((sorted(column.values) for column in mixed), [])
