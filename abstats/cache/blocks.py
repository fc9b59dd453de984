"""A block is one stream's rows on a run of days. It is kept, or extracted again, as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abstats.cache.files import ArrayFile
from abstats.warehouse.streams import Stream

BLOCK_ROWS = 2_000_000  # unless a single day has more
_MERGED = 3  # small blocks that pile up before they are extracted again as one
_ALIKE = 1.5


@dataclass(frozen=True, eq=False)
class Block:
    source: str
    experiment: str | None
    first: int
    stop: int
    fingerprint: str  # of the rows on those days
    form: str  # a fingerprint of how the rows were turned into arrays
    files: tuple[ArrayFile, ...]

    @classmethod
    def of(cls, stream: Stream, days: range, form: str, files: Sequence[ArrayFile]) -> "Block":
        place = stream.source, stream.experiment, days.start, days.stop
        return cls(*place, stream.digest(days), form, tuple(files))

    @property
    def days(self) -> range:
        return range(self.first, self.stop)


def cover(stream: Stream, days: range, held: Sequence[Block]) -> tuple[list[Block], list[range]]:
    """Those of the blocks that serve for these days, and the runs of days that need new ones."""
    used: list[Block] = []
    for block in sorted(held, key=lambda block: (block.first, -block.stop)):
        if not used or block.first >= used[-1].stop:
            used.append(block)
    if used and (new := stream.count(used[-1].stop, days.stop)):
        used = used[: len(used) - _small_tail(stream, used, new, days)]
    edges = [days.start, *(edge for block in used for edge in (block.first, block.stop)), days.stop]
    gaps = (range(*edges[at : at + 2]) for at in range(0, len(edges), 2))
    return used, [run for gap in gaps for run in _cut(stream, gap)]


def _small_tail(stream: Stream, blocks: Sequence[Block], new: int, days: range) -> int:
    """How many of the last blocks to merge with the new rows.

    Each night adds a block. Merging only blocks of like size keeps them few, while a row is
    extracted again only each time that its block doubles.
    """
    rows, count = new, 0
    for block in reversed(blocks):
        own = stream.count(block.first, block.stop)
        if own > _ALIKE * rows or rows + own > BLOCK_ROWS or block.first < days.start:
            break
        rows, count = rows + own, count + 1
    return count if count >= _MERGED else 0


def _cut(stream: Stream, gap: range) -> Iterator[range]:
    """Runs that begin and end on days with rows."""
    inside = stream.within(gap)
    run: list[int] = []
    size = 0
    for day, rows in zip(stream.days[inside].tolist(), stream.rows[inside].tolist(), strict=True):
        if run and size + rows > BLOCK_ROWS:
            yield range(run[0], run[-1] + 1)
            run, size = [], 0
        run.append(day)
        size += rows
    if run:
        yield range(run[0], run[-1] + 1)
