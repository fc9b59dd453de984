"""What an analysis is asked: its metrics, as people write them, and how to judge them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import get_args

from abstats import limits
from abstats.config.keys import CupedMode
from abstats.errors import AbstatsError, suggest
from abstats.naming import as_name
from abstats.variants import Variants

Label = str | int | float | bool
Names = str | Sequence[str]
Split = Mapping[str, float] | Mapping[Label, float]

_COLUMN = r'(?:"(?:[^"]|"")+"|[^:="]+)'
_HALF = r'(?:"(?:[^"]|"")+"|[^:="/]+)'
_NAME = r"\s*(\w[\w .-]*?)\s*=(?!=)"
_PLAIN = re.compile(rf"({_COLUMN})(?::({_COLUMN}))?")
_COMPUTED = re.compile(rf'{_NAME}(.+?)(?:(?<!:):(\s*\w[\w ]*|"[^"]+"))?', re.DOTALL)
_QUANTILE = re.compile(rf"(?:{_NAME})?({_COLUMN}):\s*(\d*\.?\d+)\s*")
_RATIO = re.compile(rf"(?:{_NAME})?({_HALF})/({_HALF})(?::({_HALF})/({_HALF}))?")


@dataclass(frozen=True)
class Value:
    """A number on each row: the column `name`, or else `sql`."""

    name: str
    sql: str | None = None
    is_list: bool = False  # any number of them, for a quantile


@dataclass(frozen=True)
class Formula:
    """A metric, in terms of the table's columns."""

    name: str
    outcome: tuple[Value, ...]  # one value, or a ratio's two
    before: tuple[Value, ...] = ()  # the same over the pre-period, if known
    covariates: tuple[Value, ...] = ()
    summed: bool = False  # a mean even if it holds only 0 and 1
    quantile: float | None = None

    @property
    def is_ratio(self) -> bool:
        return len(self.outcome) == 2


@dataclass(frozen=True)
class Question:
    """The part that does not depend on whether the data are units or counts."""

    variants: Variants
    lower_is_better: Sequence[str]
    alpha: float
    cuped: CupedMode
    strata: Sequence[str]  # columns
    adaptive: bool  # whether strata weigh by their units, as a bandit's must
    beta_prior: tuple[float, float]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def ask(
    metrics: Sequence[str],
    control: Label,
    split: Split | None,
    ignored: Label | Sequence[Label],
    lower_is_better: Names,
    alpha: float,
    strata: Names,
    adaptive: bool,
    beta_prior: tuple[float, float],
    cuped: CupedMode = "off",
) -> Question:
    if not metrics:
        raise AbstatsError("Nothing to analyse. Name a metric (--metric) or a ratio (--ratio).")
    if len(metrics) > limits.METRICS:
        raise AbstatsError(f"{len(metrics):,} metrics; the limit is {limits.METRICS}.")
    if twice := [name for name in metrics if metrics.count(name) > 1]:
        raise AbstatsError(f"Two metrics are named {twice[0]!r}. Rename one: NAME={twice[0]}.")
    _require_metrics("lower_is_better", listed(lower_is_better), metrics)
    if not (isinstance(alpha, int | float) and 0 < alpha <= 0.5):
        raise AbstatsError(f"alpha is {alpha!r}. It must be above 0 and at most 0.5, as in 0.05.")
    if cuped not in get_args(CupedMode):
        raise AbstatsError(f"cuped: no mode {cuped!r}. {suggest(str(cuped), get_args(CupedMode))}")
    if adaptive and not listed(strata):
        raise AbstatsError("adaptive needs strata (--strata): the column of each unit's entry day.")
    counts = beta_prior if isinstance(beta_prior, Sequence) else ()
    if len(counts) != 2 or not all(isinstance(n, Real) and 0 < float(n) < math.inf for n in counts):
        raise AbstatsError(f"beta_prior is {beta_prior!r}. It takes two numbers above 0.")
    shares = None if split is None else _shares(split)
    many = [ignored] if isinstance(ignored, Label) else ignored
    variants = Variants(label(control), shares, list(map(label, many)))
    columns = list(dict.fromkeys(listed(strata)))
    return Question(variants, listed(lower_is_better), alpha, cuped, columns, adaptive, beta_prior)


