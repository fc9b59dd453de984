"""Workers on a Dask cluster. They share nothing but the warehouse and the cache's folder."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from importlib.metadata import version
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
# Keys that are not sent, so that a worker needs none of their ${NAME}s and sees no secret in them.
_FLOW_KEYS = "results", "export", "report", "notify", "dask_scheduler"

_querying = threading.Lock()  # on a worker: one query uses all of its cores and memory


class DaskWorkers(Workers):
    is_local = False

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    @property
    def scans(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def threads(self, memory: int) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def query(
        self, warehouse: Warehouse, task: Callable[[Warehouse, Item], Value], items: Sequence[Item]
    ) -> list[Value]:
        keys = warehouse.project.keys.model_copy(update=dict.fromkeys(_FLOW_KEYS))
        own = partial(_query, replace(warehouse.project, keys=keys), _platform(warehouse), task)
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
                yield self._result(futures.pop(0))
        except KilledWorker as error:
            raise TransientError(f"Dask workers keep dying: {error}") from None

    def _result(self, future: Any) -> Any:
        """Dask would wait for ever once the last worker has gone."""
        while not future.done():
            try:
                future.exception(timeout=_WAIT_SECONDS)
            except TimeoutError:
                self.wait_for_one()
        with concealed_errors():  # a worker conceals only the values that it has read itself
            return future.result()

    def wait_for_one(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise TransientError(f"{self._address}: the Dask scheduler has no workers.") from None


class _Task:
    """A task that Dask pickles whole, rather than searching its arguments for futures."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call

    def __call__(self) -> Any:
        from distributed import get_worker

        with concealed_errors():
            try:
                return self._call()
            except AbstatsError as error:  # all may be well on the machine that runs the flow
                error.args = (f"On the Dask worker {get_worker().address}: {error}",)
                raise


def _query(
    project: Project, platform: object, task: Callable[[Warehouse, Item], Value], item: Item
) -> Value:
    with _querying, open_warehouse(project) as warehouse:
        if _platform(warehouse) != platform:
            raise AbstatsError(
                "it would read rows in another way. Give every machine the same kind of processor,"
                " and the same versions of abstats, DuckDB and Polars."
            )
        return task(warehouse, item)


def _platform(warehouse: Warehouse) -> object:
    """What must be alike on machines that share fingerprints and files."""
    return version("abstats"), hash_probe(warehouse), id_hashing()


@contextlib.contextmanager
def connect_to_cluster(project: Project) -> Iterator[DaskWorkers]:
    address = expand(str(project.keys.dask_scheduler), "dask_scheduler")
    try:
        stay_offline()
        from distributed.comm.core import CommClosedError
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
        workers = DaskWorkers(client, address)
        try:
            workers.wait_for_one()
            yield workers
        except Exception as error:
            # What Dask raises depends on the call that finds the scheduler gone.
            if isinstance(error, CommClosedError | CancelledError) or client.status != "running":
                raise TransientError(f"{address}: lost the Dask scheduler: {error}") from None
            raise
