"""Several exposure tables, as the keys of the one table that warehouse/union.py makes of them."""

from collections.abc import Mapping
from typing import Any

from abstats import limits
from abstats.config.errors import ConfigError, validate
from abstats.config.id_types import typed, types_by_column
from abstats.config.keys import ExposureKeys, ProjectKeys, UnixTime

IGNORED = "(ignored)"  # stands for a variant that its own table ignores, and some other does not


class ExposureUnion(ExposureKeys):
    members: dict[str, ExposureKeys]

    @property
    def tables(self) -> dict[str, ExposureKeys]:
        return self.members

    @property
    def selection(self) -> object:
        own = {"unit", "time", "timezone", "daily", "experiment"}
        return [(keys.selection, keys.model_dump(include=own)) for keys in self.members.values()]


def read_keys(values: Mapping[str, Any]) -> ProjectKeys:
    """A list of one table is that table, so that its results stand."""
    if not isinstance(listed := values.get("exposures"), list) or not listed:
        return validate(ProjectKeys, values)
    places = [f"exposures[{n + 1}]" for n in range(len(listed))] if listed[1:] else ["exposures"]
    tables = {p: validate(ExposureKeys, own, p) for p, own in zip(places, listed, strict=True)}
    keys = validate(ProjectKeys, {**values, "exposures": tables[places[0]]})
    return keys.model_copy(update={"exposures": _union(tables, keys)}) if listed[1:] else keys


def _union(tables: dict[str, ExposureKeys], project: ProjectKeys) -> ExposureUnion:
    _refuse_unclear_experiments(tables, project)
    first, every = next(iter(tables.values())), tables.values()
    unit = first.unit
    if project.identities or not isinstance(unit, str) or any(t.unit != unit for t in every):
        known = types_by_column(*every, project.identities)
        tables = {place: typed(place, keys, known) for place, keys in tables.items()}
        types = dict.fromkeys(name for keys in tables.values() for name in keys.unit)
        unit = {name: f"_abstats_id{at}" for at, name in enumerate(types)}
    dimensions = list(dict.fromkeys(name for keys in every for name in keys.dimensions))
    if len(dimensions) > limits.DIMENSIONS:
        raise ConfigError(
            f"exposures: the tables have {len(dimensions)} dimensions; the limit is"
            f" {limits.DIMENSIONS}."
        )
    ignored = [v for v in first.ignore_variants if all(v in t.ignore_variants for t in every)]
    return ExposureUnion(
        members=tables,
        table="exposures",
        unit=unit,
        time=UnixTime(column="_abstats_time", epoch="us"),
        variant="_abstats_variant",
        experiment=first.experiment and "_abstats_experiment",
        ignore_variants=[*ignored, IGNORED],
        dimensions=dimensions,
        late_days=max(project.late_days if t.late_days is None else t.late_days for t in every),
    )


def _refuse_unclear_experiments(tables: dict[str, ExposureKeys], project: ProjectKeys) -> None:
    """A table that names none would pour its rows into the experiments of the others."""
    unnamed = [place for place, keys in tables.items() if keys.experiment is None]
    logged = {keys.key or name for name, keys in project.experiments.items()}
    if len(unnamed) < len(tables) or len(logged) > 1 or project.registry:
        for place in unnamed:
            raise ConfigError(
                f"{place}.experiment: with several tables, each must say which experiment a row is"
                """ in. Name the column or, for a table of one, quote it: experiment = "'promo'"."""
            )
