"""Workers on a Dask cluster. They share nothing but the warehouse and the cache's folder."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from abstats.concealing import concealed_errors
from abstats.config.environment import expand
from abstats.config.project import Project
from abstats.errors import AbstatsError, TransientError
from abstats.offline import stay_offline
from abstats.warehouse.ids import id_hashing
from abstats.warehouse.reader import Warehouse, open_warehouse
from abstats.warehouse.survey import hash_probe
from abstats.warehouse.workers import Item, Value, Workers

_WAIT_SECONDS = 60

_querying = threading.Lock()  # on a worker: one query uses all of its cores and memory


class DaskWorkers(Workers):
    is_local = False

    def __init__(self, client: Any) -> None:
        self._client = client

    @property
    def scans(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def threads(self, memory: int) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def query(
        self, warehouse: Warehouse, task: Callable[[Warehouse, Item], Value], items: Sequence[Item]
    ) -> list[Value]:
        own = partial(_query, warehouse.project, _hashing(warehouse), task)
        return list(self._submit(own, items, sorted(self._client.nthreads())))

    def map(
        self, task: Callable[[Item], Value], items: Sequence[Item], memory: int
    ) -> Iterator[Value]:
        return self._submit(task, items, [])

    def _submit(
        self, task: Callable[[Item], Value], items: Sequence[Item], homes: list[str]
    ) -> Iterator[Value]:
        """Given `homes`, each takes one task in turn, however many threads it has."""
        from distributed import KilledWorker

        futures = [
            self._client.submit(
                _Task(partial(task, item)),
                key=f"abstats-{uuid.uuid4().hex}",
                workers=[homes[at % len(homes)]] if homes else None,
                allow_other_workers=bool(homes),
            )
            for at, item in enumerate(items)
        ]
        try:
            while futures:
                yield futures.pop(0).result()
        except KilledWorker as error:
            raise TransientError(f"Dask workers keep dying: {error}") from None


class _Task:
    """A task that Dask pickles whole, rather than searching its arguments for futures."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call

    def __call__(self) -> Any:
        with concealed_errors():
            return self._call()


def _query(
    project: Project, hashing: object, task: Callable[[Warehouse, Item], Value], item: Item
) -> Value:
    with _querying, open_warehouse(project) as warehouse:
        if _hashing(warehouse) != hashing:
            raise AbstatsError(
                f"{project.path}: dask_scheduler: a worker hashes ids in another way. Give every"
                " machine the same kind of processor, and the same versions of DuckDB and Polars."
            )
        return task(warehouse, item)


def _hashing(warehouse: Warehouse) -> object:
    return hash_probe(warehouse), id_hashing()


@contextlib.contextmanager
def connect_to_cluster(project: Project) -> Iterator[DaskWorkers]:
    address = expand(str(project.keys.dask_scheduler), "dask_scheduler")
    try:
        stay_offline()
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise AbstatsError(
            f"{project.path}: dask_scheduler: needs the dask extra. Install abstats[dask]."
        ) from None
    try:
        client: Any = PrefectDaskClient(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise TransientError(f"{project.path}: dask_scheduler: {error}") from None
    with contextlib.closing(client):
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise TransientError(f"{address}: the Dask scheduler has no workers.") from None
        yield DaskWorkers(client)
