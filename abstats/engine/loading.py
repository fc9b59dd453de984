"""Loading what a batch of plans needs into shards."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from abstats.cache.blocks import Block
from abstats.cache.folder import Cache
from abstats.config.calendar import DATES
from abstats.config.experiments import Experiment
from abstats.config.metrics import Metric
from abstats.engine.building import Builder
from abstats.engine.clock import Clock
from abstats.engine.codes import Codes, unify_codes
from abstats.engine.events import EventFiles
from abstats.engine.extraction import Feed, exposure_feeds, find_blocks, source_feeds
from abstats.engine.jobs import ROUND_METRICS
from abstats.engine.layout import Layout, arms_of, strays_of
from abstats.engine.numbering import scramble
from abstats.engine.partition import Piece
from abstats.engine.routes import routed
from abstats.engine.scans import extract_attributes
from abstats.engine.shards import Shards
from abstats.errors import TransientError
from abstats.incremental.fingerprints import Inputs
from abstats.naming import as_name, by_name
from abstats.warehouse.demand import Demand, demands
from abstats.warehouse.entries import bounds
from abstats.warehouse.extract import Extract, read_excluded
from abstats.warehouse.queries import QUERY_ERRORS, cause
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.storage import Storage, arrange
from abstats.warehouse.streams import Survey
from abstats.warehouse.traits import trait_columns
from abstats.warehouse.workers import local_threads

DAYS_PER_JOB = 100
_SHARD_BYTES = 70_000_000
_SMALLEST_SHARD_BYTES = 8_000_000
_HELD_SHARE = 0.5  # of the memory limit, for shards; the rest of them wait on disk
_MEMORY_PER_SHARD = 12  # a thread works on three times a shard, and threads get a quarter
_UNIT_DAY_BYTES = 24  # in a job's arrays by unit and day, which must stay small too
_COLUMN_BYTES = 50  # derived from each row for each column of a pass, in half of the memory
_ENTRY_BYTES = 30  # besides its traits, for each exposure

Need = tuple[Inputs, Sequence[Metric], int]  # these metrics, up to this day


def load_shards(
    warehouse: Warehouse,
    cache: Cache,
    needs: Sequence[Need],
    partners: Sequence[Experiment] = (),
    one_in: int = 1,
    unit_bytes: int = 0,
) -> Shards:
    """With `one_in`, only a sample of the units is loaded. `unit_bytes` is what a question will
    hold for each unit, if that is more than a job does."""
    try:
        builder = _builder(warehouse, cache, needs, partners, one_in)
    except QUERY_ERRORS as error:
        project = warehouse.project
        raise TransientError(f"{project.warehouse or project.path}: {cause(error)}") from None
    workers, memory = warehouse.workers, warehouse.memory
    exposed = [sum(p.file.arrays["key"][1] for p in own) for own in builder.exposures]
    size = sum(piece.file.size for piece in chain(*builder.events.pieces.values()))
    size += sum(exposed) * (_ENTRY_BYTES + 8 * len(builder.traits))
    longest = min(max(last - i.experiment.first_day + 1 for i, _, last in needs), DAYS_PER_JOB)
    work = max(size, max(exposed[: len(needs)]) * max(longest * _UNIT_DAY_BYTES, unit_bytes))
    # Small shards cost more in Python than they gain in cache, but every thread needs one.
    threads = workers.threads(memory)
    largest = min(_SHARD_BYTES, memory // (_MEMORY_PER_SHARD * local_threads(memory)))
    count = max(work // largest + 1, min(threads, work // _SMALLEST_SHARD_BYTES))
    count = max(count, _derived_bytes(builder) * 2 * local_threads(memory) // memory + 1)
    count += -count % threads if count > threads else 0
    room = int(count * memory * _HELD_SHARE / max(size, 1)) if workers.is_local else 0
    return Shards(builder, count, room, workers, memory)


def _derived_bytes(builder: Builder) -> int:
    """Filters take a bit each in the files, so the files' size says little of this."""
    return _COLUMN_BYTES * sum(
        piece.file.arrays["key"][1] * min(len(builder.layout.columns[name].places), ROUND_METRICS)
        for name, pieces in builder.events.pieces.items()
        for piece in pieces
    )


