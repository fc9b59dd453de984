"""A unit's outcome and covariates, from its rows."""

import math
from datetime import UTC, date, datetime, timedelta

from tests.engine.oracle.statistics import is_sound, quantile
from tests.engine.oracle.units import FOREVER, ONE_DAY


def between(edges, first_date, stop_date):
    """`edges` gives the first and the last moment, from how the row's source cuts moments."""

    def within(when, cut):
        if type(when) is date:
            return first_date <= when < stop_date
        start, stop = edges(cut)
        return start <= when < stop

    return within


def reduce(metric, values):
    """A unit's value from those of its rows."""
    if not all(map(is_sound, values)):
        return math.nan
    if metric["type"] == "proportion":
        return float(any(values))
    if metric.get("aggregate") == "count_distinct":
        return float(len(set(values)))
    return max(values, default=0.0) if metric.get("aggregate") == "max" else math.fsum(values)


def winsorise(metric, pairs, by=None):
    """Pairs of numerator and denominator after the caps, then the cap and the floor.

    Those are the pairs' own quantiles, or those of the pairs in `by`.
    """
    totals = [top for top, _ in by or pairs if top != 0 and is_sound(top)]
    cap, floor = (
        quantile(totals, metric[key]) if totals and key in metric else None
        for key in ("cap_quantile", "floor_quantile")
    )
    capped = []
    for top, bottom in pairs:
        new = top
        if top != 0 and cap is not None:
            new = min(new, cap)
        if top != 0 and floor is not None:
            new = max(new, floor)
        scales = metric["type"] == "ratio" and new != top and new * top > 0
        capped.append((new, bottom * new / top if scales else bottom))
    return capped, cap, floor


