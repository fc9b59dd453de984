"""What the warehouse holds, summarised by day: enough to tell what changed without reading it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from abstats.arrays import Array, Floats, Ints
from abstats.config.calendar import Grain
from abstats.config.metrics import Column

EXPOSURES = "[exposures]"  # stands where a source's name would
BEFORE_ALL = -(2**30)  # a day before every other
GAP_HISTORY_DAYS = 28  # days before an experiment from which a source's usual gaps are learnt


def digest(*values: Any) -> str:
    """A short stable fingerprint of anything that JSON can hold."""
    text = json.dumps(values, sort_keys=True, default=str)
    return blake2b(text.encode(), digest_size=8).hexdigest()


def column_key(unit_column: str, column: Column) -> str:
    return digest(unit_column, column.value, column.where, column.distinct)


@dataclass(frozen=True)
class Stream:
    """One source's rows, or one experiment's exposures, on each day that has any."""

    source: str
    experiment: str | None
    origin: str  # a fingerprint of the table, query or file name, and of how its days are cut
    span: range  # the days that were looked at
    grain: Grain
    days: Ints
    rows: Ints
    first: Ints  # the earliest and the latest row's time, on the table's own clock
    last: Ints
    fingerprints: dict[str, Array]  # sums of row hashes, modulo 2**64, by what was hashed
    columns: Sequence[Column] = ()  # of a source, those that were fingerprinted, in a fixed order
    totals: dict[Column, Floats] = field(default_factory=dict)  # of the finite values of all rows

    @property
    def daily(self) -> bool:
        return self.grain.daily

    @cached_property
    def _running(self) -> dict[str, Array]:
        zero = np.zeros(1, np.uint64)
        return {key: np.r_[zero, sums.cumsum()] for key, sums in self.fingerprints.items()}

    def count(self, first_day: int, stop_day: int) -> int:
        return int(self.rows[(self.days >= first_day) & (self.days < stop_day)].sum())

    def within(self, days: range) -> slice:
        """The positions of those of its days that are among these."""
        return slice(*np.searchsorted(self.days, [days.start, days.stop]))

    def digest(self, days: range) -> str:
        """A fingerprint of all that is known of the rows on these days."""
        own = self.within(days)
        keys = [EXPOSURES] if self.experiment else self.fingerprints  # not the attributes
        sums = {key: self.fingerprints[key][own].tolist() for key in keys}
        return digest(self.origin, self.days[own].tolist(), self.rows[own].tolist(), sums)

    def total(self, column: Column, first_day: int, last_days: Ints) -> Floats:
        """For each of `last_days`, the column's total from `first_day` to it."""
        later = self.days >= first_day
        running = np.r_[0, self.totals[column][later].cumsum()]
        return running[np.searchsorted(self.days[later], last_days, side="right")]

    def fingerprint(self, key: str, first_day: int, last_days: Ints) -> Array:
        """For each of `last_days`, a number that changes with any row from `first_day` to it."""
        running = self._running[key]
        before = running[np.searchsorted(self.days, first_day)]
        return running[np.searchsorted(self.days, last_days, side="right")] - before


class Attribute(NamedTuple):
    key: str  # among the fingerprints of the exposures, on the day that each unit entered
    untimed: bool


@dataclass(frozen=True)
class Exposures:
    stream: Stream
    variants: list[str]  # as the warehouse spells them
    incomplete: Ints  # for each of the stream's days, its rows with no unit or no variant
    untimed: int
    excluded: int  # a fingerprint of what exclude_units returns
    attributes: tuple[Attribute, ...] = ()


@dataclass
class Survey:
    """Everything that the planner knows of the warehouse, for one batch of experiments."""

    exposures: dict[str, Exposures] = field(default_factory=dict)
    sources: dict[str, Stream] = field(default_factory=dict)
    experiment_faults: dict[str, str] = field(default_factory=dict)
    column_faults: dict[Column, str] = field(default_factory=dict)
    scheme: str = ""  # fingerprints can be compared only with those made under the same one

    @property
    def streams(self) -> list[Stream]:
        return [*(own.stream for own in self.exposures.values()), *self.sources.values()]
