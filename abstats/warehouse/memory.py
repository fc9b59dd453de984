"""How much memory DuckDB gets.

Its cache of blocks grows to whatever limit it has, and buys little: what does not fit waits in the
page cache. So it starts with a small share, and gets more when a query cannot do without.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import duckdb
import polars as pl

from abstats.errors import AbstatsError

Value = TypeVar("Value")

_PER_CORE = 1_500_000_000
_LEAST = 128_000_000
_FIRST_SHARE, _LENT_SHARE, _LAST_SHARE = 1 / 24, 1 / 3, 3 / 4
_GROWTH = 3


@contextlib.contextmanager
def limited(connection: duckdb.DuckDBPyConnection, limit: int | None) -> Iterator[int]:
    """Yield the memory to plan for, given the config's `memory_limit`.

    Inside, running out is a MemoryError, which nothing takes for the fault of a table or a metric.
    """
    # DuckDB's own default is 80% of what the machine or the container allows.
    allowed = _limits(connection)[0] * 3 // 4
    planned = limit or min(_PER_CORE * max(pl.thread_pool_size(), 2), allowed)
    most = int((limit or allowed) * _LAST_SHARE)
    connection.execute(f"set variable abstats_most_memory = {most}")
    connection.execute(f"set memory_limit = '{max(int(planned * _FIRST_SHARE), _LEAST)}B'")
    try:
        yield planned
    except MemoryError as error:
        now = f"is {limit / 1e9:.3g} GB" if limit else "is not set"
        raise AbstatsError(
            f"Out of memory while reading the warehouse. Raise memory_limit, which {now}, or store"
            f" a heavy view or query as a table. {error}".strip()
        ) from None


@contextlib.contextmanager
def sparing(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """For a connection that has no limit. Inside, DuckDB has the least, and `with_room` adds."""
    connection.execute(f"set variable abstats_most_memory = {_limits(connection)[0]}")
    connection.execute(f"set memory_limit = '{_LEAST}B'")
    yield
    connection.execute("reset memory_limit; reset variable abstats_most_memory")


def lend(connection: duckdb.DuckDBPyConnection, planned: int) -> None:
    """Give DuckDB more, for work that would crawl on disk rather than fail."""
    limit = max(int(planned * _LENT_SHARE), _limits(connection)[0])
    connection.execute(f"set memory_limit = '{limit}B'")


def with_room(connection: duckdb.DuckDBPyConnection, action: Callable[[], Value]) -> Value:
    """Call `action`, and again with a higher limit for as long as DuckDB runs out of memory."""
    while True:
        try:
            return action()
        except (duckdb.Error, pl.exceptions.ComputeError) as error:
            # Polars passes on only the text of an error in a streamed query.
            text = str(error).removeprefix("got external error: ")
            if not text.startswith("Out of Memory Error"):
                raise
        limit, most = _limits(connection)
        if limit >= 0.9 * (most or 0):  # the setting reads back rounded down
            raise MemoryError(f"DuckDB: {text.splitlines()[0]}")
        connection.execute(f"set memory_limit = '{min(limit * _GROWTH, most)}B'")


def _limits(connection: duckdb.DuckDBPyConnection) -> tuple[int, int]:
    """DuckDB's limit now, and the most that it may get."""
    now = "parse_formatted_bytes(current_setting('memory_limit'))"
    return connection.sql(f"select {now}, getvariable('abstats_most_memory')").fetchall()[0]