def _builder(
    warehouse: Warehouse,
    cache: Cache,
    needs: Sequence[Need],
    partners: Sequence[Experiment],
    one_in: int,
) -> Builder:
    survey, folder = needs[0][0].survey, cache.folder
    measured = [inputs.experiment for inputs, _, _ in needs]
    experiments = list({e.name: e for e in (*measured, *partners)}.values())
    wanted = demands(demand for need in needs for demand in _demands(*need))
    # All that was fingerprinted is stored, so that the files serve whichever metrics are stale.
    storage = {name: arrange(survey.sources[name].columns) for name in wanted}
    read = (m for i, metrics, _ in needs for m in (*metrics, i.experiment.trigger) if m)
    extract = Extract(
        experiments=experiments,
        measured=len(needs),
        day=max(last for _, _, last in needs),
        variants=by_name(v for e in experiments for v in survey.exposures[e.name].variants),
        columns={name: own.stored for name, own in storage.items()},
        linked=sorted({source for metric in read for source in metric.linked}),
        one_in=one_in,
    )
    days = {name: demand.days for name, demand in wanted.items()}
    feeds = [*exposure_feeds(warehouse, survey, extract)]
    feeds += source_feeds(warehouse, survey, extract, days)
    blocks, count = find_blocks(warehouse, cache, extract, feeds), len(experiments)
    attributes = extract_attributes(warehouse, extract, folder)

    exposed = (file for block in chain(*blocks[:count]) for file in block.files)
    codes = unify_codes(warehouse, extract, chain(exposed, *attributes), folder)
    columns = {name: own.only(wanted[name].columns) for name, own in storage.items()}
    layout = _layout(warehouse, survey, extract, codes, columns)
    pieces = [list(_pieces(*pair, codes, layout.clock)) for pair in zip(feeds, blocks, strict=True)]
    events = EventFiles(layout, folder, dict(zip(days, pieces[count:], strict=True)))
    daily, traits = warehouse.exposures.daily, enumerate(trait_columns(warehouse, experiments))
    return Builder(
        layout=layout,
        experiments=experiments,
        folder=folder,
        exposures=pieces[:count],
        attributes=[[Piece(file, codes.of_files[file.name]) for file in own] for own in attributes],
        events=routed(events, warehouse, extract) if extract.linked else events,
        traits={t.array: t.array if t.is_number else f"dimension{at}" for at, t in traits},
        daily=daily,
        dates=np.array([bounds(experiment, daily, warehouse) for experiment in experiments]),
        restarts=np.isin(layout.experiments, list(warehouse.project.earlier_tries)),
        excluded={
            code: np.sort(scramble(keys))
            for code, keys in read_excluded(warehouse, extract).items()
        },
    )


def _demands(inputs: Inputs, metrics: Sequence[Metric], last: int) -> Iterator[Demand]:
    experiment = inputs.experiment
    yield from (Demand(metric.columns, inputs.days_read(metric, last)) for metric in metrics)
    if experiment.trigger:  # the hour that holds the first exposure may begin on the day before
        days = range(experiment.first_day - 1, min(last, experiment.end_day) + 1)
        yield Demand(experiment.trigger.columns, days)


def _pieces(feed: Feed, blocks: Sequence[Block], codes: Codes, clock: Clock) -> Iterator[Piece]:
    calendar = DATES if feed.stream.daily else clock.calendar
    for block in blocks:
        days = range(max(block.first, feed.days.start), min(block.stop, feed.days.stop))
        times = calendar.midnight(days.start), calendar.midnight(days.stop)
        for file in block.files:
            own = codes.of_files.get(file.name, {})
            yield Piece(file, own, None if days == block.days else times)


def _layout(
    warehouse: Warehouse,
    survey: Survey,
    extract: Extract,
    codes: Codes,
    columns: Mapping[str, Storage],
) -> Layout:
    experiments, measured = extract.experiments, extract.experiments[: extract.measured]
    named = {name for e in measured for name in e.dimensions + e.covariates}
    days = range(min(e.first_day for e in experiments), extract.day + 1)
    return Layout(
        clock=Clock(warehouse.project.calendar, days),
        experiments=[e.name for e in experiments],
        measured=len(measured),
        arms=[arms_of(e, survey.exposures[e.name].variants) for e in experiments],
        strays=[strays_of(e, survey.exposures[e.name].variants) for e in experiments],
        has_ramps=any(len(e.phases) > 1 for e in experiments),
        clusters={code: e.keys.cluster for code, e in enumerate(experiments) if e.is_clustered},
        ignores=any(e.variants.ignored for e in experiments),
        variants=list(map(as_name, extract.variants)),
        dimensions=codes.dimensions,
        counted=sorted(named.intersection(codes.dimensions)),
        numbers=[t.name for t in trait_columns(warehouse, experiments) if t.is_number],
        linked=extract.linked,
        columns=columns,
        grains={name: survey.sources[name].grain for name in columns},
    )
