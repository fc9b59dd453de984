"""Which columns of a table lead to an experiment's units: its own type of id, or a linked one."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

from abstats.config.errors import ConfigError
from abstats.config.keys import ProjectKeys, TableKeys
from abstats.config.metrics import LINKS, Metric

Table = TypeVar("Table", bound=TableKeys)


class IdColumns(NamedTuple):
    own: str | None
    linked: str | None  # the other type of [identities]

    @property
    def names(self) -> list[str]:
        return list(filter(None, self))

    def __str__(self) -> str:
        return ", ".join(self.names)


def id_columns(table: TableKeys, unit_type: str, project: ProjectKeys) -> IdColumns:
    types = project.identities.unit if project.identities else {}
    others = [name for name in types if name != unit_type and unit_type in types]
    linked = unit_column(table, others[0], project.exposures) if others else None
    return IdColumns(unit_column(table, unit_type, project.exposures), linked)


def with_linked(metric: Metric, experiment: str, unit_type: str, project: ProjectKeys) -> Metric:
    """The metric as an experiment on this type of id measures it."""
    ids = {name: id_columns(project.sources[name], unit_type, project) for name in metric.sources}
    for name, columns in ids.items():
        require_ids(f"sources.{name}", columns, experiment, unit_type)
    return replace(metric, linked=tuple(name for name, columns in ids.items() if columns.linked))


def require_ids(place: str, columns: IdColumns, experiment: str, unit_type: str) -> None:
    if not any(columns):
        raise ConfigError(
            f"{place}.unit: experiment {experiment!r} needs {unit_type!r} ids here. Name their"
            f' column, unit = {{ {unit_type} = "..." }}, or link the two types in [identities].'
        )


def unit_column(table: TableKeys, unit_type: str, exposures: TableKeys) -> str | None:
    """The column of `table` that holds ids of this type, if it has one."""
    types = unit_types(exposures)
    if isinstance(table.unit, dict):
        if unit_type in table.unit or isinstance(exposures.unit, dict):
            return table.unit.get(unit_type)
        return exposures.unit if exposures.unit in table.unit.values() else None
    # A lone column holds the type that exposures keep under the same name, or else their first.
    held = next((name for name, column in types.items() if column == table.unit), next(iter(types)))
    return table.unit if held == unit_type or isinstance(exposures.unit, str) else None


def unit_types(exposures: TableKeys) -> dict[str, str]:
    return exposures.unit if isinstance(exposures.unit, dict) else {"user": exposures.unit}


def types_by_column(*tables: TableKeys | None) -> dict[str, str]:
    """The type of id that these tables give each column's name, where they agree."""
    units = (table.unit for table in tables if table and isinstance(table.unit, dict))
    pairs = [(column.casefold(), name) for unit in units for name, column in unit.items()]
    found = dict(pairs)
    unclear = {column for column, name in pairs if found[column] != name}
    return {column: name for column, name in found.items() if column not in unclear}


def typed(place: str, table: Table, types: dict[str, str]) -> Table:
    """With a type for a lone id column. `types` is from `types_by_column`."""
    if isinstance(table.unit, dict):
        return table
    if table.unit.casefold() not in types:
        names = dict.fromkeys(types.values() or ["user"])
        forms = " or ".join(f'{{ {name} = "{table.unit}" }}' for name in names)
        raise ConfigError(f"{place}.unit: say which type of id it holds: {forms}.")
    return table.model_copy(update={"unit": {types[table.unit.casefold()]: table.unit}})


def with_links(keys: ProjectKeys) -> ProjectKeys:
    """With [identities] among the sources, and a type for every id column, none of them guessed.

    Several exposure tables leave no first type to assume either, unless they have only one.
    """
    exposures = keys.exposures.tables.values()
    if keys.identities is None and 1 in (len(exposures), len(unit_types(keys.exposures))):
        return keys
    types = types_by_column(keys.identities, *exposures)
    sources = {name: typed(f"sources.{name}", t, types) for name, t in keys.sources.items()}
    attributes = {
        name: typed(f"attributes.{name}", t, types) for name, t in keys.attributes.items()
    }
    return keys.model_copy(
        update={
            "exposures": typed("exposures", keys.exposures, types),
            "attributes": attributes,
            "sources": sources | ({LINKS: keys.identities} if keys.identities else {}),
        }
    )
