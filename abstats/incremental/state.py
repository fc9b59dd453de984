"""What earlier runs left in the result tables, as the planner needs it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from abstats.config.calendar import to_day
from abstats.config.experiments import NO_END, Experiment
from abstats.incremental.definitions import METHOD_VERSION, Definition
from abstats.incremental.fingerprints import Fingerprint
from abstats.incremental.ledger import Ledger
from abstats.incremental.losses import Count, Seen, Stake, Tally
from abstats.incremental.parts import VERDICT, Part
from abstats.incremental.request import Request
from abstats.store import schema
from abstats.store.store import Store
from abstats.warehouse.queries import Connection, fetch, render
from abstats.warehouse.streams import BEFORE_ALL, EXPOSURES

Row = dict[str, Any]

_LIFTS = (
    *("experiment", "as_of", "metric", "lift", "lift_se", "control_mean"),
    *("sequential_effect_se", "clusters", "sequential_df"),
)


class Done(NamedTuple):
    """One row of `computed`."""

    fingerprint: Fingerprint
    status: str
    method: int = METHOD_VERSION

    @property
    def is_good(self) -> bool:
        return self.status == "computed"


@dataclass(frozen=True)
class Stored:
    """What earlier runs left of one experiment."""

    row: Row = field(default_factory=dict)  # of `experiments`, with days as numbers
    parts: Mapping[tuple[Part, int], Done] = field(default_factory=dict)  # by part and day
    tallies: Mapping[str, Tally] = field(default_factory=dict)  # by source

    @cached_property
    def definition(self) -> Definition:
        return json.loads(self.row.get("definition", "{}"))

    @cached_property
    def days(self) -> set[int]:
        return {day for _, day in self.parts}

    def has_good(self, part: Part, day: int) -> bool:
        return (part, day) in self.parts and self.parts[part, day].is_good

    def stake(self, experiment: Experiment, day: int) -> Stake:
        first, end, last = experiment.first_day, experiment.end_day, experiment.last_day
        # Asking for an earlier day makes nothing live again.
        is_due = max(day, self.row.get("state_as_of", day)) >= experiment.final_day
        is_live = self.row.get("state") != "final" or not is_due
        is_whole = is_due and last == max(self.days, default=None)
        if not is_live:  # no edit of its dates can put a final experiment's stored days at risk
            first, last = min([first, *self.days]), max([last, *self.days])
            end = max(end, self.row["end_date"] or NO_END)
        decided = (day for day in self.days if self.has_good(VERDICT, day))
        through = max(decided, default=BEFORE_ALL)
        return Stake(range(first, end + 1), range(first, last + 1), through, is_live, is_whole)


@dataclass(frozen=True)
class State:
    ledger: Ledger
    experiments: Mapping[str, Row]  # with days as numbers
    computed: pl.DataFrame
    row_counts: pl.DataFrame
    lifts: pl.DataFrame  # see sql/store/history.sql
    last_run: int | None

    @classmethod
    def empty(cls) -> "State":
        computed, counts = (
            schema.frame(table).cast({pl.Date: pl.Int32}) for table in ("computed", "row_counts")
        )
        lifts = schema.frame("results").select(_LIFTS)
        return cls(Ledger(schema.frame("source_days")), {}, computed, counts, lifts, None)

    @classmethod
    def load(cls, store: Store) -> "State":
        with store.reading_any() as connection:
            return cls._from(connection) if connection else cls.empty()

    @classmethod
    def _from(cls, connection: Connection) -> "State":
        queries = ("from experiments", render("store/computed"), "from row_counts")
        experiments, computed, counts = (
            fetch(connection, query).cast({pl.Date: pl.Int32}) for query in queries
        )
        last_run = fetch(connection, render("store/last_run")).item()
        return cls(
            Ledger(fetch(connection, "from source_days")),
            {row["experiment"]: row for row in experiments.iter_rows(named=True)},
            computed,
            counts,
            fetch(connection, render("store/history", columns=_LIFTS)),
            last_run and to_day(last_run),
        )

    def is_closed(self, experiment: str) -> bool:
        """Whether it was final, with every day done."""
        row = self.experiments.get(experiment)
        return row is not None and row["state"] == "final" and row["complete"]

    def lacks_days(self, experiments: Sequence[Experiment], request: Request) -> bool:
        """Whether there is work to do, whatever the warehouse turns out to hold."""
        days = dict(self.computed.group_by("experiment").agg(pl.max("as_of")).rows())
        return request.force or any(days.get(e.name, 0) < request.days(e)[-1] for e in experiments)

    def stored(self, names: Sequence[str]) -> dict[str, Stored]:
        own = pl.col("experiment").is_in(names)
        parts: dict[str, dict[tuple[Part, int], Done]] = {name: {} for name in names}
        columns = ("experiment", "as_of", "part", "status", "method", *Fingerprint._fields)
        for name, day, part, status, method, *rest in self.computed.filter(own)[columns].rows():
            parts[name][Part.from_stored(part), day] = Done(Fingerprint(*rest), status, method)
        tallies: dict[str, dict[str, Tally]] = {name: {} for name in names}
        for key, rows in self.row_counts.filter(own).group_by("experiment", "source"):
            tallies[key[0]][key[1]] = _tally(rows["origin"][0], rows)
        return {n: Stored(self.experiments.get(n, {}), parts[n], tallies[n]) for n in names}

    def others_tally(self, seen: Seen) -> Tally:
        """The most that any experiment has seen in a source, for one that is new to it."""
        rows = self.row_counts.filter(
            pl.col("source") != EXPOSURES, pl.col("origin").is_in([seen.origin, seen.first_origin])
        )
        return _tally(seen.origin, rows.sort("most").unique("day", keep="last"))

    def counted(self, origins: Sequence[str]) -> dict[int, int]:
        """The distinct rows of the days that have been counted, by their fingerprint."""
        rows = self.row_counts.filter(pl.col("origin").is_in(origins))
        return dict(rows.select("fingerprint", "rows").drop_nulls().rows())


def _tally(origin: str, rows: pl.DataFrame) -> Tally:
    counts = rows.select("day", *Count._fields).iter_rows()
    return Tally(origin, {day: Count(*count) for day, *count in counts})
