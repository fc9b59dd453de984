"""Looking at the warehouse for a batch of experiments: fingerprints, and whether rows were lost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from abstats.config.errors import ConfigError
from abstats.config.experiments import Experiment
from abstats.config.id_types import id_columns
from abstats.config.metrics import LINKS, Column
from abstats.config.project import Project
from abstats.errors import AbstatsError, TransientError
from abstats.incremental.definitions import METHOD_VERSION
from abstats.incremental.fingerprints import Inputs, source_days, trigger_days
from abstats.incremental.ledger import Look
from abstats.incremental.losses import (
    Day,
    Seen,
    Stake,
    attribute_source,
    attribute_sources,
    follow_renames,
    review,
)
from abstats.incremental.request import Request
from abstats.incremental.state import State, Stored
from abstats.warehouse.attributes import survey_traits
from abstats.warehouse.demand import demands
from abstats.warehouse.described import count_described
from abstats.warehouse.distinct import count_distinct
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.streams import EXPOSURES, Stream, Survey, column_key, digest
from abstats.warehouse.survey import hash_probe, rows_before, survey_exposures, survey_source

_LATE_DAYS = 2  # tables that begin together, more than this long after the start, were cut


@dataclass(frozen=True)
class _Subject:
    experiment: Experiment
    stored: Stored
    stake: Stake
    used: list[str]  # the tables that it reads
    watched: list[str]  # the exposures, and the sources that it reads or has a tally of

    def days(self, source: str, through: int) -> range:
        span = self.stake.span(source)
        return range(span.start, min(span.stop, through + 1))


def look(
    warehouse: Warehouse,
    batch: Sequence[Experiment],
    beside: Sequence[Experiment],
    request: Request,
    state: State,
    stored: Mapping[str, Stored],
) -> list[Inputs]:
    """For the batch and then those beside it, of which only the exposures are looked at."""
    project, day = warehouse.project, request.day
    subjects = [_subject(project, e, stored[e.name], day) for e in batch]
    subjects += [
        _Subject(e, stored[e.name], stored[e.name].stake(e, day), [EXPOSURES], [EXPOSURES])
        for e in beside
    ]
    survey = _survey_exposures(warehouse, [*batch, *beside], day)
    exposures = {n: state.ledger.look(e.stream, survey.scheme) for n, e in survey.exposures.items()}
    needs = (
        need
        for one in subjects[: len(batch)]
        if one.experiment.name in exposures
        for need in _needs(project, one, exposures[one.experiment.name], request)
    )
    for name, (columns, span) in demands(needs).items():
        found, faults = survey_source(warehouse, columns, batch[0].unit_type, span)
        survey.column_faults |= faults
        survey.sources |= {name: found} if found else {}
    sources = {name: state.ledger.look(s, survey.scheme) for name, s in survey.sources.items()}

    # A dry run records no tally, and with none stored it can find no loss.
    idle = request.dry_run and state.row_counts.is_empty()
    seen = {} if idle else _count(warehouse, subjects, survey, state, day)
    counted = [one for one in subjects[: len(batch)] if one.experiment.name in seen]
    for table in project.keys.attributes:
        try:
            _count_attributes(warehouse, table, counted, seen, state, day)
        except AbstatsError as error:  # one that is only watched counts as it last was
            if any(attribute_source(table) in one.used for one in counted):
                raise TransientError(str(error)) from None
    defined = [*project.keys.sources, *map(attribute_source, project.keys.attributes)]
    inputs = []
    for index, one in enumerate(subjects):
        name = one.experiment.name
        own = seen.get(name, {})
        known = follow_renames(one.stored.tallies, own, defined)
        for source in own.keys() - {EXPOSURES, *known}:
            others, span = state.others_tally(own[source]), one.stake.span(source)
            known[source] = others.within(span)
        reviewed = review(one.stake, known, own, one.used, request.accept_deletions)
        looks = sources | ({EXPOSURES: exposures[name]} if name in exposures else {})
        cut = _cut(warehouse, one, looks) if index < len(batch) else None
        inputs.append(Inputs(project, one.experiment, survey, looks, reviewed, cut))
    return inputs


def _subject(project: Project, experiment: Experiment, stored: Stored, day: int) -> _Subject:
    used = experiment.sources
    former = [
        name
        for name, keys in project.keys.sources.items()
        if name in stored.tallies and name not in used
        if any(id_columns(keys, experiment.unit_type, project.keys))
    ]
    watched, used = [EXPOSURES, *used, *former], [EXPOSURES, *used, *attribute_sources(experiment)]
    return _Subject(experiment, stored, stored.stake(experiment, day), used, watched)


def _survey_exposures(warehouse: Warehouse, experiments: Sequence[Experiment], day: int) -> Survey:
    try:
        exposures, faults = survey_exposures(warehouse, experiments, day)
    except ConfigError:
        raise
    except AbstatsError as error:  # without the exposure table nothing can be done
        raise ConfigError(str(error)).in_file(warehouse.project.path) from None
    scheme = digest(METHOD_VERSION, hash_probe(warehouse))
    survey = Survey(exposures, experiment_faults=faults, scheme=scheme)
    survey_traits(warehouse, experiments, survey, day)
    return survey


def _needs(
    project: Project, one: _Subject, exposures: Look, request: Request
) -> Iterator[tuple[list[Column], range]]:
    experiment, last = one.experiment, request.days(one.experiment)[-1]
    for metric in experiment.metrics.values():
        yield metric.columns, source_days(project, experiment, metric, exposures.unpurged, last)
    if experiment.trigger:
        yield experiment.trigger.columns, trigger_days(experiment, exposures.unpurged, last)
    for source in one.watched[1:]:
        yield [Column(source)], one.days(source, request.day)


def _count(
    warehouse: Warehouse, subjects: Sequence[_Subject], survey: Survey, state: State, through: int
) -> dict[str, dict[str, Seen]]:
    """By experiment and table. Only the days that have not been counted as they are take a scan."""
    found: dict[str, dict[str, Seen]] = {}
    surveyed = [one for one in subjects if one.experiment.name in survey.exposures]
    for source in (EXPOSURES, *survey.sources):
        if not (users := [one for one in surveyed if source in one.watched]):
            continue
        table = warehouse.exposures if source == EXPOSURES else warehouse.source(source)
        unit = str(warehouse.ids(table, users[0].experiment.unit_type))
        key = EXPOSURES if source == EXPOSURES else column_key(unit, Column(source))
        streams = [
            survey.sources.get(source) or survey.exposures[one.experiment.name].stream
            for one in users
        ]
        if key not in streams[0].fingerprints:
            continue
        # Nothing detected from the rows goes in, or emptying a table would pass for an edit.
        clock = table.keys.time, table.keys.timezone, table.keys.daily, warehouse.project.calendar
        origin = digest(source == EXPOSURES, table.keys.selection, unit, clock)
        origins = [_keyed(origin, source, one.experiment) for one in users]
        spans = [one.days(source, through) for one in users]
        days = [_days(stream, key, span) for stream, span in zip(streams, spans, strict=True)]
        counted = state.counted(origins)
        new = {
            (stream.experiment or "", day): now
            for stream, own in zip(streams, days, strict=True)
            for day, now in own.items()
            if now.fingerprint not in counted
        }
        if new:
            experiments, rows = [one.experiment for one in users], {k: new[k].rows for k in new}
            distinct = count_distinct(warehouse, source, experiments, rows)
            counted |= {new[key].fingerprint: count for key, count in distinct.items()}
        for one, origin, stream, span, own in zip(
            users, origins, streams, spans, days, strict=True
        ):
            own = {day: now._replace(distinct=counted[now.fingerprint]) for day, now in own.items()}
            seen = Seen(origin, stream.origin, span, own)
            found.setdefault(one.experiment.name, {})[source] = seen
    return found


def _count_attributes(
    warehouse: Warehouse,
    name: str,
    subjects: Sequence[_Subject],
    seen: dict[str, dict[str, Seen]],
    state: State,
    through: int,
) -> None:
    """Add one table of attributes to what was seen."""
    source, keys = attribute_source(name), warehouse.project.keys
    users = [one for one in subjects if source in one.used or source in one.stored.tallies]
    spans = {one.experiment.name: one.days(source, through) for one in users}
    if not (edges := [day for span in spans.values() if span for day in (span.start, span.stop)]):
        return
    table, experiments = keys.attributes[name], [one.experiment for one in users]
    if not any(ids := id_columns(table, experiments[0].unit_type, keys)):
        return
    tables = [table] if ids.own else [table, keys.sources[LINKS]]
    read = [(t.selection, t.unit, t.time, t.timezone, t.daily) for t in tables]
    days: dict[str, dict[int, Day]] = {experiment: {} for experiment in spans}
    origins = {experiment: digest(seen[experiment][EXPOSURES].origin, read) for experiment in spans}
    whole, counted = range(min(edges), max(edges)), state.counted(list(origins.values()))
    for experiment, day, units, own in count_described(
        warehouse, name, experiments, whole, counted
    ):
        if day in spans[experiment]:
            days[experiment][day] = Day(units, units, own)
    for experiment, origin in origins.items():
        seen[experiment][source] = Seen(origin, origin, spans[experiment], days[experiment])


def _keyed(origin: str, source: str, experiment: Experiment) -> str:
    """Another key picks other exposures, as another query does."""
    is_keyed = source == EXPOSURES and experiment.key != experiment.name
    return digest(origin, experiment.key) if is_keyed else origin


def _days(stream: Stream, key: str, span: range) -> dict[int, Day]:
    columns = (a.tolist() for a in (stream.days, stream.rows, stream.fingerprints[key]))
    return {
        day: Day(rows, rows, sums) for day, rows, sums in zip(*columns, strict=True) if day in span
    }


def _cut(warehouse: Warehouse, one: _Subject, looks: Mapping[str, Look]) -> int | None:
    """The day on which the exposures and a source both begin, if they were never seen before it."""
    streams = [looks[name].stream for name in one.used if name in looks and name != LINKS]
    if EXPOSURES not in looks or not len(streams[0].days):
        return None
    exposures, day = streams[0], int(streams[0].days[0])
    known = one.stored.tallies.get(EXPOSURES)
    if day <= one.experiment.first_day + _LATE_DAYS or (known and min(known.days) < day):
        return None
    alike = (stream for stream in streams[1:] if stream.days[:1].tolist() == [day])
    begins = any(not rows_before(warehouse, stream, day) for stream in alike)
    return day if begins and not rows_before(warehouse, exposures, day) else None