def _shares(split: Split) -> dict[str, float]:
    if not hasattr(split, "items"):
        raise AbstatsError(f"split is {split!r}. Name each share: {{'A': 0.5, 'B': 0.5}}.")
    shares = {label(arm): share for arm, share in split.items()}
    if "" in shares or len(shares) < len(split):
        raise AbstatsError(f"split: a name among {list(split.keys())} is blank or listed twice.")
    if not 2 <= len(shares) <= limits.VARIANTS:
        raise AbstatsError(f"split needs a share for each of 2 to {limits.VARIANTS} variants.")
    for arm, share in shares.items():
        if not isinstance(share, Real | Decimal) or not 0 <= float(share) < math.inf:
            raise AbstatsError(f"split: {arm!r} has {share!r}. A share is a number from 0 up.")
    return shares


def label(value: object) -> str:
    """A variant or segment as text: 1.0 is "1", and True is "true"."""
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    return as_name(str(as_name(value)))


def parse_metrics(
    metrics: Names, ratios: Names, quantiles: Names, covariates: Names, summed: Names
) -> list[Formula]:
    """Metrics, then ratios, then quantiles. The first is the primary."""
    plain = [_metric(text) for text in listed(metrics)]
    found = plain + [_ratio(text, plain) for text in listed(ratios)]
    _require_metrics("summed (--sum)", listed(summed), [metric.name for metric in found])
    further = [Value(name) for name in dict.fromkeys(listed(covariates))]
    for metric in plain:
        if (metric.outcome[0].sql or "").isdigit() and metric.name not in listed(summed):
            raise AbstatsError(
                f"metric {metric.name} is the same on every row. To test a column, write"
                " NAME=COLUMN = 1. To count each unit's rows, also list it in summed (--sum)."
            )
    for metric in found:
        if own := set(metric.outcome) & {*metric.before, *further}:
            raise AbstatsError(
                f"metric {metric.name}: {own.pop().name!r} is both the outcome and a covariate."
                " A covariate must be from before exposure."
            )
    return [
        replace(
            metric,
            covariates=tuple(value for value in further if value not in metric.before),
            summed=metric.name in listed(summed),
        )
        for metric in found
    ] + [_quantile(text) for text in listed(quantiles)]


def _require_metrics(option: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise AbstatsError(f"{option}: no metric is named {name!r}. {suggest(name, known)}")


def _metric(text: str) -> Formula:
    if found := _PLAIN.fullmatch(text):
        value, before = _column(found[1]), found[2]
    elif found := _COMPUTED.fullmatch(text):
        value, before = Value(found[1], found[2].strip()), found[3]
    else:
        raise AbstatsError(
            f"metric {text!r} is not COLUMN, COLUMN:PRE_COLUMN or NAME=SQL. Put double quotes"
            " around a column's name if it holds : or =."
        )
    return Formula(value.name, (value,), (_column(before),) if before else ())


def _ratio(text: str, metrics: Sequence[Formula]) -> Formula:
    if not (found := _RATIO.fullmatch(text)):
        raise AbstatsError(
            f"ratio {text!r} is not NUMERATOR/DENOMINATOR. It may start with NAME= and end with"
            " :PRE_NUMERATOR/PRE_DENOMINATOR."
        )
    defined = {metric.name: metric.outcome[0] for metric in metrics}
    halves = [_column(half) for half in found.groups()[1:] if half]
    top, bottom = (defined.get(half.name, half) for half in halves[:2])
    return Formula(found[1] or f"{top.name}/{bottom.name}", (top, bottom), tuple(halves[2:]))


def _quantile(text: str) -> Formula:
    if not (found := _QUANTILE.fullmatch(text)) or not 0 < float(found[3]) < 1:
        raise AbstatsError(
            f"quantile {text!r} is not COLUMN:SHARE with a share between 0 and 1, such as"
            " latency:0.9. It may start with NAME=."
        )
    value = replace(_column(found[2]), is_list=True)
    return Formula(found[1] or value.name, (value,), quantile=float(found[3]))


def _column(text: str) -> Value:
    text = text.strip()
    return Value(text[1:-1].replace('""', '"') if text.startswith('"') else text)
