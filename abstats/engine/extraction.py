"""Finding a reading's rows: in the cache's blocks, or else by extracting new ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import NamedTuple

from abstats.cache.blocks import Block, cover
from abstats.cache.files import ArrayFile
from abstats.cache.folder import Cache
from abstats.config.metrics import LINKS
from abstats.engine.repeats import edges_of
from abstats.engine.scans import Run, extract_runs
from abstats.warehouse.extract import Extract, count_exposed_rows, value_columns
from abstats.warehouse.memory import with_room
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.storage import array_of
from abstats.warehouse.streams import BEFORE_ALL, EXPOSURES, Stream, Survey, digest
from abstats.warehouse.traits import trait_columns
from abstats.warehouse.workers import shares

# Where exposed units have under this share of the rows, it is faster for DuckDB to drop the rest
# every night than it is to keep them all.
_NARROW_SHARE = 0.1
_ROWS_PER_EXPOSURE = 20  # below this, it is not worth asking


class Feed(NamedTuple):
    """One stream, as a reading wants it."""

    stream: Stream
    days: range
    columns: list[str]
    form: str  # see Block
    edges: list[int] | None = None  # see Destination

    def held(self, cache: Cache) -> list[Block]:
        own = cache.blocks(self.stream)
        return [b for b in own if b.first < self.days.stop and b.stop > self.days.start]


def exposure_feeds(warehouse: Warehouse, survey: Survey, extract: Extract) -> Iterator[Feed]:
    for experiment in extract.experiments:
        traits = [t for t in trait_columns(warehouse, [experiment]) if t.table is None]
        columns = ["key", "time", "variant", *(trait.array for trait in traits)]
        columns += ["excluded"] if experiment.keys.where else []
        edges = edges_of(experiment, warehouse)
        form = digest(columns, edges, warehouse.key(warehouse.exposures, extract.unit_type))
        stream = survey.exposures[experiment.name].stream
        yield Feed(stream, range(BEFORE_ALL, extract.day + 1), columns, form, edges)


def source_feeds(
    warehouse: Warehouse, survey: Survey, extract: Extract, days: Mapping[str, range]
) -> Iterator[Feed]:
    for source, own in days.items():
        table, values = warehouse.source(source), value_columns(extract, source)
        arrays = dict.fromkeys(starmap(array_of, values.items()))
        columns = ["key", "time", *arrays, *(["linked"] if source in extract.linked else [])]
        # The fingerprints are of the ids as they are written, not as they are matched.
        keys = [key(table, extract.unit_type) for key in (warehouse.key, warehouse.linked_key)]
        form = digest(columns, keys, [*map(warehouse.column, values.values())], {**table.kinds})
        yield Feed(survey.sources[source], own, columns, form)


def find_blocks(
    warehouse: Warehouse, cache: Cache, extract: Extract, feeds: Sequence[Feed]
) -> list[list[Block]]:
    """For each feed, in order of their days. The measured experiments' exposures come first."""
    _drop_unfit(warehouse, cache, feeds)
    found, runs = [], []
    for at, feed in enumerate(feeds):
        used, missing = cover(feed.stream, feed.days, feed.held(cache))
        found.append(used)
        runs += [(at, Run(feed.stream, days, feed.columns, feed.edges)) for days in missing]
    exposures = sum(int(feed.stream.rows.sum()) for feed in feeds[: extract.measured])
    others = [run for at, run in runs if at >= extract.measured and run.stream.source != LINKS]
    extract = replace(extract, narrow=_is_narrow(warehouse, extract, exposures, others))
    written = extract_runs(warehouse, extract, cache.folder, [run for _, run in runs])

    if extract.is_whole:
        for feed, used in zip(feeds, found, strict=True):
            cache.drop(block for block in feed.held(cache) if block not in used)
    for (at, run), (files, rows) in zip(runs, written, strict=True):
        found[at].append(block := Block.of(run.stream, run.days, feeds[at].form, files))
        # Files and other databases can change after they have been fingerprinted.
        if extract.is_whole and rows == run.rows:
            cache.add(block)
    return [sorted(own, key=lambda block: block.first) for own in found]


def _is_narrow(warehouse: Warehouse, extract: Extract, exposures: int, runs: list[Run]) -> bool:
    """Whether few of the rows in these runs are exposed units'. One day stands for them all."""
    if sum(run.rows for run in runs) <= _ROWS_PER_EXPOSURE * exposures:
        return False
    if not (events := [run for run in runs if run.stream.source != EXPOSURES]):
        return True
    stream, days, *_ = max(events, key=lambda run: run.rows)
    day = int(max(stream.days[stream.within(days)], key=lambda day: stream.count(day, day + 1)))
    count = partial(count_exposed_rows, warehouse, extract, stream.source, day)
    return with_room(warehouse.connection, count) < _NARROW_SHARE * stream.count(day, day + 1)


def _drop_unfit(warehouse: Warehouse, cache: Cache, feeds: Sequence[Feed]) -> None:
    """Forget the blocks that are of another form, or that are not on disk as they were written."""
    cache.drop(block for feed in feeds for block in feed.held(cache) if block.form != feed.form)
    held = [block for feed in feeds for block in feed.held(cache)]
    if files := [file for block in held for file in block.files]:
        workers, memory = warehouse.workers, warehouse.memory
        groups = shares(files, 4 * workers.threads(memory))
        damaged = set(chain(*workers.map(partial(_damaged, cache.folder), groups, memory)))
        cache.drop(block for block in held if any(file.name in damaged for file in block.files))


def _damaged(folder: Path, files: Iterable[ArrayFile]) -> list[str]:
    return [file.name for file in files if not file.is_intact(folder)]
