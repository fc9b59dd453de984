"""A unit's traits: the exposure columns and attributes that it has at entry."""

from typing import NamedTuple

from abstats.config.errors import ConfigError, Fault
from abstats.config.id_types import id_columns, require_ids
from abstats.config.keys import ExperimentKeys, ProjectKeys


class Trait(NamedTuple):
    name: str
    key: str  # the experiment's key that names it, such as "dimensions"
    table: str | None = None  # its [attributes.NAME], unless it is an exposure column
    untimed: bool = False  # an attribute as it is today, which treatment may have changed


def attribute_tables(project: ProjectKeys) -> dict[str, str]:
    """Each attribute's table."""
    places = dict.fromkeys(project.exposures.dimensions, "exposures.dimensions")
    tables = {}
    for table, keys in project.attributes.items():
        for name in keys.columns:
            if name in places:
                raise ConfigError(
                    f"attributes.{table}.columns: {name!r} is also in {places[name]}. Keep one, or"
                    " rename one in sql."
                )
            tables[name], places[name] = table, f"attributes.{table}.columns"
    return tables


def resolve_traits(
    experiment: str,
    keys: ExperimentKeys,
    unit_type: str,
    project: ProjectKeys,
    fault: Fault,
) -> tuple[Trait, ...]:
    dimensions = project.exposures.dimensions if keys.dimensions is None else keys.dimensions
    named = {"dimensions": dimensions, "covariates": keys.covariates}
    named["cluster"] = [keys.cluster] if keys.cluster else []
    tables, traits = attribute_tables(project), []
    for key, name in ((key, name) for key, names in named.items() for name in names):
        if (table := tables.get(name)) is None:
            traits.append(Trait(name, key))
            continue
        own = project.attributes[table]
        columns = id_columns(own, unit_type, project)
        require_ids(f"attributes.{table}", columns, experiment, unit_type)
        if own.time is None and key == "covariates":
            raise fault(
                key,
                f"attributes.{table} has no time, so treatment may have changed {name!r}, and"
                " adjusting for it could erase the effect. Set time to the column that says when"
                " each row came into force, or use it as a dimension.",
            )
        traits.append(Trait(name, key, table, own.time is None))
    adjusts = keys.cuped == "multi" and keys.pre_period_days != 0
    return tuple(trait for trait in traits if adjusts or trait.key != "covariates")
