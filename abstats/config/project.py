"""Loading abstats.toml."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from abstats.concealing import remember
from abstats.config import environment
from abstats.config.calendar import Calendar
from abstats.config.errors import ConfigError, validate
from abstats.config.experiments import Experiment
from abstats.config.exposures import read_keys
from abstats.config.groups import (
    Groups,
    naming_groups,
    read_groups,
    spelt_out,
    spelt_out_everywhere,
)
from abstats.config.id_types import with_links
from abstats.config.including import Files, read_config
from abstats.config.keys import SQL_KEYS, ExperimentKeys, ProjectKeys
from abstats.config.metric_names import resolve_metrics
from abstats.config.metrics import Metric
from abstats.config.resolving import resolve_experiment
from abstats.config.traits import attribute_tables
from abstats.errors import AbstatsError, suggest

UNTRUSTED_SQL = (
    "SQL, which could read any table or file. Move it to [defaults] or, if you trust everyone who"
    " can write these rows, set allow_sql = true in [registry]."
)


@dataclass(frozen=True)
class Project:
    files: Files
    keys: ProjectKeys  # as they are written: see environment.py
    metrics: dict[str, Metric]
    groups: Groups
    experiments: dict[str, Experiment]
    rejected: dict[str, str] = field(default_factory=dict)  # registry rows at fault, and why

    @property
    def path(self) -> Path:
        return self.files.main

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.keys.timezone)

    @property
    def warehouse(self) -> Path | None:
        return self.locate(self.keys.warehouse) if self.keys.warehouse else None

    @property
    def results(self) -> Path:
        if self.keys.results:
            return self.locate(self.keys.results)
        return self.warehouse or (self.path.parent / "results.duckdb").resolve()

    @property
    def cache(self) -> Path | None:
        return self.locate(self.keys.cache) if self.keys.cache else None

    @property
    def shares_file(self) -> bool:
        """Whether results are in the warehouse. Reading them needs no secret of the warehouse's."""
        try:
            return self.results == self.warehouse
        except ConfigError:
            return False

    def locate(self, written: str) -> Path:
        """The path that a top-level key holds."""
        key = next((key for key, value in self.keys if value == written), "path")
        self.require_environment(key)
        path = (self.path.parent / Path(environment.expand(written, key)).expanduser()).resolve()
        if environment.has_names(written):
            remember(str(path), written)
        return path

    def require_environment(self, *keys: str, but: str = "") -> None:
        """Raise unless every name in these top-level keys, or in all of them, is set."""
        written = self.keys.written().items()
        try:
            environment.require({k: v for k, v in written if k != but and (not keys or k in keys)})
        except ConfigError as error:
            raise self.files.blame(error) from None

    @cached_property
    def earlier_tries(self) -> dict[str, Experiment]:
        """For each experiment that is a restart, the last to start before it under its key."""
        latest: dict[str, Experiment] = {}
        found = {}
        for experiment in self.select():
            earlier = latest.setdefault(experiment.key, experiment)
            if earlier.start < experiment.start:
                found[experiment.name], latest[experiment.key] = earlier, experiment
            elif earlier.name in found:
                found[experiment.name] = found[earlier.name]
        return found

    def section(self, experiment: Experiment, key: str) -> str:
        """Where the experiment's value for this key is written."""
        inherited = key in self.keys.defaults.model_fields_set - experiment.own_keys
        return "defaults" if inherited else f"experiments.{experiment.name}"

    def allows_sql(self, experiment: Experiment, trait: str) -> bool:
        """Whether a trait may be an expression. Only the table knows whether it is a column."""
        registry, defaults = self.keys.registry, self.keys.defaults
        is_reviewed = trait in (*(defaults.dimensions or ()), *defaults.covariates)
        is_reviewed |= experiment.name in self.keys.experiments
        return is_reviewed or registry is None or registry.allow_sql

    def select(self, names: Iterable[str] = ()) -> list[Experiment]:
        """The named experiments, or all of them, in order of their start."""
        wanted = set(names)
        for name in wanted - set(self.experiments) - set(self.rejected):
            hint = suggest(name, self.experiments)
            raise AbstatsError(f"{self.path}: no experiment is named {name!r}. {hint}")
        chosen = (e for e in self.experiments.values() if not wanted or e.name in wanted)
        return sorted(chosen, key=lambda experiment: (experiment.start, experiment.name))

    def with_registry(self, rows: Iterable[Mapping[str, Any]]) -> "Project":
        """Add the registry's experiments. A row at fault rejects its own experiment alone."""
        experiments, rejected = dict(self.experiments), {}
        allow_sql = self.keys.registry is not None and self.keys.registry.allow_sql
        for row in rows:
            values = dict(row)
            name = str(values.pop("experiment"))
            if name in self.experiments:
                message = f"experiments.{name}: also comes from the registry. Define it once."
                raise self.files.blame(ConfigError(message))
            try:
                if experiments.pop(name, None) or name in rejected:
                    raise ConfigError(f"experiments.{name}: has two rows. Keep one.")
                if refused := [key for key in SQL_KEYS if key in values and not allow_sql]:
                    raise ConfigError(f"experiments.{name}.{refused[0]}: holds {UNTRUSTED_SQL}")
                environment.refuse_misplaced({"experiments": {name: values}})
                keys = validate(ExperimentKeys, spelt_out(values, self.groups), "experiments", name)
                experiment = resolve_experiment(name, keys, self.keys, self.metrics, self.groups)
                experiments[name] = replace(experiment, groups=naming_groups(values, self.groups))
            except ConfigError as error:
                rejected[name] = str(error.in_file(f"{self.path}: registry"))
        return replace(self, experiments=experiments, rejected=rejected)


def config_path(config: str | Path | None = None) -> Path:
    path = Path(config or os.environ.get("ABSTATS_CONFIG") or "abstats.toml").expanduser()
    return (path / "abstats.toml" if path.is_dir() else path).absolute()


def load_project(config: str | Path | None = None) -> Project:
    path = config_path(config)
    values, files = read_config(path)
    try:
        environment.refuse_misplaced(values)
        groups = read_groups(values)
        keys = read_keys(spelt_out_everywhere(values, groups))
        _need_warehouse(keys)
        metrics = resolve_metrics(keys.metrics, keys.sources)
        keys = with_links(keys)
        attribute_tables(keys)
        experiments = {
            name: replace(
                resolve_experiment(name, own, keys, metrics, groups),
                groups=naming_groups(values["experiments"][name], groups),
            )
            for name, own in keys.experiments.items()
        }
    except ConfigError as error:
        raise files.blame(error) from None
    return Project(files, keys, metrics, groups, experiments)


def _need_warehouse(keys: ProjectKeys) -> None:
    if keys.warehouse is None and keys.setup is None:
        for path, _ in environment.texts(keys.written()):
            if path[-1] == "table":
                raise ConfigError(
                    f"warehouse: this key is required, since {'.'.join(path)} names a table and no"
                    " setup attaches one."
                )
