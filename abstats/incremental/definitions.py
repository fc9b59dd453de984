"""What a stored number depends on, besides the rows. Labels and names of sources are not in it."""

from dataclasses import asdict
from typing import Any

from abstats.concealing import without_passwords
from abstats.config.calendar import Grain
from abstats.config.experiments import Experiment
from abstats.config.id_types import id_columns
from abstats.config.keys import TableKeys
from abstats.config.metrics import LINKS, Measure, Metric
from abstats.config.project import Project

# Raise this when a change to the code alters results, so that stored days count as stale.
# tests/incremental/test_method_version.py fails until then.
METHOD_VERSION = 2

Definition = dict[str, Any]

_NOTES = {"label", "owner", "hypothesis", "link", "tags", "outcome"}
# Keys that no stored number depends on.
LABELS = frozenset({*_NOTES, "traffic_floor", "metric_groups"})


def metric_definition(metric: Metric) -> Definition:
    """The metric as users read it in the `metrics` table and the report."""

    def described(measure: Measure) -> Definition:
        column = measure.column
        values = {"source": column.source, "value": column.value, "where": column.where}
        return _without_blanks(values | {"aggregate": measure.aggregate})

    return _without_blanks(
        {
            "type": metric.type,
            "measures": [described(measure) for measure in metric.measures],
            "weights": list(map(list, metric.weights)),
            "window": metric.window and asdict(metric.window),
            "covariates": [described(measure) for measure in metric.covariates],
            "cap_quantile": metric.cap_quantile,
            "floor_quantile": metric.floor_quantile,
            "quantile": metric.quantile,
            "beta_prior": None if metric.beta_prior == (1, 1) else list(metric.beta_prior),
            "better": metric.better,
        }
    )


def experiment_definition(experiment: Experiment) -> Definition:
    """The experiment as users read it, with the definition of each of its metrics."""
    keys = experiment.keys.model_dump(mode="json", exclude=_NOTES, by_alias=True)
    keys["pre_period_days"] = experiment.look_back_days
    keys["metric_groups"] = dict(experiment.groups)
    keys = _without_blanks(keys) | ({"dimensions": []} if keys["dimensions"] == [] else {})
    return keys | {
        **({"trigger_metric": metric_definition(experiment.trigger)} if experiment.trigger else {}),
        "primary_metric": experiment.primary.name,
        "metrics": {name: metric_definition(m) for name, m in experiment.metrics.items()},
    }


def table_definitions(project: Project, experiment: Experiment) -> dict[str, Definition]:
    """The keys of each table that the experiment reads, by its place, with no secret filled in."""
    keys = project.keys
    tables: dict[str, TableKeys] = dict(keys.exposures.tables)
    attributes = sorted({trait.table for trait in experiment.traits if trait.table})
    tables |= {
        f"sources.{name}": keys.sources[name] for name in experiment.sources if name != LINKS
    }
    tables |= {f"attributes.{name}": keys.attributes[name] for name in attributes}
    ids = (id_columns(keys.attributes[name], experiment.unit_type, keys) for name in attributes)
    if LINKS in experiment.sources or not all(columns.own for columns in ids):
        tables["identities"] = keys.sources[LINKS]
    found = {place: _without_blanks(table_keys(table)) for place, table in tables.items()}
    for own in found.values():
        own |= {key: without_passwords(own[key]) for key in own.keys() & {"table", "sql", "file"}}
    return found


def population(project: Project, experiment: Experiment, daily: bool) -> Definition:
    """What decides who is in the experiment, and in which arm and segment."""
    exposures, keys = project.keys.exposures, experiment.keys
    restarts = experiment.name in project.earlier_tries or None
    tables = {trait.name: trait.table for trait in experiment.traits if trait.table}
    optional = {
        "key": keys.key,
        "restarts": restarts,
        "switchback": keys.switchback and keys.switchback.model_dump(),
        "traits": [(t.name, t.key) for t in experiment.traits if t.key != "dimensions"],
        "attributes": {name: _attributes(project, experiment, t) for name, t in tables.items()},
    }
    return _without_blanks(optional) | {
        "method": METHOD_VERSION,
        "timezone": project.keys.timezone,
        "exposures": _table(project, experiment, exposures, daily)
        | {"dimensions": experiment.dimensions},
        "start": experiment.start,
        "control": experiment.control,
        "where": keys.where,
        "exclude_units": keys.exclude_units,
    }


def design(experiment: Experiment, day: int, with_shares: bool) -> Definition:
    """How units were split up to a day. A phase that has not begun is no part of that day."""
    phases = experiment.phases_by(day)
    return {
        "phases": [(p.start, p.split if with_shares else p.declared) for p in phases],
        "moves_units": experiment.moves_units and len(phases) > 1,
        "adaptive": experiment.is_adaptive,
    }


def measurement(
    project: Project, experiment: Experiment, metric: Metric, grains: dict[str, Grain]
) -> Definition:
    """What decides one metric's rows in the experiment, given its population."""
    definition = metric_definition(metric) | _without_blanks(
        {"measure_from": experiment.measure_from}
    )
    measures = definition["measures"] + definition.get("covariates", [])
    if experiment.trigger:
        trigger = metric_definition(experiment.trigger)
        definition["trigger"] = trigger["measures"], trigger.get("window")
        measures += trigger["measures"]
    for measure in measures:
        keys, grain = project.keys.sources[measure["source"]], grains[measure["source"]]
        measure["source"] = _table(project, experiment, keys, grain.daily) | {"grain": grain}
    if LINKS in grains:
        links = _table(project, experiment, project.keys.sources[LINKS], grains[LINKS].daily)
        definition[LINKS] = links | {"grain": grains[LINKS]}
    return definition | {
        "cuped": experiment.cuped,
        "pre_period_days": experiment.pre_period_days(metric),
        "alpha": experiment.keys.alpha,
        "primary": metric.name == experiment.primary.name,
        "novelty": metric.name in experiment.novelty_metrics,
    }


def verdict(experiment: Experiment) -> Definition:
    """What decides the checks, corrections and decision, given every metric's rows."""
    keys = experiment.keys.model_dump(mode="json", include={"lift_prior", "alpha", "guardrails"})
    return keys | {
        "roles": {name: experiment.role(name) for name in experiment.metrics},
        "plan": [experiment.planned_days, experiment.first_planned_days],
        "ends": [experiment.end_day, experiment.last_day],
        "sources": experiment.sources,
        **_without_blanks({"kind": experiment.keys.kind}),
    }


def changed_keys(old: Definition, new: Definition) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def table_keys(keys: TableKeys) -> Definition:
    waits: dict[str, Any] = {"late_days": True, "members": {"__all__": {"late_days"}}}
    return keys.model_dump(exclude_none=True, exclude=waits)


def _table(project: Project, experiment: Experiment, keys: TableKeys, daily: bool) -> Definition:
    ids = id_columns(keys, experiment.unit_type, project.keys)
    return table_keys(keys) | {"unit": ids if ids.linked else ids.own, "daily": daily}


def _attributes(project: Project, experiment: Experiment, table: str) -> Definition:
    """Listing one more of the table's columns changes nothing."""
    keys = project.keys.attributes[table]
    return _table(project, experiment, keys, bool(keys.daily)) | {"columns": None}


def _without_blanks(values: Definition) -> Definition:
    return {key: value for key, value in values.items() if value not in (None, [], {})}
