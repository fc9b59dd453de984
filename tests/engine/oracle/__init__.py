"""What abstats should report, worked out one unit and one day at a time.

It shares no code with the product. A table is a list of dicts, and each SQL expression of a config
has a twin in Python.
"""

from collections import Counter, defaultdict
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from tests.engine.oracle import clusters, cuped, strata
from tests.engine.oracle.links import Links
from tests.engine.oracle.statistics import is_sound, statuses, unadjusted
from tests.engine.oracle.traits import Traits
from tests.engine.oracle.units import ONE_DAY, Population, Unit
from tests.engine.oracle.values import Values, winsorise


class Observed(NamedTuple):
    unit: Unit
    after: tuple | list  # a numerator and a denominator, or a quantile's rows
    before: tuple = ()  # the same over the pre-period, with CUPED
    further: dict | None = None  # the other covariates of `multi`


class Oracle:
    def __init__(self, config, tables, twins):
        self.population = Population(config, tables, twins, Links, Traits)
        self.values = Values(self.population)
        self._before = {}

    def results(self, experiment, metric_name, day):
        """The row of each dimension, segment and variant that has units."""
        population = self.population
        metric, keys = population.config["metrics"][metric_name], population.keys(experiment)
        if metric["type"] == "quantile" and population.is_adaptive(experiment):
            return self._unsupported(experiment, day)
        observed = []
        for unit in population.counted(experiment, metric, day):
            period = self.values.period(experiment, metric, unit, day)
            observed.append(self._observe(experiment, metric, unit, period, keys["cuped"]))
        cap = floor = None
        if metric["type"] != "quantile":
            if keys["cuped"] != "off":
                observed, _, _ = _capped(metric, observed, "before")
            observed, cap, floor = _capped(metric, observed, "after")
        rows, everyone = {}, population.units(experiment, day)
        segments = population.segments(experiment, day, self.values.traits.value)
        for (dimension, segment), ids in segments.items():
            chosen = [one for one in observed if one.unit.id in ids]
            for variant, row in self._compare(experiment, metric, chosen).items():
                entered = sum(u.id in ids and u.variant == variant for u in everyone)
                more = {"cap": cap, "floor": floor, "entered_units": entered}
                rows[dimension, segment, variant] = row | more
        return rows

    def whole_total(self, experiment, metric_name, day):
        """None unless the metric is a sum or a count."""
        metric = self.population.config["metrics"][metric_name]
        if not self.values.adds_up(metric):
            return None
        return self.values.whole_total(experiment, metric, day)

    def worth(self, experiment, metric_name, day):
        """In a ramp, how many times a row's effect goes into its total, if not its units."""
        population, found = self.population, {}
        metric, keys = population.config["metrics"][metric_name], population.keys(experiment)
        if len(population.phases(experiment)) < 2 or not self.values.adds_up(metric):
            return found
        units = population.counted(experiment, metric, day)
        counted, whole = (
            [
                self.values.value(experiment, metric, u, of(experiment, metric, u, day))
                for u in units
            ]
            for of in (self.values.period, self.values.unphased)
        )
        capped = winsorise(metric, counted)[0]
        whole = winsorise(metric, whole, by=counted)[0]
        sizes = [
            (unit, abs(own), abs(more if is_sound(more) else own))
            for unit, (own, _), (more, _) in zip(units, capped, whole, strict=True)
        ]
        for segment, ids in population.segments(experiment, day, self.values.traits.value).items():
            own = strata.worth(keys["control"], [one for one in sizes if one[0].id in ids])
            found |= {(*segment, variant): times for variant, times in own.items()}
        return found

    def funnel_steps(self, experiment, metric_name, day):
        """By step and variant, the units that got so far: they finish the funnel cut off there.

        None if they are in several strata, and so are weighted.
        """
        metric, reached = self.population.config["metrics"][metric_name], Counter()
        units = self.population.counted(experiment, metric, day)
        if len({unit.stratum for unit in units}) > 1:
            return None
        for unit in units:
            period = self.values.period(experiment, metric, unit, day)
            for step in range(1, len(metric["steps"]) + 1):
                short = metric | {"steps": metric["steps"][:step]}
                reached[step, unit.variant] += self.values.value(experiment, short, unit, period)[0]
        return reached

    def days_since_exposure(self, experiment, metric_name, day):
        """The row of each day after entry and variant that has units."""
        population, rows = self.population, {}
        metric, keys = population.config["metrics"][metric_name], population.keys(experiment)
        mode = "off" if keys["cuped"] == "off" else "classic"
        start, stop = population.dates(experiment)
        last = min(day, population.day_after(stop) - ONE_DAY)
        for lag in range((last - population.day_of(start)).days + 1):
            observed = []
            for unit in population.units(experiment, day):
                on = population.day_of(unit.entered) + timedelta(lag)
                if on <= last and on < population.day_of(unit.until):
                    period = self.values.on_day(experiment, unit, on)
                    observed.append(self._observe(experiment, metric, unit, period, mode))
            arms = self._compare(experiment, metric, observed)
            rows |= {(lag, variant): row for variant, row in arms.items()}
        return rows

    def _compare(self, experiment, metric, observed):
        control = self.population.keys(experiment)["control"]
        if "cluster" in self.population.keys(experiment):
            cluster_of = partial(self.population.cluster, experiment)
            return clusters.compare(metric, control, observed, cluster_of)
        if len({one.unit.stratum for one in observed}) < 2:
            return _compare(metric, control, observed)
        return strata.compare(metric, control, observed, self.population.is_adaptive(experiment))

    def _unsupported(self, experiment, day):
        counts = Counter(
            (*segment, unit.variant)
            for segment, ids in self.population.segments(
                experiment, day, self.values.traits.value
            ).items()
            for unit in self.population.units(experiment, day)
            if unit.id in ids
        )
        row = {"status": {"unsupported"}}
        return {key: row | {"units": n, "entered_units": n} for key, n in counts.items()}

    def _observe(self, experiment, metric, unit, period, mode):
        after = self.values.value(experiment, metric, unit, period)
        if mode == "off" or metric["type"] == "quantile":
            return Observed(unit, after)
        # No as-of day enters these, so each day takes them from the first.
        if (key := repr((experiment, metric, unit, mode))) not in self._before:
            further = self.values.covariates(experiment, metric, unit) if mode == "multi" else None
            self._before[key] = self.values.history(experiment, metric, unit), further
        return Observed(unit, after, *self._before[key])


def _capped(metric, observed, field):
    pairs, cap, floor = winsorise(metric, [getattr(one, field) for one in observed])
    return [o._replace(**{field: p}) for o, p in zip(observed, pairs, strict=True)], cap, floor


def _compare(metric, control, observed):
    """Each variant's row."""
    after, before, further = (defaultdict(list) for _ in range(3))
    for one in observed:
        after[one.unit.variant].append(one.after)
        if one.before:
            before[one.unit.variant].append(one.before)
        if one.further:
            further[one.unit.variant].append(one.further)
    if not all(is_sound(value) for one in observed for value in (*one.after, *one.before)):
        return {v: {"units": len(arm), "status": {"invalid_values"}} for v, arm in after.items()}
    rows = unadjusted(metric, after, control)
    changes = cuped.adjusted(metric, control, after, before, further) if before else {}
    for variant, row in rows.items():
        row |= {"cuped": "off", "adjusted_mean": row["mean"]}
        row |= {"effect": row.get("raw_effect"), "effect_se": row.get("raw_effect_se")}
        row |= changes.get(variant, {})
        row["status"] = statuses(metric, row, rows.get(control), [one.after for one in observed])
    return rows
