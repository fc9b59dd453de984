"""Deleted rows. A purge cannot be told from a correction or half a load, so size decides.

Each experiment has a tally of each table that it uses: for each of its days, the most distinct rows
that were ever seen. A small loss from that restates results. A large one holds them as they are.
For a table of attributes, it counts the units exposed on the day that had a row.
"""

from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from abstats.config.calendar import to_date
from abstats.config.experiments import Experiment
from abstats.warehouse.streams import EXPOSURES

# A loss is large if it is so many rows, and a share of all of them or most of one day's,
FEWEST_ROWS = 50
SHARE = 0.1
MOST_OF_A_DAY = 0.9
FEWEST_OF_ALL = 10  # or if it is every row, and there were so many.


def attribute_source(table: str) -> str:
    """What stands for a table of attributes where a source's name would."""
    return f"[attributes.{table}]"


def attribute_sources(experiment: Experiment) -> list[str]:
    return sorted({attribute_source(trait.table) for trait in experiment.traits if trait.table})


def is_attributes(source: str) -> bool:
    return source.startswith("[attributes.")


def table_name(source: str) -> str:
    return source[1:-1] if source == EXPOSURES or is_attributes(source) else source


class Day(NamedTuple):
    """One day of a table, as it is now."""

    rows: int
    distinct: int
    fingerprint: int


class Seen(NamedTuple):
    origin: str  # a fingerprint of the keys that say which rows and days these are
    first_origin: str  # the same as format 1 made it
    span: range  # the days that were counted
    days: Mapping[int, Day]


class Count(NamedTuple):
    """One row of `row_counts`."""

    most: int
    rows: int
    fingerprint: int | None  # None if these are format 1's counts, with duplicates and missing ids

    def comparable(self, now: Day) -> int:
        return now.rows if self.fingerprint is None else now.distinct

    def after(self, now: Day) -> "Count":
        rows = self.comparable(now)
        if self.fingerprint is None and rows < (1 - SHARE) * self.most:
            return Count(self.most, rows, None)  # too few are left to tell how many were distinct
        most = self.most - (rows - now.distinct)
        return Count(max(most, now.distinct), now.distinct, now.fingerprint)


_NO_DAY, _NO_COUNT = Day(0, 0, 0), Count(0, 0, 0)


class Loss(NamedTuple):
    source: str
    first_day: int
    last_day: int
    lost: int
    most: int

    def __str__(self) -> str:
        first, last = to_date(self.first_day), to_date(self.last_day)
        days = f"on {first}" if first == last else f"from {first} to {last}"
        share = f"{self.lost:,} of the {self.most:,}"
        what = f"{share} rows that it had {days}"
        if is_attributes(self.source):
            what = f"the rows or links of {share} units that it described, counted on each day"
            what += f" that they were exposed, {days}"
        return (
            f"{table_name(self.source)} has lost {what}. Stored results are kept. Restore the rows,"
            " or pass --accept-deletions to restate from those that are left."
        )


@dataclass(frozen=True)
class Tally:
    origin: str
    days: Mapping[int, Count]

    def is_of(self, seen: Seen) -> bool:
        return self.origin in (seen.origin, seen.first_origin)

    def after(self, seen: Seen) -> "Tally":
        counted = {day: old.after(now) for day, old, now in self._beside(seen)}
        return Tally(self.origin, {**self.days, **counted})

    def forgetting(self, days: Container[int]) -> "Tally":
        """With only the fact that these days once had rows remembered."""
        return Tally(self.origin, {d: _NO_COUNT if d in days else c for d, c in self.days.items()})

    def recounted(self, seen: Seen, was_held: bool) -> set[int]:
        """The days with more or fewer rows than the stored results were computed from."""
        return {
            day
            for day, old, now in self._beside(seen)
            for then in [old.most if was_held or old.fingerprint is None else old.rows]
            if old.comparable(now) != then or not self.is_of(seen)
        }

    def within(self, span: range) -> "Tally":
        return Tally(self.origin, {day: count for day, count in self.days.items() if day in span})

    def distance(self, seen: Seen) -> int:
        now = self.after(seen).days
        return sum(abs(count.rows - now[day].rows) for day, count in self.days.items())

    def _beside(self, seen: Seen) -> Iterator[tuple[int, Count, Day]]:
        for day in (day for day in self.days.keys() | seen.days.keys() if day in seen.span):
            yield day, self.days.get(day, _NO_COUNT), seen.days.get(day, _NO_DAY)


