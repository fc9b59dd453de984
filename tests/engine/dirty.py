"""Random warehouses with every kind of dirt, and configs that use every kind of metric."""

import math
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from tests.kit import Shop

# Each SQL expression in the configs, in Python.
TWINS = {
    "true": lambda row: True,
    "1": lambda row: 1.0,
    "amount": lambda row: row["amount"],
    "wild": lambda row: row["wild"],
    "spoilt": lambda row: row["spoilt"],
    "items": lambda row: row["items"],
    "kind": lambda row: row["kind"],
    "kind = 'x'": lambda row: row["kind"] == "x",
    "kind <> 'x'": lambda row: row["kind"] not in ("x", None),
    "tier > 0": lambda row: (row["tier"] or 0) > 0,
    "select id from staff": lambda tables: [row["id"] for row in tables["staff"]],
    # For a formula, the weight of each metric.
    "gross - returned / 2": {"gross": 1, "returned": -0.5},
    "-2 * (other - net)": {"other": -2, "net": 2},
}
# A zone, and a first day that puts a change of its offset inside the experiments.
CALENDARS = [
    ("UTC", date(2026, 3, 1)),
    ("America/New_York", date(2026, 3, 5)),
    ("Europe/Berlin", date(2025, 10, 22)),
    ("Asia/Kathmandu", date(2026, 3, 1)),
    ("America/Havana", date(2026, 3, 6)),  # skips a midnight
    ("Australia/Lord_Howe", date(2026, 4, 2)),  # by half an hour
]
DAYS = 8
TICK = timedelta(microseconds=1)
ID_TYPES = {"integer": pl.Int64, "text": pl.String, "double": pl.Float64}
PLACEHOLDERS = ["", " ", "undefined", "NULL", "None", "(not set)", str(uuid.UUID(int=0))]
STEPS = [timedelta(seconds=seconds) for seconds in (1, 60, 3600, 3600)]
TEXT_TIMES = ["%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M:%S.%f %z ", "%Y/%m/%d %H:%M:%S.%f UTC%z"]
COLUMN_TYPES = dict.fromkeys(("amount", "wild", "spoilt"), pl.Float64)
COLUMN_TYPES |= {"age": pl.Float64, "channel": pl.String, "status": pl.String}
COLUMN_TYPES |= {"items": pl.Int32, "tier": pl.Int32}
COLUMN_TYPES |= dict.fromkeys(("kind", "experiment", "variant", "city", "plan"), pl.String)
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
ODD = ("false", "false", COMPOSED)  # variants that may be strays, ignored or arms
PLAIN = {
    "spend": {"type": "mean", "source": "orders", "value": "amount", "cap_quantile": 0.95},
    "bought": {"type": "proportion", "source": "orders", "value": "items", "where": "kind = 'x'"},
    "items": {"type": "mean", "source": "totals", "value": "items"},
    "price": {"type": "ratio", "numerator": "spend", "denominator": "items"},
    "path": {"type": "funnel", "steps": ["spend", "visits"]},
}


