"""Fingerprints of all that a part of a day's results is computed from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from abstats.arrays import Array, Floats, Ints
from abstats.config.calendar import NEVER
from abstats.config.experiments import Experiment, closing, day_before
from abstats.config.id_types import id_columns
from abstats.config.metrics import Metric
from abstats.config.project import Project
from abstats.incremental import definitions
from abstats.incremental.ledger import Look
from abstats.incremental.losses import Loss, Review, attribute_sources
from abstats.warehouse.demand import days_needed
from abstats.warehouse.streams import (
    BEFORE_ALL,
    EXPOSURES,
    GAP_HISTORY_DAYS,
    Stream,
    Survey,
    column_key,
    digest,
)


class Fingerprint(NamedTuple):
    definition: str
    exposures: int
    sources: int
    history_rows: int  # from before the start
    scheme: str
    untimed: int = 0  # the attributes that have no time

    def stands_for(self, now: "Fingerprint") -> bool:
        """What was computed with more history stands. What was computed with less does not."""
        alike = now._replace(history_rows=self.history_rows) == self
        return alike and now.history_rows <= self.history_rows


class Dependence(NamedTuple):
    source: str
    keys: list[str]  # of its fingerprints
    days: range


BLANK = Fingerprint("", 0, 0, 0, "")  # matches nothing, so a part that carries it is computed again


def earliest_day(experiment: Experiment, exposures: Stream) -> int:
    """The day of the first exposure, or the start if that is earlier."""
    return min([experiment.first_day, *exposures.days[:1].tolist()])


def source_days(
    project: Project, experiment: Experiment, metric: Metric, exposures: Stream, as_of: int
) -> range:
    """The days of its sources that a metric's row for `as_of` depends on."""
    # One more day, since a pre-period counts hours and a clock change can shorten a day.
    before = max(experiment.pre_period_days(metric) + 1, GAP_HISTORY_DAYS)
    last = day_before(closing(metric, experiment.stop), project.calendar)
    return range(earliest_day(experiment, exposures) - before, min(as_of, last) + 1)


def trigger_days(experiment: Experiment, exposures: Stream, as_of: int) -> range:
    """The days of its trigger's source that the entries and checks of `as_of` depend on."""
    first = earliest_day(experiment, exposures) - GAP_HISTORY_DAYS
    return range(first, min(as_of, experiment.end_day) + 1)


