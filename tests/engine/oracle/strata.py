"""Arms compared within strata, as docs/designs.md defines it, from a weight for each unit."""

import math
from collections import defaultdict

from tests.engine.oracle.statistics import average, covariance, is_sound, quantile

ANY = {"ok", "too_few_units", "no_variance", "no_control", "invalid_values"}
ADJUSTED = {"cuped", "theta", "adjusted_mean", "effect", "effect_se"}
ALL_BUT_UNITS = ADJUSTED | {"mean", "raw_effect", "raw_effect_se"}


class Arm:
    """One variant's units, by stratum, under some weights."""

    def __init__(self, strata, weights):
        total = sum(weights.values())
        self.parts = [(weight / total, strata[key]) for key, weight in weights.items()]
        self.size = 1 / sum(weight**2 / len(units) for weight, units in self.parts)

    def mean(self, value):
        return math.fsum(w / len(units) * value(one) for w, units in self.parts for one in units)

    def ratio(self, field):
        """The ratio of weighted means, and each unit's value in its expansion; or None."""
        top, bottom = (self.mean(lambda one, h=half: getattr(one, field)[h]) for half in (0, 1))
        if abs(bottom) < 1e-12:
            return None

        def value(one):
            a, b = getattr(one, field)
            return top / bottom + (a - top / bottom * b) / bottom

        return value

    def covariance(self, first, second):
        """Of the two weighted means."""
        terms = []
        for weight, units in self.parts:
            xs, ys = list(map(first, units)), list(map(second, units))
            if len(units) > 1:
                terms.append(weight**2 * covariance(xs, ys) / len(units))
            else:
                gaps = (xs[0] - self.mean(first)) * (ys[0] - self.mean(second))
                terms.append(weight**2 * gaps * self.size / (self.size - 1))
        return math.fsum(terms)


def compare(metric, control, observed, by_size):
    """Each variant's row. Columns that it names as `unchecked` are left to other tests."""
    arms = defaultdict(lambda: defaultdict(list))
    for one in observed:
        arms[one.unit.variant][one.unit.stratum].append(one)
    arms = {variant: dict(strata) for variant, strata in arms.items()}
    rows = {
        variant: {"units": sum(map(len, strata.values())), "status": ANY}
        for variant, strata in arms.items()
    }
    sound = all(is_sound(value) for one in observed for value in (*one.after, *one.before))
    if not sound or control not in arms:
        return {variant: row | {"unchecked": ALL_BUT_UNITS} for variant, row in rows.items()}

    def weights(variant):
        found = {}
        for key, units in arms[control].items():
            everyone = sum(len(strata.get(key, ())) for strata in arms.values())
            n0, n1 = len(units), len(arms[variant].get(key, ()))
            n1 = everyone - n0 if variant == control else n1
            if n1:
                found[key] = everyone if by_size else n0 * n1 / (n0 + n1)
        return found

    for variant, row in rows.items():
        if not (own := weights(variant)):
            row["status"] = ANY if variant == control else {"no_control"}
            row["unchecked"] = ALL_BUT_UNITS
        elif metric["type"] == "quantile":
            row |= _quantile(metric["quantile"], Arm(arms[variant], own), arms)
        else:
            pair = Arm(arms[variant], own), Arm(arms[control], own)
            row |= _means(*pair, variant == control, len(arms) == 2)
    size = max((abs(value) for one in observed for value in one.after), default=0)
    return {variant: row | {"size": max(size, row.get("size", 0))} for variant, row in rows.items()}


def worth(control, sizes):
    """By variant: all that the units would have had in control, over control's weighted mean.

    `sizes` holds each unit, its value as counted, and its value over all of its time.
    """
    strata, everything, found = defaultdict(list), 0, {}
    for one in sizes:
        strata[one[0].stratum].append(one)
    controls = {key: [o for o in own if o[0].variant == control] for key, own in strata.items()}
    for key, own in strata.items():
        everything += len(own) * average([whole for *_, whole in controls[key] or own])
    for variant in {unit.variant for unit, *_ in sizes} - {control}:
        total = weights = 0
        for key, own in strata.items():
            n0, n1 = len(controls[key]), sum(unit.variant == variant for unit, *_ in own)
            if n0 and n1:
                weights += n0 * n1 / (n0 + n1)
                total += n0 * n1 / (n0 + n1) * average([value for _, value, _ in controls[key]])
        if total > 0:
            found[variant] = everything * weights / total
    return found


def _quantile(share, arm, arms):
    """Checked where no stratum is left out for having too few rows."""
    for strata in arms.values():
        full = set()
        for units in strata.values():
            rows = [len(one.after) for one in units if one.after]
            full.add(min(len(rows), sum(rows) * min(share, 1 - share)) >= 5 if rows else None)
        if full not in ({True}, {False}):
            return {"unchecked": ALL_BUT_UNITS}
    each = ((w, [value for one in units for value in one.after]) for w, units in arm.parts)
    mean = math.fsum(weight * quantile(values, share) for weight, values in each)
    return {"mean": mean, "unchecked": ALL_BUT_UNITS - {"mean"}}


def _means(arm, control, is_control, are_all):
    y, y0 = arm.ratio("after"), control.ratio("after")
    if y is None or y0 is None or min(arm.size, control.size) < 1.5:
        return {"unchecked": ALL_BUT_UNITS}
    everyone = [(value, one) for a, value in ((arm, y), (control, y0)) for one in _units(a)]
    row = {"mean": arm.mean(y), "size": max(abs(value(one)) for value, one in everyone)}
    row["unchecked"] = ADJUSTED
    if min(arm.size, control.size) < 29.99:
        row["status"] = {"too_few_units"}
    if is_control:
        return row
    row["raw_effect"] = arm.mean(y) - control.mean(y0)
    row["raw_effect_se"] = math.sqrt(arm.covariance(y, y) + control.covariance(y0, y0))
    some = everyone[0][1]
    if are_all and some.before and some.further is None:
        row |= _classic([(arm, y, arm.ratio("before")), (control, y0, control.ratio("before"))])
    return row


def _classic(pair):
    """One slope for all strata: that of the two arms as samples of their effective sizes."""
    if any(x is None for _, _, x in pair):
        return {}
    (a, ya, xa), (b, yb, xb) = pair
    between = a.size * b.size / (a.size + b.size)
    y_gap, x_gap = a.mean(ya) - b.mean(yb), a.mean(xa) - b.mean(xb)
    xy = sum(arm.covariance(x, y) * arm.size * (arm.size - 1) for arm, y, x in pair)
    xx = sum(arm.covariance(x, x) * arm.size * (arm.size - 1) for arm, _, x in pair)
    xy, xx = xy + between * x_gap * y_gap, xx + between * x_gap**2
    if xx < 1e-9:
        return {}
    theta, variance = xy / xx, 0
    for arm, y, x in pair:

        def left(one, y=y, x=x):
            return y(one) - theta * x(one)

        variance += arm.covariance(left, left)
    return {
        "cuped": "classic",
        "theta": theta,
        "x_spread": math.sqrt(xx / (a.size + b.size)),
        "effect": y_gap - theta * x_gap,
        "effect_se": math.sqrt(variance),
        "adjusted_mean": a.mean(ya) - theta * x_gap * b.size / (a.size + b.size),
        "unchecked": set(),
    }


def _units(arm):
    return [one for _, units in arm.parts for one in units]
