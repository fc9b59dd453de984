"""Who is counted in an experiment on a day, and in which variant and segment."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(1)
FOREVER = datetime(9000, 1, 1, tzinfo=UTC)
SEGMENTS = 20
NO_ID = ("", "undefined", "null", "none", "(not set)", "00000000-0000-0000-0000-000000000000")
STEPS = [timedelta(**{unit: 1}) for unit in ("hours", "minutes", "seconds", "milliseconds")]


@dataclass
class Unit:
    id: str
    variant: str
    entered: datetime
    first_seen: datetime  # perhaps before the start
    row: dict
    stratum: object  # its phase, or in a bandit its day of entry
    since: datetime  # the start of the experiment, or of its phase if it counts only within that
    until: datetime  # the end of that phase, or else FOREVER


def text(value):
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None or value == "" else str(value)


def identity(value):
    found = (text(value) or "").strip()
    if found.lower() in NO_ID:
        return None
    is_uuid = re.fullmatch("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", found.lower())
    return found.lower() if is_uuid else found


def name(value):
    return unicodedata.normalize("NFC", text(value) or "").strip() or None


class Population:
    def __init__(self, config, tables, twins, links, traits):
        self.config, self.tables, self.twins = config, tables, twins
        self.zone = ZoneInfo(config.get("timezone", "UTC"))
        self._units, self._cuts, self._rows, self._ever = {}, {}, {}, {}
        self.cut, self.dates, self.midnight = map(cache, (self.cut, self.dates, self.midnight))
        self.links = links(self)
        self.traits = traits(self, self.links)

    def midnight(self, day):
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def day_of(self, moment):
        return moment.astimezone(self.zone).date()

    def day_after(self, stop):
        """The first day with no moment before `stop`."""
        return self.day_of(stop - timedelta(microseconds=1)) + ONE_DAY

    def when(self, keys, row):
        """A date in a daily table, and otherwise a time in UTC."""
        value = row[keys["time"]]
        if value is None or type(value) is date:
            return value
        if keys.get("daily"):
            return value.date()
        if value.tzinfo is None:
            # A wall-clock time that a change of offset repeats or skips has two readings.
            zone = ZoneInfo(keys.get("timezone", "UTC"))
            return max(value.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        return value.astimezone(UTC)

    def cut(self, source):
        """A function that gives the time which the source would log for a moment."""
        step, origin = self._grain(self.config["sources"][source])
        return cache(lambda moment: moment - (moment - origin) % step)

    def step(self, keys):
        return self._grain(keys)[0]

    def _grain(self, keys):
        if keys["table"] not in self._cuts:
            self._cuts[keys["table"]] = self._find_grain(keys)
        return self._cuts[keys["table"]]

    def _find_grain(self, keys):
        whens = (self.when(keys, row) for row in self.tables[keys["table"]])
        times = [when for when in whens if type(when) is datetime]
        zones = (UTC, ZoneInfo(keys.get("timezone", "UTC")), self.zone)
        for step in STEPS:
            for origin in (datetime(2025, 1, 1, tzinfo=zone).astimezone(UTC) for zone in zones):
                if sum(not (when - origin) % step for when in times) >= 0.95 * len(times):
                    return step, origin
        return timedelta(microseconds=1), origin

    def keys(self, experiment):
        return self.config["defaults"] | self.config["experiments"][experiment]

    def dates(self, experiment):
        """The first instant of an experiment, and the first after it."""
        keys = self.keys(experiment)
        end = keys.get("end_date", FOREVER)
        stop = self.midnight(end + ONE_DAY) if type(end) is date else end.astimezone(UTC)
        return self.instant(keys["start_date"]), stop

    def metrics(self, experiment):
        keys = self.keys(experiment)
        return list(dict.fromkeys([keys["primary_metric"], *keys["metrics"]]))

    def window(self, metric):
        """The keys that hold the metric's window, or None."""
        if "window_days" in metric:
            return metric
        return self.window(self.parts(metric)[0]) if metric["type"] == "ratio" else None

    def terms(self, metric):
        """A mean or a proportion as pairs of a weight and a metric that has a source."""
        if "formula" not in metric:
            return [(1, metric)]
        named = self.twins[metric["formula"]]
        return [
            (factor * weight, term)
            for other, factor in named.items()
            for weight, term in self.terms(self.config["metrics"][other])
        ]

    def parts(self, metric):
        if metric["type"] == "ratio":
            return [self.config["metrics"][metric[key]] for key in ("numerator", "denominator")]
        return [self.config["metrics"][step] for step in metric.get("steps", ())] or [metric]

    def days(self, experiment, through):
        """The as-of days."""
        start, stop = self.dates(experiment)
        windows = (self.window(self.config["metrics"][m]) for m in self.metrics(experiment))
        reach = max((w["window_days"] + w.get("delay_days", 0) for w in windows if w), default=0)
        last = min(through, self.day_of(stop + timedelta(reach, microseconds=-1)))
        first = self.day_of(start)
        return [first + timedelta(n) for n in range((last - first).days + 1)]

    def id_column(self, keys, experiment):
        unit = keys["unit"]
        return unit if isinstance(unit, str) else unit[self.keys(experiment)["unit_type"]]

    def is_adaptive(self, experiment):
        return self.keys(experiment).get("split") == "adaptive"

    def phases(self, experiment):
        """Each one's first instant, the first after it, and its split if that is known."""
        keys, (start, stop) = self.keys(experiment), self.dates(experiment)
        if "phases" not in keys:
            return [(start, FOREVER, None if self.is_adaptive(experiment) else keys.get("split"))]
        begins = [self.instant(phase["from"]) for phase in keys["phases"]]
        ends = [end if end < stop else FOREVER for end in [*begins[1:], FOREVER]]
        return [
            (max(begin, start), end, phase["split"])
            for begin, end, phase in zip(begins, ends, keys["phases"], strict=True)
            if start < end and begin < stop
        ]

    def phase_at(self, experiment, when):
        """A date belongs to the last phase that begins on it."""
        phases, timed = self.phases(experiment), type(when) is datetime
        begun = [p for p in phases if (p[0] if timed else self.day_of(p[0])) <= when]
        return (begun or phases[:1])[-1]

    def instant(self, moment):
        moment = datetime.combine(moment, time()) if type(moment) is date else moment
        return moment.replace(tzinfo=self.zone).astimezone(UTC)

    def last_moment(self, unit, cut):
        """Where a source's rows stop counting for a unit whose phase ends."""
        return max(cut(unit.until), self.midnight(self.day_of(unit.until)))

    def is_arm(self, experiment, variant, when):
        if split := self.phase_at(experiment, when)[2]:
            return any(name(key) == variant and share for key, share in split.items())
        ignored = map(name, self.config["exposures"].get("ignore_variants", ()))
        is_control = variant == self.keys(experiment)["control"]
        return variant is not None and (is_control or variant not in ignored)

    def units(self, experiment, day):
        if (experiment, day) not in self._units:
            units = (self._entered(experiment, u, day) for u in self.exposed(experiment, day))
            self._units[experiment, day] = list(filter(None, units))
        return self._units[experiment, day]

    def rows(self, experiment, part, unit):
        """The time and value of each of a unit's rows that the part can count."""
        return self.rows_by_id(experiment, part)[unit.id]

    def rows_by_id(self, experiment, part):
        keys = self.config["sources"][part["source"]]
        where, value = part.get("where", "true"), part.get("value", "1")
        if (key := (part["source"], experiment, where, value)) not in self._rows:
            self._rows[key] = found = defaultdict(list)
            for row in self.tables[keys["table"]]:
                when, amount = self.when(keys, row), self.twins[value](row)
                if when and amount not in (None, "", " ") and self.twins[where](row):
                    unit = self.links.unit_of(experiment, part["source"], row)
                    found[unit].append((when, amount))
        return self._rows[key]

    def _entered(self, experiment, unit, day):
        """An exposed unit from its `measure_from` or its trigger, if that has come by the day."""
        keys, moments = self.keys(experiment), [unit.entered]
        if "measure_from" in keys:
            moments = [max(unit.entered, self.midnight(keys["measure_from"]))]
        if "trigger" in keys:
            moments = list(self._triggers(experiment, unit, moments[0]))
        stop = min(self.dates(experiment)[1], unit.until, self.midnight(day + ONE_DAY))
        return replace(unit, entered=min(moments)) if min(moments, default=stop) < stop else None

    def _triggers(self, experiment, unit, since):
        trigger = self.config["metrics"][self.keys(experiment)["trigger"]]
        opens = trigger.get("delay_days", 0)
        for when, value in self.rows(experiment, trigger, unit):
            if type(when) is date:
                age, when = when - self.day_of(since), self.midnight(when)
            else:
                age = when - self.cut(trigger["source"])(since)
            counts = value or trigger.get("aggregate") == "count_distinct"
            if counts and opens <= age / ONE_DAY < opens + trigger.get("window_days", math.inf):
                yield max(when, since)

    def key(self, experiment):
        return self.keys(experiment).get("key", experiment)

    def is_restart(self, experiment):
        tries = (e for e in self.config["experiments"] if self.key(e) == self.key(experiment))
        return any(self.dates(e)[0] < self.dates(experiment)[0] for e in tries)

    def exposed(self, experiment, day):
        for unit, variants in self._expose(experiment, self.midnight(day + ONE_DAY)):
            if len(variants) == 1 and self.is_eligible(experiment, unit):
                yield unit

    def ever_exposed(self, experiment):
        """By id, every unit that is ever exposed, even if it is left out or dropped."""
        if experiment not in self._ever:
            self._ever[experiment] = {u.id: u for u, _ in self._expose(experiment, FOREVER)}
        return self._ever[experiment]

    def cluster(self, experiment, unit):
        return name(self.traits.value(experiment, unit, self.keys(experiment)["cluster"]))

    def is_eligible(self, experiment, unit):
        keys = self.keys(experiment)
        excluded = self.twins[keys["exclude_units"]](self.tables) if "exclude_units" in keys else []
        eligible = self.twins[keys.get("where", "true")](unit.row)
        eligible = eligible and ("cluster" not in keys or self.cluster(experiment, unit))
        return eligible and unit.id not in map(identity, excluded)

    def dimensions(self, experiment):
        return self.keys(experiment).get("dimensions", self.config["exposures"]["dimensions"])

    def _expose(self, experiment, until):
        """Each unit, with the variants that it was seen in."""
        keys, table = self.keys(experiment), self.config["exposures"]
        start, stop = self.dates(experiment)
        stop = min(stop, until)
        eligible = self.twins[keys.get("where", "true")]
        seen, key, restarts = defaultdict(list), self.key(experiment), self.is_restart(experiment)
        ignored = [None, *map(name, table.get("ignore_variants", ()))]
        named = {*self.dimensions(experiment), *filter(None, [keys.get("cluster")])}
        named.update(keys.get("covariates", ()) if keys["cuped"] == "multi" else ())
        order = [c for c in dict.fromkeys([*table["dimensions"], *sorted(named)]) if c in named]
        for row in self.tables[table["table"]]:
            unit, when = identity(row[self.id_column(table, experiment)]), self.when(table, row)
            if row["experiment"] == key and unit and when:
                in_arm = self.is_arm(experiment, name(row["variant"]), when)
                if type(when) is date:
                    when, start = self.midnight(when), self.midnight(self.day_of(start))
                first_try = restarts and when < start and name(row["variant"]) not in ignored
                if first_try or in_arm:
                    seen[unit].append((when, row))

        def precedence(exposure):
            when, row = exposure
            # The one numeric column, tier, sorts as its text does, and is the last by name.
            return when, [name(row.get(column)) or "" for column in order], not eligible(row)

        for unit, exposures in seen.items():
            within = [(when, row) for when, row in exposures if start <= when < stop]
            if not within:
                continue
            entered, row = min(within, key=precedence)
            phase = since, until, _ = self.phase_at(experiment, self.when(table, row))
            stratum = self.day_of(entered) if self.is_adaptive(experiment) else since
            if keys.get("sticky"):
                since, until = self.dates(experiment)[0], FOREVER
            variants = {
                name(other["variant"])
                for _, other in within
                if keys.get("sticky") or self.phase_at(experiment, self.when(table, other)) == phase
            }
            first_seen, variant = min(when for when, _ in exposures), name(row["variant"])
            yield Unit(unit, variant, entered, first_seen, row, stratum, since, until), variants

    def counted(self, experiment, metric, day):
        window, units = self.window(metric), self.units(experiment, day)
        if window is None or window.get("include_open"):
            return units
        span = timedelta(window.get("delay_days", 0) + window["window_days"])
        for _, part in (term for half in self.parts(metric) for term in self.terms(half)):
            cut = self.cut(part["source"])
            if self.is_daily(self.config["sources"][part["source"]]):
                units = [u for u in units if self.day_of(u.entered) + span <= day + ONE_DAY]
                units = [u for u in units if self.day_of(u.entered) + span <= self.day_of(u.until)]
            else:
                units = [u for u in units if cut(u.entered) + span <= self.midnight(day + ONE_DAY)]
                units = [u for u in units if cut(u.entered) + span <= self.last_moment(u, cut)]
        return units

    def is_daily(self, keys):
        return any(type(self.when(keys, row)) is date for row in self.tables[keys["table"]][:20])

    def segments(self, experiment, day, trait):
        """The ids in each dimension and segment."""
        units = self.units(experiment, day)
        found = defaultdict(set, {("all", "all"): {unit.id for unit in units}})
        for dimension in self.dimensions(experiment):
            values = {u.id: name(trait(experiment, u, dimension)) or "(null)" for u in units}
            sizes = Counter(values.values())
            largest = sorted(sizes, key=lambda value: (-sizes[value], value))[:SEGMENTS]
            for unit, value in values.items():
                found[dimension, value if value in largest else "(other)"].add(unit)
        return found

    def shared_units(self, experiment, other, day):
        keys = self.keys(experiment)
        (start, stop), (other_start, other_stop) = self.dates(experiment), self.dates(other)
        if keys["unit_type"] != self.keys(other)["unit_type"]:
            return 0
        if self.key(experiment) == self.key(other) or "kind" in keys | self.keys(other):
            return 0
        if start >= other_stop or other_start >= stop:
            return 0
        primary = self.config["metrics"][keys["primary_metric"]]
        if primary["type"] == "quantile" and self.is_adaptive(experiment):
            return 0
        ours = self.counted(experiment, primary, day)
        return len({unit.id for unit in ours} & {unit.id for unit in self.exposed(other, day)})