@dataclass(frozen=True)
class Stake:
    """The days on which an experiment's results depend, and what may happen to those."""

    exposed: range
    measured: range
    decided_through: int  # the newest day that was decided with no loss pending
    is_live: bool
    is_whole: bool = False  # every day is stored and it is due to be final, whatever its state says

    def span(self, source: str) -> range:
        return self.exposed if source == EXPOSURES or is_attributes(source) else self.measured

    def large_loss(self, source: str, tally: Tally) -> Loss | None:
        span = self.span(source)
        # The days that are stored are judged alone too, or new days would water a loss down.
        for last in (span.stop - 1, min(self.decided_through, span.stop - 1)):
            counts = {day: c for day, c in tally.days.items() if span.start <= day <= last}
            lost = {day: c.most - c.rows for day, c in counts.items() if c.most > c.rows}
            total, most = sum(lost.values()), sum(count.most for count in counts.values())
            whole_day = any(rows / counts[day].most >= MOST_OF_A_DAY for day, rows in lost.items())
            many = total >= FEWEST_ROWS and (total / most >= SHARE or whole_day)
            if many or total == most >= FEWEST_OF_ALL:
                had = sum(c.most for day, c in counts.items() if min(lost) <= day <= max(lost))
                return Loss(source, min(lost), max(lost), total, had)
        return None


class Review(NamedTuple):
    tallies: Mapping[str, Tally]  # by source
    losses: Mapping[str, Loss]  # the large ones, by source
    recounted: Mapping[str, set[int]]  # by source: see Tally.recounted


def review(
    stake: Stake,
    known: Mapping[str, Tally],
    seen: Mapping[str, Seen],
    used: Collection[str],
    accept: bool = False,
) -> Review:
    """Bring the tallies up to date. A table that could not be seen counts as it last was.

    `used` are the tables that the experiment reads today. It is held by a table that it no longer
    reads, if that has a large loss, since the stored rows from it could not be made again.
    """
    tallies = {s: tally for s, tally in known.items() if s in used or not accept}
    recounted = {}
    for source, fresh in seen.items():
        old = known.get(source, Tally(fresh.origin, {}))
        same, was_held = old.is_of(fresh), bool(stake.large_loss(source, old))
        recounted[source] = old.recounted(fresh, was_held)
        # Editing a live experiment's query is a correction, whatever it removes.
        if accept or (not same and stake.is_live and not stake.is_whole and not was_held):
            old, same = old.forgetting(old.days), True
        elif not same and not stake.large_loss(source, old.after(fresh)):
            old, same = old.forgetting(fresh.span), True
        new = old.after(fresh)
        tallies[source] = Tally(fresh.origin, new.days) if same else new
    found = (stake.large_loss(source, tally) for source, tally in sorted(tallies.items()))
    losses = {loss.source: loss for loss in found if loss}
    if EXPOSURES in losses:  # attributes are counted by their exposed units, which went with it
        losses = {source: loss for source, loss in losses.items() if not is_attributes(source)}
    if not losses and all(source in seen for source in used):
        tallies = {source: tallies[source] for source in used}
    return Review(tallies, losses, recounted)


def follow_renames(
    known: Mapping[str, Tally], seen: Mapping[str, Seen], defined: Collection[str]
) -> dict[str, Tally]:
    """The tally of a source that has left the config passes to the new one that is most like it."""
    tallies = dict(known)
    for old in sorted(known.keys() - {EXPOSURES, *defined}):
        heirs = [
            (not known[old].is_of(fresh), known[old].distance(fresh), source)
            for source, fresh in seen.items()
            if source not in tallies and source != EXPOSURES
            if is_attributes(source) == is_attributes(old)
        ]
        if heirs:
            tallies[min(heirs)[-1]] = tallies.pop(old)
    return tallies
