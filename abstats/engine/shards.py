"""A reading's shards, and the workers that answer questions on them.

Entries are built once. Sources' rows are gathered from the files for each pass, since holding
them costs more than that, until a second pass shows that they are wanted again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from abstats.arrays import Rows
from abstats.cache.files import ArrayFile
from abstats.engine.building import Builder
from abstats.engine.events import EventFiles
from abstats.engine.layout import OpenShard, Shard
from abstats.engine.numbering import Numbering
from abstats.engine.partition import BUCKETS
from abstats.engine.questions import Answer, P, Question, add_up
from abstats.warehouse.workers import Item, Workers, shares


@dataclass
class _Built:
    buckets: range
    tables: Shard | ArrayFile
    has_room: bool  # for sources' rows in memory
    sources: dict[str, Rows | None] = field(default_factory=dict)  # None if gathered only once

    def open(self, events: EventFiles) -> OpenShard:
        tables = self.tables
        if isinstance(tables, ArrayFile):
            arrays, tables = tables.read(events.folder), {}
            for key, values in arrays.items():
                table, name = key.split(".", 1)
                tables.setdefault(table, {})[name] = values

        @cache
        def gather(source: str) -> Rows:
            rows = self.sources.get(source)
            rows = rows or events.table(source, self.buckets, Numbering.of(tables["units"]["key"]))
            self.sources[source] = rows if self.has_room and source in self.sources else None
            return rows

        return OpenShard(tables, events.layout, gather)


class Shards:
    def __init__(
        self, builder: Builder, count: int, room: int, workers: Workers, memory: int
    ) -> None:
        """There is `room` in memory for so many of them; the others' entries wait on disk."""
        self.layout, self._events = builder.layout, builder.events
        self._workers, self.memory = workers, memory
        tasks = [(own, at < room) for at, own in enumerate(shares(range(BUCKETS), count))]
        groups = workers.map(partial(_build, builder), self._grouped(tasks), memory)
        self._shards = [shard for group in groups for shard in group]

    def ask(self, question: Question[P, Answer], *args: P.args, **kwargs: P.kwargs) -> Answer:
        """The sum over all shards of question(shard, *args, **kwargs)."""
        task = partial(_answer, self._events, question, args, kwargs)
        return add_up(self._workers.map(task, self._grouped(self._shards), self.memory))

    def close(self) -> None:
        self._shards = []

    def _grouped(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """On a cluster, each task sends its question out and its answer back, so they are few."""
        workers = self._workers
        return shares(items, len(items) if workers.is_local else workers.threads(self.memory))


def _build(builder: Builder, tasks: Sequence[tuple[range, bool]]) -> list[_Built]:
    def on_disk(shard: Shard) -> ArrayFile:
        arrays = {f"{table}.{name}": a for table, own in shard.items() for name, a in own.items()}
        return ArrayFile.write(builder.folder, arrays)

    built = ((buckets, builder.build(buckets), room) for buckets, room in tasks)
    return [_Built(buckets, own if room else on_disk(own), room) for buckets, own, room in built]


def _answer(
    events: EventFiles,
    question: Callable[..., Answer],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    shards: Sequence[_Built],
) -> Answer:
    return add_up(question(shard.open(events), *args, **kwargs) for shard in shards)