class Values:
    def __init__(self, population):
        self.population, self.rows = population, population.rows
        self.traits = population.traits

    def period(self, experiment, metric, unit, day):
        """A test of whether a row's time is in the unit's experiment period."""
        population, within = self.population, self.unphased(experiment, metric, unit, day)
        in_phase = between(
            lambda cut: (cut(unit.entered), population.last_moment(unit, cut)),
            *map(population.day_of, (unit.entered, unit.until)),
        )
        return lambda *row: within(*row) and (unit.until == FOREVER or in_phase(*row))

    def unphased(self, experiment, metric, unit, day):
        t0, end = unit.entered, self.population.midnight(day + ONE_DAY)
        if (window := self.population.window(metric)) is None:
            stop = min(end, self.population.dates(experiment)[1])
            dates = self.population.day_of(t0), self.population.day_after(stop)
            return between(lambda cut: (cut(t0), stop), *dates)
        opens = timedelta(window.get("delay_days", 0))
        closes = opens + timedelta(window["window_days"])
        dates = (
            self.population.day_of(t0) + opens,
            min(self.population.day_of(t0) + closes, day + ONE_DAY),
        )
        return between(lambda cut: (cut(t0) + opens, min(cut(t0) + closes, end)), *dates)

    def on_day(self, experiment, unit, day):
        """The same for one day of it, with no window."""
        population, is_first = self.population, day == self.population.day_of(unit.entered)
        start = population.midnight(day)
        stop = min(population.midnight(day + ONE_DAY), population.dates(experiment)[1])
        dates = day, day + ONE_DAY
        return between(lambda cut: (cut(unit.entered) if is_first else start, stop), *dates)

    def look_back(self, experiment):
        keys = self.population.keys(experiment)
        return keys.get("pre_period_days", 112 if keys["cuped"] == "multi" else 28)

    def before(self, unit, days):
        """The same for so many days before its first exposure. Only whole dates fit in those."""
        end, day = unit.first_seen, self.population.day_of(unit.first_seen)
        dates = day - timedelta(int(days)), day
        return between(lambda cut: (cut(end) - timedelta(days), cut(end)), *dates)

    def value(self, experiment, metric, unit, within):
        """A unit's numerator and denominator, or for a quantile the values of its rows."""
        parts = self.population.parts(metric)
        if metric["type"] == "ratio":
            return tuple(self.value(experiment, half, unit, within)[0] for half in parts)
        if "formula" in metric:
            terms = self.population.terms(metric)
            terms = [w * self.value(experiment, t, unit, within)[0] for w, t in terms]
            cancel = abs(sum(terms)) < 1e-12 * abs(terms[0])
            return 0.0 if cancel else sum(terms), 1.0
        rows = [
            [row for row in self.rows(experiment, part, unit) if within(row[0], cut)]
            for part in parts
            for cut in [self.population.cut(part["source"])]
        ]
        if metric["type"] == "quantile":
            return [value for _, value in rows[0]]
        if metric["type"] == "funnel":
            return self._funnel(parts, rows), 1.0
        return reduce(metric, [value for _, value in rows[0]]), 1.0

    def history(self, experiment, metric, unit):
        days = self.look_back(experiment)
        found = self.value(experiment, metric, unit, self.before(unit, days))
        if self.population.keys(experiment)["cuped"] == "multi" and not all(map(is_sound, found)):
            return self.value(experiment, metric, unit, self.before(unit, min(days, 28)))
        return found

    def decayed(self, experiment, part, unit, counting=False):
        """The pre-period's sound values, or its rows, each halved for every 56 days of its age."""
        if "formula" in part:
            terms = self.population.terms(part)
            if counting:
                return self.decayed(experiment, terms[0][1], unit, counting)
            return sum(weight * self.decayed(experiment, term, unit) for weight, term in terms)
        within, terms = self.before(unit, self.look_back(experiment)), []
        cut, seen = self.population.cut(part["source"]), unit.first_seen
        for when, value in self.rows(experiment, part, unit):
            now = self.population.day_of(seen) if type(when) is date else cut(seen)
            value = 1 if counting or part.get("aggregate") == "count_distinct" else value
            if within(when, cut) and is_sound(value):
                terms.append(value * 0.5 ** ((now - when) / timedelta(56)))
        return math.fsum(terms)

    def covariates(self, experiment, metric, unit):
        """What `multi` takes after the history, by name and in order. Caps do not touch them."""
        days, parts = self.look_back(experiment), self.population.parts(metric)
        found, before = {}, self.before(unit, days)
        for other in metric.get("covariates", ()):
            halves = self.population.parts(self.population.config["metrics"][other])
            terms = (term for half in halves for _, term in self.population.terms(half))
            for place, part in enumerate(terms):
                found["named", other, place] = self.value(experiment, part, unit, before)[0]
        totals = [self.decayed(experiment, part, unit) for part in parts]
        root = {("root",): math.copysign(abs(totals[-1]) ** 0.5, totals[-1])}
        if metric["type"] == "ratio":
            main, other = {("decayed", half): totals[half] for half in (0, 1)}, {}
        elif self.adds_up(metric) and not metric.keys() & {"cap_quantile", "floor_quantile"}:
            main, other = {("decayed",): totals[-1]}, root
        else:
            main, other = root, {("decayed",): totals[-1]}
        entry = max((unit.first_seen - unit.since) / ONE_DAY, 0)
        week = self.value(experiment, metric, unit, self.before(unit, min(days / 4, 7)))
        found |= self.traits.numbers(experiment, unit)
        found |= main | {("by entry", *name): value * entry for name, value in main.items()}
        found |= {("entry",): entry, ("last week", 0): week[0], ("last week", 1): week[1]}
        found |= other | {("rows",): self.decayed(experiment, parts[0], unit, counting=True)}
        return found | self.traits.indicators(experiment, unit)

    def adds_up(self, metric):
        terms = (term for _, term in self.population.terms(metric))
        return all((t["type"], t.get("aggregate", "sum")) == ("mean", "sum") for t in terms)

    def whole_total(self, experiment, metric, day):
        """Of everyone's rows, on the days that the metric counts."""
        population, total = self.population, 0
        window = population.window(metric) or {}
        start, stop = population.dates(experiment)
        delay = window.get("delay_days", 0)
        first = population.keys(experiment).get("measure_from", population.day_of(start))
        stop = population.day_after(stop + timedelta(delay + window.get("window_days", 0)))
        for weight, term in population.terms(metric):
            for rows in population.rows_by_id(experiment, term).values():
                for when, value in rows:
                    on = when if type(when) is date else population.day_of(when)
                    if first + timedelta(delay) <= on < stop and on <= day and is_sound(value):
                        total += weight * value
        return total

    def _funnel(self, steps, rows):
        if not all(is_sound(value) for step in rows for _, value in step):
            return math.nan
        midnight, day_of = self.population.midnight, self.population.day_of
        reached, used = datetime(1900, 1, 1, tzinfo=UTC), set()
        for step, candidates in zip(steps, rows, strict=True):
            distinct = step.get("aggregate") == "count_distinct"
            same = step["source"], step.get("value"), step.get("where"), distinct
            # A row may have happened at any time in its day, hour, minute or second.
            cut = self.population.cut(step["source"])
            options = [
                (max(reached, midnight(when) if type(when) is date else when), number)
                for number, (when, value) in enumerate(candidates)
                if (value or distinct) and (same, number) not in used
                if (day_of(max(reached, midnight(when))) == when
                    if type(when) is date else when >= cut(reached))
            ]  # fmt: skip
            if not options:
                return 0.0
            reached, number = min(options)
            used.add((same, number))
        return 1.0