@dataclass(frozen=True)
class Inputs:
    """One experiment's view of the survey."""

    project: Project
    experiment: Experiment
    survey: Survey
    looks: Mapping[str, Look]  # by source
    review: Review
    cut: int | None  # the late day on which its tables began, when abstats first saw them
    _populations: dict[int, tuple[str, int]] = field(default_factory=dict)

    @property
    def exposures(self) -> Stream:
        return self.survey.exposures[self.experiment.name].stream

    def fault(self, metric: Metric | None = None) -> str | None:
        needed = filter(None, (self.experiment.trigger, metric))
        faults = (self.survey.column_faults.get(c) for one in needed for c in one.columns)
        own = self.survey.experiment_faults.get(self.experiment.name)
        return own or next(filter(None, faults), None)

    def days_read(self, metric: Metric, as_of: int) -> range:
        exposures = self.looks[EXPOSURES].unpurged
        return source_days(self.project, self.experiment, metric, exposures, as_of)

    def dependences(self, metric: Metric, as_of: int) -> Iterator[Dependence]:
        """All that the metric's row for `as_of` takes from sources, its trigger's rows too."""
        needs = [(metric, self.days_read(metric, as_of))]
        if trigger := self.experiment.trigger:
            exposures = self.looks[EXPOSURES].unpurged
            needs.append((trigger, trigger_days(self.experiment, exposures, as_of)))
        for one, days in needs:
            for name in one.sources:
                yield Dependence(name, self._keys(one, name), days_needed(name, days))

    def _keys(self, metric: Metric, source: str) -> list[str]:
        tables = self.project.keys
        ids = id_columns(tables.sources[source], self.experiment.unit_type, tables)
        return [column_key(str(ids), c) for c in metric.columns if c.source == source]

    @property
    def losses(self) -> Mapping[str, Loss]:
        return self.review.losses

    def loss(self, metric: Metric | None = None) -> Loss | None:
        """A large loss in the exposures, attributes, or a source of the trigger or the metric."""
        sources = [EXPOSURES, *attribute_sources(self.experiment), *self.experiment.entry_sources]
        sources += metric.sources if metric else ()
        return next(filter(None, map(self.losses.get, sources)), None)

    def metric_fingerprints(self, metric: Metric, days: Ints) -> list[Fingerprint]:
        dependences = list(self.dependences(metric, int(days[-1])))
        grains = {name: self.survey.sources[name].grain for name, _, _ in dependences}
        definition = definitions.measurement(self.project, self.experiment, metric, grains)
        sums, history = np.zeros(len(days), np.uint64), 0
        for name, keys, read in dependences:
            history += self.survey.sources[name].count(read.start, self.experiment.first_day)
            for key in keys:
                sums += self._sums(name, key, read.start, np.minimum(days, read[-1]))
        return self._fingerprints(definition, days, sums, history)

    def whole_total(self, metric: Metric, days: Ints) -> Floats:
        """By each day, the sum of a metric over all rows on the days that it counts, whoever's."""
        experiment, sources = self.experiment, self.survey.sources
        first = experiment.measured_day + int(metric.window.delay if metric.window else 0)
        last = np.minimum(days, self.days_read(metric, int(days[-1]))[-1])
        totals = [sources[c.source].total(c, first, last) for c, _ in metric.measures]
        return np.dot(metric.weights[0], totals) if metric.weights else totals[0]

    def verdict_fingerprints(self, days: Ints, prior: int) -> list[Fingerprint]:
        definition = definitions.verdict(self.experiment) | {"cut": self.cut}
        priors = np.full(len(days), prior, np.uint64)
        return self._fingerprints(definition, days, priors, with_shares=True)

    def population_fingerprint(self, day: int) -> tuple[str, int]:
        if day not in self._populations:
            [found] = self._fingerprints({}, np.array([day]), np.zeros(1, np.uint64))
            self._populations[day] = found.definition, found.exposures
        return self._populations[day]

    def _sums(self, source: str, key: str, first_day: int, last_days: Ints) -> Array:
        """Losing the oldest days from before the start leaves these as they were."""
        look, start = self.looks[source], self.experiment.first_day
        before = look.unpurged.fingerprint(key, first_day, np.array([start - 1]))
        return before + look.stream.fingerprint(key, start, last_days)

    def _fingerprints(
        self,
        definition: definitions.Definition,
        days: Ints,
        sources: Array,
        history: int = 0,
        with_shares: bool = False,
    ) -> list[Fingerprint]:
        end, stop, calendar = self.experiment.end_day, self.experiment.stop, self.project.calendar
        whole = end if stop == NEVER else calendar.day_of(stop) - 1
        if self.experiment.keys.switchback:  # the end closes the last day's periods
            whole = min(whole, end - 1)
        population = definitions.population(self.project, self.experiment, self.exposures.daily)
        # Setting or moving the end leaves the whole days before it as they were.
        turns = sorted({whole + 1, *(phase.first_day for phase in self.experiment.phases)})
        digests = [
            digest(
                population,
                definition,
                definitions.design(self.experiment, day, with_shares),
                stop if day > whole else None,
            )
            for day in turns
        ]
        since = np.searchsorted(turns, days, "right") - 1
        exposures = self._sums(EXPOSURES, EXPOSURES, BEFORE_ALL, np.minimum(days, end))
        surveyed = self.survey.exposures[self.experiment.name]
        exposures += np.uint64((surveyed.excluded + surveyed.untimed) % 2**64)
        history += self.exposures.count(BEFORE_ALL, self.experiment.first_day)
        untimed = np.zeros(len(days), np.uint64)
        for column in surveyed.attributes:
            sums = untimed if column.untimed else exposures
            sums += self._sums(EXPOSURES, column.key, BEFORE_ALL, np.minimum(days, end))
        scheme = self.survey.scheme
        return [
            Fingerprint(digests[turn], own, other, history, scheme, today)
            for turn, own, other, today in zip(
                *(a.tolist() for a in (since, exposures, sources, untimed)), strict=True
            )
        ]