class Dirty:
    """`tables` and `config` are what the oracle reads; `shop()` writes them for the product."""

    sizes = (12, 60, 110)
    names = ("one", "two", "three")
    old_share = 0.05  # of source rows, from about as far back as the default look-backs reach

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        zone, self.first = CALENDARS[seed % len(CALENDARS)]
        self.zone, self.last = ZoneInfo(zone), self.first + timedelta(DAYS)
        self.people = rng.choice(self.sizes)
        self.cities = rng.choice([3, 27])
        self.tables, self.types, self.entries, self.as_text = {}, {}, {}, set()
        self.uuids = rng.random() < 0.3
        self.id_types = ["text"] if self.uuids else list(ID_TYPES)
        experiments = {name: self._experiment(name) for name in self.names}
        exposures = self._exposures(experiments)
        sources = {name: self._source(name) for name in ("orders", "visits", "totals")}
        metrics = self._metrics()
        by_day = [name for name, m in metrics.items() if m["type"] not in ("quantile", "funnel")]
        for keys in experiments.values():
            keys["primary_metric"] = rng.choice(list(metrics))
            keys["metrics"] = rng.sample(list(metrics), 12)
            keys["novelty_metrics"] = [name for name in keys["metrics"] if name in by_day][:2]
        kind = rng.choice(self.id_types)
        self.tables["staff"] = [{"id": self._id(kind, n)} for n in rng.sample(range(12), 4)]
        self.types["staff"] = {"id": ID_TYPES[kind]}
        self._name_covariates(metrics)
        self.rng = random.Random(-seed - 1)
        self._formulas(experiments, metrics)
        self._later_entries(experiments, metrics)
        self.rng = rng
        self.config = {
            "timezone": zone,
            "exposures": exposures,
            "sources": sources,
            "metrics": metrics,
            "defaults": {"control": "a"},
            "experiments": experiments,
        }

    def shop(self, folder):
        shop = Shop(folder, **self.config)
        for name, rows in self.tables.items():
            types = COLUMN_TYPES | self.types[name]
            if name in self.as_text:
                rows = [row | {"at": row["at"] and self._written(row["at"])} for row in rows]
                types["at"] = pl.String
            shop.load(name, pl.DataFrame(rows, {column: types[column] for column in rows[0]}))
            for column in (c for c in rows[0] if types[c] == pl.String and self.rng.random() < 0.2):
                shop.sql(f'alter table {name} alter "{column}" type text collate nocase')
        return shop

    def _written(self, moment):
        """A time as text, in one of several zones and forms."""
        if self.rng.random() < 0.2:
            return f"{moment.astimezone(ZoneInfo('Asia/Seoul')):%Y-%m-%d %H:%M:%S.%f} Asia/Seoul"
        return moment.astimezone(self.zone).strftime(self.rng.choice(TEXT_TIMES))

    def _experiment(self, name):
        rng = self.rng
        start = self.first + timedelta(rng.randrange(3))
        keys = {
            "start_date": rng.choice([start, datetime.combine(start, time(14, 30))]),
            "unit_type": "device" if name == "three" and rng.random() < 0.6 else "user",
            "cuped": rng.choice(["classic", "classic", "classic", "off", "multi"]),
            "pre_period_days": rng.choice([1, 3, 5]),
        }
        if rng.random() < 0.3:
            del keys["pre_period_days"]
        end = start + timedelta(rng.randrange(5))
        midday = datetime.combine(end + timedelta(1), time(14, 30), self.zone)
        optional = {
            "end_date": rng.choice([end, midday]),
            "where": "tier > 0",
            "exclude_units": "select id from staff",
        }
        return keys | {key: value for key, value in optional.items() if rng.random() < 0.45}

    def _moment(self, low, high):
        """A time between two days: often a midnight or a start, or a microsecond from one."""
        rng = self.rng
        day = self.first + timedelta(rng.randrange(low, high))
        clock = rng.choice([time(), time(14, 30), None, None, None])
        moment = datetime.combine(day, clock or time(), self.zone).astimezone(UTC)
        if clock is None:
            return moment + timedelta(seconds=rng.randrange(86_400))
        return moment + rng.choice([-1, 0, 0, 1]) * TICK

    def _id(self, kind, number):
        rng = self.rng
        if rng.random() < 0.05:
            odd = {
                "text": [*PLACEHOLDERS, f"00{number}", "guest", "Guest", f"{number}.0"],
                "double": [0.5, math.nan],
            }
            return rng.choice([None, *odd.get(kind, [-1, 2**53 + 1])])
        if self.uuids:
            text = str(uuid.UUID(int=(number + 1) * 0xABCDEF << 64))
            return self._padded(rng.choice([text, text.upper()]))
        return (
            self._padded(str(number))
            if kind == "text"
            else {"integer": int, "double": float}[kind](number)
        )

    def _table(self, name, events, clock):
        """Store (person, time, other columns) with this table's kinds of ids and times."""
        rng = self.rng
        kinds = {column: rng.choice(self.id_types) for column in ("user_id", "device_id")}
        keys = {"table": name, "unit": {"user": "user_id", "device": "device_id"}, "time": "at"}
        zone = rng.choice(["Asia/Seoul", self.zone.key]) if clock == "local" else "UTC"
        keys |= {"local": {"timezone": zone}, "declared": {"daily": True}}.get(clock, {})

        self.as_text |= {name} if clock == "zoned" and rng.random() < 0.5 else set()
        step = rng.choice(STEPS) if name != "exposures" and rng.random() < 0.5 else TICK
        origin = datetime(2025, 1, 1, tzinfo=rng.choice([UTC, self.zone])).astimezone(UTC)

        def stored(moment):
            moment -= (moment - origin) % step
            if clock == "date":
                return moment.astimezone(self.zone).date()
            if clock == "declared":
                return moment.astimezone(self.zone).replace(tzinfo=None)
            local = moment.astimezone(ZoneInfo(zone))
            return local if clock == "zoned" else local.replace(tzinfo=None)

        rows = [
            {
                "user_id": self._id(kinds["user_id"], person),
                "device_id": self._id(kinds["device_id"], person * 7 % (self.people + 3)),
                "at": stored(moment) if rng.random() > 0.01 else None,
            }
            | columns
            for person, moment, columns in events
        ]
        rows += rng.sample(rows, len(rows) // 15)
        rng.shuffle(rows)
        self.tables[name] = rows
        at = {"date": pl.Date, "zoned": pl.Datetime("us", "UTC")}.get(clock, pl.Datetime("us"))
        self.types[name] = {"at": at} | {column: ID_TYPES[k] for column, k in kinds.items()}
        return keys

    def _padded(self, name):
        if name is None or self.rng.random() < 0.8:
            return name
        return self.rng.choice(["", " ", "\u3000"]) + name + self.rng.choice([" ", "\t\n", "\xa0"])

    def _exposures(self, experiments):
        rng, events = self.rng, []
        for experiment in experiments:
            arms = rng.choice([["a", "b"], ["a", "a", "b", COMPOSED]])
            if rng.random() < 0.5:
                experiments[experiment]["split"] = {
                    "a": 2,
                    "b": 1,
                    rng.choice(ODD): rng.choice([0, 1]),
                }
            for person in range(self.people):
                arm, moment = rng.choice(arms), self._moment(-1, DAYS - 2)
                for _ in range(rng.choice([0, 1, 1, 2, 3, 4])):
                    variant = arm if rng.random() < 0.9 else rng.choice([*arms, None, ""])
                    variant = variant if rng.random() < 0.88 else rng.choice(ODD)
                    if variant == COMPOSED and rng.random() < 0.5:
                        variant = DECOMPOSED
                    columns = {
                        "experiment": experiment,
                        "variant": self._padded(variant),
                        "plan": self._padded(
                            rng.choice([None, "", "basic", "basic", COMPOSED, DECOMPOSED])
                        ),
                        "city": rng.choice([None, *(f"c{n}" for n in range(self.cities))]),
                        "tier": rng.choice([None, 0, 1, 1, 1, 2, 2]),
                    }
                    events.append((person, moment, columns))
                    self.entries.setdefault(person, []).append(moment)
                    moment = moment if rng.random() < 0.3 else self._moment(-3, DAYS + 2)
        clock = rng.choice(["utc", "utc", "zoned", "local", "local", "date"])
        keys = {"experiment": "experiment", "variant": "variant"}
        keys["ignore_variants"] = rng.choice([[], ["false"], ["false", DECOMPOSED, "a"]])
        keys["dimensions"] = rng.choice([[], ["plan"], ["city"], ["plan", "city"]])
        return keys | self._table("exposures", events, clock)

    def _source(self, name):
        rng, events = self.rng, []
        rarity = 0.4 / self.people
        for person in range(self.people + 3):
            moment = self._moment(-8, DAYS + 2)
            for _ in range(rng.choice([0, 2, 6, 12, 20])):
                if (draw := rng.random()) < 0.4 and person in self.entries:  # on a period's edge
                    days = rng.choice([-5, -3, -1, 0, 0, 0.5, 1, 1.5, 2, 3, 4])
                    days = rng.choice([-112, -28, -7]) if rng.random() < self.old_share else days
                    moment = rng.choice(self.entries[person]) + timedelta(days)
                    moment += rng.choice([-1, 0, 0, 1]) * TICK
                elif draw < 0.9:
                    moment = self._moment(-130 if rng.random() < self.old_share else -8, DAYS + 2)
                # Quarters add up exactly, so whether a total is zero never rests on rounding.
                amount = rng.choice([None, 0.0, 5.0, -5.0, *[rng.randrange(-20, 200) / 4] * 5])
                bad = rng.choice([math.nan, math.inf, -math.inf])
                columns = {
                    "amount": amount,
                    "wild": 1e18 if rng.random() < rarity else amount,
                    "spoilt": bad if rng.random() < rarity else amount,
                    "items": rng.choice([None, 0, 1, 2, 3, 70_001]),
                    "kind": rng.choice([None, "x", "x", "x", "y", "Y", "z", "", " "]),
                }
                events.append((person, moment, columns))
        events.append((0, self._moment(-140, -139), dict.fromkeys(events[0][2])))
        clocks = ["date", "declared"] if name == "totals" else ["utc", "zoned", "local"]
        return self._table(name, events, rng.choice(clocks))

    def _window(self, whole_days):
        rng = self.rng
        if rng.random() < 0.45:
            return {}
        window = {"window_days": rng.choice([1, 2, 3] if whole_days else [0.5, 1, 2, 3])}
        window["delay_days"] = rng.choice([0, 0, 1])
        return window | {"include_open": rng.random() < 0.35}

    def _caps(self):
        caps = {"cap_quantile": self.rng.choice([0.7, 0.95]), "floor_quantile": 0.2}
        return {key: share for key, share in caps.items() if self.rng.random() < 0.35}

    def _rows(self, *values):
        rng = self.rng
        keys = {
            "source": rng.choice(["orders", "orders", "visits", "totals"]),
            "value": rng.choice(values),
            "where": rng.choice([None, None, "kind = 'x'", "kind <> 'x'"]),
        }
        return {key: value for key, value in keys.items() if value}

    def _metrics(self):
        rng, metrics = self.rng, {}
        numbers = ("amount", "amount", "items", "wild", "spoilt")
        for n in range(3):
            for name, keys in {
                "sum": {"type": "mean"} | self._rows(None, *numbers),
                "max": {"type": "mean", "aggregate": "max"} | self._rows(*numbers),
                "distinct": {"type": "mean", "aggregate": "count_distinct"}
                | self._rows("kind", *numbers),
                "any": {"type": "proportion"} | self._rows(None, None, None, *numbers),
                "quantile": {"type": "quantile", "quantile": rng.choice([0.1, 0.5, 0.9])}
                | self._rows(*numbers),
            }.items():
                caps = self._caps() if keys["type"] == "mean" else {}
                metrics[f"{name}{n}"] = keys | caps | self._window(keys["source"] == "totals")
        parts = [name for name, keys in metrics.items() if keys["type"] != "quantile"]
        for n in range(4):
            steps = rng.choices(rng.sample(parts, 3), k=rng.choice([2, 3]))
            metrics[f"funnel{n}"] = {"type": "funnel", "steps": steps} | self._window(True)
            window, on_halves = self._window(True), rng.random() < 0.5
            ratio = {"type": "ratio"} | self._caps() | ({} if on_halves else window)
            for half in ("numerator", "denominator"):
                keys = metrics[rng.choice(parts)]
                keys = {key: keys[key] for key in keys if not key.endswith(("_days", "_open"))}
                metrics[f"{half}{n}"] = keys | (window if on_halves else {})
                ratio[half] = f"{half}{n}"
            metrics[f"ratio{n}"] = ratio
        return metrics

    def _formulas(self, experiments, metrics):
        """On a term from each source, and on each other, in a ratio and as a covariate."""
        rng, sources = self.rng, self.rng.sample(["orders", "visits", "totals"], 3)
        for name, source in zip(("gross", "returned", "other"), sources, strict=True):
            rows = self._rows(None, "amount", "amount", "spoilt") | {"source": source}
            metrics[name] = {"type": "mean"} | rows
        metrics["other"] |= rng.choice([{}, {"value": "items", "aggregate": "max"}])
        metrics["net"] = {"type": "mean", "formula": "gross - returned / 2"} | self._caps()
        metrics["nested"] = {"type": "mean", "formula": "-2 * (other - net)"} | self._window(True)
        metrics["margin"] = {"type": "ratio", "numerator": "net", "denominator": "gross"}
        metrics["margin"] |= self._caps() | {"covariates": ["nested"]}
        for keys in experiments.values():
            keys["metrics"] += rng.sample(["net", "nested", "margin"], 2)
            keys["novelty_metrics"] += keys["metrics"][-1:]

    def _later_entries(self, experiments, metrics):
        """A restart of the first experiment, and some triggers and holdouts."""
        rng, first = self.rng, experiments[self.names[0]]
        start = self.first + timedelta(3)
        experiments["again"] = {key: first[key] for key in first if key != "end_date"}
        experiments["again"] |= {"key": self.names[0], "start_date": start}
        triggers = [n for n, m in metrics.items() if "source" in m and m["type"] != "quantile"]
        for keys in experiments.values():
            if rng.random() < 0.35:
                keys["trigger"] = rng.choice(triggers)
            if "end_date" not in keys and rng.random() < 0.35:
                keys |= {"kind": "holdout", "measure_from": start + timedelta(rng.randrange(3))}

    def _name_covariates(self, metrics):
        usable = [name for name, m in metrics.items() if m["type"] not in ("quantile", "funnel")]
        for name, keys in metrics.items():
            if keys["type"] != "quantile":
                others = [other for other in usable if other != name]
                keys["covariates"] = self.rng.sample(others, self.rng.choice([0, 1, 2]))


class Ramped(Dirty):
    """Ramps, sticky or not, and bandits. The rows follow no split, which only the checks mind."""

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.rng
        for number, keys in enumerate(self.config["experiments"].values()):
            keys.pop("split", None)
            if (seed + number) % 3 == 0:
                keys["split"] = "adaptive"
                keys.pop("trigger", None)
                keys.pop("measure_from", None)
                continue
            later = sorted(rng.sample(range(1, 2 * DAYS), rng.choice([1, 2, 4])))
            start = datetime.combine(keys["start_date"], time())
            begins = [start - timedelta(rng.choice([0, 2]))]
            begins += [start + timedelta(n // 2, hours=14.5 * (n % 2)) for n in later]
            others = rng.choice([(), ODD])
            splits = [{"a": 2, "b": 1} for _ in begins]
            for split in splits:
                split |= {name: rng.choice([0, 1]) for name in others}
            splits[-1][rng.choice("ab")] = int(len(splits) < 4)
            keys["phases"] = [{"from": b, "split": s} for b, s in zip(begins, splits, strict=True)]
            keys["sticky"] = rng.random() < 0.4 or "measure_from" in keys


class Linked(Dirty):
    """Sources that lack one type of id, a tangle of links, and attributes, timed or not."""

    def __init__(self, seed):
        super().__init__(seed)
        rng, config = self.rng, self.config
        clocks = ["utc", "utc", "zoned", "local", "date"]
        people = range(self.people + 3)

        def near_entry(person):
            if person not in self.entries or rng.random() < 0.5:
                return self._moment(-130 if rng.random() < 0.1 else -4, DAYS)
            return rng.choice(self.entries[person]) + rng.choice([-1, 0, 1]) * TICK

        def rows(columns):
            return [
                (person, near_entry(person), {c: rng.choice(v) for c, v in columns.items()})
                for person in people
                for _ in range(rng.choice([0, 1, 1, 2, 3]))
            ]

        config["identities"] = self._table("links", rows({}), rng.choice(clocks))
        links = self.tables["links"]
        for link in rng.sample(links, len(links) // 3):  # shared devices, and one busy user
            column = rng.choice(["user_id", "device_id"])
            link[column] = rng.choice([links[0], rng.choice(links)])[column]
        columns = {
            "versions": {
                "channel": [None, "", "ads", " ads", "mail", COMPOSED, DECOMPOSED],
                "age": [None, math.nan, math.inf, *(n / 4 for n in range(-3, 9))],
            },
            "today": {"status": [None, "new", "old", "Old"]},
        }
        config["attributes"] = {
            name: self._table(name, rows(own), rng.choice(clocks)) | {"columns": list(own)}
            for name, own in columns.items()
        }
        today = config["attributes"]["today"]
        config["attributes"]["today"] = {key: today[key] for key in ("table", "unit", "columns")}
        for keys in (*config["sources"].values(), *config["attributes"].values()):
            if (lacks := rng.choice(["user", "device", None])) is not None:
                del keys["unit"][lacks]
                continue
            for row in self.tables[keys["table"]]:
                row |= {rng.choice(["user_id", "device_id"]): None} if rng.random() < 0.5 else {}
        for name in self.names:
            keys = config["experiments"][name]
            keys["unit_type"] = rng.choice(["user", "device", "device"])
            keys["covariates"] = rng.sample(["channel", "age", "tier", "plan", "city"], 3)
            if rng.random() < 0.7:
                keys["dimensions"] = rng.sample(["channel", "status", "tier", "plan"], 2)


class Clustered(Dirty):
    """By city. Variants take no heed of cities, which only the checks mind."""

    def __init__(self, seed):
        super().__init__(seed)
        self.config["exposures"]["dimensions"] = self.rng.choice([["city"], ["plan", "city"]])
        for keys in list(self.config["experiments"].values())[::2]:
            keys.pop("trigger", None)
            keys |= {"cluster": "city", "cuped": self.rng.choice(["classic", "classic", "multi"])}


class Scattered(Dirty):
    """The oracle's one table of exposures is dealt out to three, each of its own shape."""

    def shop(self, folder):
        shop, keys = super().shop(folder), self.config["exposures"]
        [(clock,)] = shop.sql('select typeof("at") from exposures limit 1')
        keys = keys | {"daily": clock == "DATE"}
        time, stamp = "stamp", '"at"'
        if "timezone" not in keys and clock.startswith("TIMESTAMP"):
            epoch = self.rng.choice(["us", "ns"])
            time, stamp = {"column": "stamp", "epoch": epoch}, f'epoch_{epoch}("at")'
        share = self.rng.randrange(3)
        lone = f"experiment collate \"binary\" = 'two' and rowid % 3 <> {share}"
        shop.sql(
            f"""
            create table lone as select * exclude (experiment) from exposures where {lone};
            create table web as from exposures where not ({lone}) and rowid % 2 = 0;
            create table events as
            select kind, {stamp} as stamp, {{'user': user_id, 'device': device_id}} as ids,
                [{{'k': 'test', 'v': experiment}}, {{'k': 'arm', 'v': variant}}] as params,
                {{'city': city}} as geo, plan, tier::double as tier
            from (from exposures where not ({lone}) and rowid % 2 = 1),
                unnest(['shown', 'clicked']) as kinds(kind);
            drop table exposures
            """
        )
        parameter = "list_filter(params, lambda p: p.k = '{}')[1].v".format
        nested = {
            "table": "events",
            "where": "kind = 'shown'",
            "derived": {"city": "geo.city"},
            "unit": {"device": "ids.device", "user": "ids.user"},
            "time": time,
            "experiment": parameter("test"),
            "variant": parameter("arm"),
            "dimensions": [],
        }
        tables = [{"table": "web"}, nested, {"table": "lone", "experiment": "'two'"}]
        shop.config["exposures"] = [keys | own for own in tables]
        return shop


class Crowd(Dirty):
    """One experiment, with enough units for `multi` to take all covariates of the PLAIN metrics."""

    sizes, names, old_share = (1350,), ("one",), 0.3

    def __init__(self, seed):
        super().__init__(seed)
        metrics, keys = self.config["metrics"], self.config["experiments"]["one"]
        drawn = self.rng.sample([n for n, m in metrics.items() if m["type"] != "quantile"], 3)
        metrics |= {name: plain | {"covariates": ["visits"]} for name, plain in PLAIN.items()}
        metrics["visits"] = {"type": "mean", "source": "visits"}
        self.config["experiments"].clear()
        self.config["experiments"]["one"] = {
            "start_date": keys["start_date"],
            "unit_type": "user",
            "cuped": "multi",
            "primary_metric": "spend",
            "metrics": [*PLAIN, *drawn, "nested", "margin"],
            "novelty_metrics": [],
        } | ({"pre_period_days": 5} if seed % 2 else {})


class LinkedRamps(Linked, Ramped):
    """Who was exposed first, and when, depends on each phase's arms."""


class LinkedClusters(Linked, Clustered):
    """By city or by an attribute, which may come through links too."""

    def __init__(self, seed):
        super().__init__(seed)
        cities = [None, *(f"r{n}" for n in range(14))]
        for row in self.tables["versions"]:
            row["region"] = self.rng.choice(cities)
        self.types["versions"]["region"] = pl.String
        self.config["attributes"]["versions"]["columns"].append("region")
        self.config["experiments"]["three"]["cluster"] = "region"


class LinkedCrowd(Linked, Crowd):
    """Enough units for the traits' slopes too."""

    sizes = (1500,)

    def __init__(self, seed):
        super().__init__(seed)
        keys = self.config["experiments"]["one"]
        keys |= {"metrics": ["visits", "price"], "covariates": ["age", "channel", "city", "tier"]}
