"""Keys of the exposures that bind, but miss the rows that they were likely meant for."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from abstats.config.experiments import Experiment
from abstats.naming import some_of
from abstats.warehouse.queries import QUERY_ERRORS, fetch, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.traits import trait_columns

_MOST_NAMES = 100_000


def missed_experiments(warehouse: Warehouse) -> Iterator[str]:
    """An experiment that has exposures may still lack an app's or a whole table's."""
    union = warehouse.exposures
    keys = {experiment.key for experiment in warehouse.project.experiments.values()}
    if not (keys and warehouse.project.keys.exposures.experiment):
        return
    alike = {_loosely(key): key for key in sorted(keys)}
    for table in union.members or [union]:
        names = _values(warehouse, "check/experiment_names", table=table, limit=_MOST_NAMES)
        if names is None:
            continue
        place = f"{table.place}.experiment"
        near = [name for name in names if name not in keys and _loosely(name) in alike]
        for name in near:
            key = alike[_loosely(name)]
            yield (
                f"{place}: rows of {name!r} do not count for {key!r}. If they should, use an"
                " expression that gives them that name."
            )
        if union.members and not near and keys.isdisjoint(names):
            held = f"only {some_of(list(map(repr, names)))}" if names else "nor any other"
            yield f"{place}: this table logs no experiment of the config, {held}."


def empty_traits(warehouse: Warehouse, experiments: Sequence[Experiment]) -> Iterator[str]:
    own = {c.name: c.sql for c in trait_columns(warehouse, experiments) if c.table is None}
    for name, sql in own.items():
        if _values(warehouse, "check/any_value", table=warehouse.exposures, value=sql) == []:
            yield f"exposures: no row has a value of {name!r}."


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _values(warehouse: Warehouse, query: str, **values: Any) -> list[Any] | None:
    try:
        return fetch(warehouse.connection, render(query, **values)).to_series().to_list()
    except QUERY_ERRORS:
        return None  # the survey says what cannot be read
