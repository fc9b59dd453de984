"""Where a run's heavy work is done. A task holds nothing afterwards, so any worker can take it."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar, cast

import polars as pl

from abstats.allocator import release_freed
from abstats.config.project import Project

if TYPE_CHECKING:
    from abstats.warehouse.reader import Warehouse

Item = TypeVar("Item")
Items = TypeVar("Items", bound=Sequence[Any])
Value = TypeVar("Value")

_MEMORY_PER_THREAD = 1_440_000_000


class Workers:
    """This process. DuckDB spreads one query over its cores, and threads do the rest."""

    is_local = True

    @property
    def scans(self) -> int:
        """Into how many queries, by days, to divide the scan of a table."""
        return 1

    def threads(self, memory: int) -> int:
        """How many tasks run at once, where `memory` is each worker's."""
        return local_threads(memory)

    def query(
        self,
        warehouse: "Warehouse",
        task: Callable[["Warehouse", Item], Value],
        items: Sequence[Item],
    ) -> list[Value]:
        return [task(warehouse, item) for item in items]

    def map(
        self, task: Callable[[Item], Value], items: Sequence[Item], memory: int
    ) -> Iterator[Value]:
        """The results, in order. Under `pool.map` they would pile up if the caller fell behind."""
        with threads(memory) as pool:
            begun: deque[Future[Value]] = deque()
            for item in items:
                begun.append(pool.submit(task, item))
                if len(begun) > local_threads(memory):
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()


def local_threads(memory: int) -> int:
    return min(pl.thread_pool_size(), max(memory // _MEMORY_PER_THREAD, 2))


@contextlib.contextmanager
def threads(memory: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(local_threads(memory), "abstats")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        release_freed(memory)


def shares(items: Items, count: int) -> list[Items]:
    """The items in order, in at most `count` even runs."""
    count = max(min(count, len(items)), 1)
    edges = [len(items) * at // count for at in range(count + 1)]
    return [cast(Items, items[start:stop]) for start, stop in pairwise(edges)]


@contextlib.contextmanager
def open_workers(project: Project) -> Iterator[Workers]:
    if project.keys.dask_scheduler is None:
        yield Workers()
        return
    from abstats.warehouse.dask_workers import connect_to_cluster

    with connect_to_cluster(project) as workers:
        yield workers
