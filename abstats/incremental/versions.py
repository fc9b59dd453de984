"""Versions of definitions, so that a stored number is always shown as what it was computed as."""

import json

import polars as pl

from abstats.config.experiments import Experiment
from abstats.config.keys import TableKeys
from abstats.config.metrics import LINKS, Metric
from abstats.config.project import Project
from abstats.incremental import definitions
from abstats.store import schema
from abstats.warehouse.streams import digest


def metric_version(project: Project, metric: Metric) -> str:
    """It changes with the metric's meaning, and not with its label or its sources' names."""
    definition = definitions.metric_definition(metric)
    for measure in definition["measures"] + definition.get("covariates", []):
        measure["source"] = project.keys.sources[measure["source"]].selection
    if metric.linked:
        definition[LINKS] = project.keys.sources[LINKS].selection
    return digest(definition)


def experiment_version(project: Project, experiment: Experiment) -> str:
    """It changes with all that its results depend on, besides the rows."""
    keys = definitions.experiment_definition(experiment)
    tables: list[TableKeys] = [project.keys.exposures]
    tables += [project.keys.sources[source] for source in experiment.sources]
    tables += [project.keys.attributes[trait.table] for trait in experiment.traits if trait.table]
    return digest(
        definitions.METHOD_VERSION,
        project.keys.timezone,
        {key: value for key, value in keys.items() if key not in definitions.LABELS},
        [definitions.table_keys(table) for table in tables],
    )


def metric_rows(project: Project) -> pl.DataFrame:
    return schema.frame("metrics", map(_described, project.metrics.values()))


def version_rows(project: Project) -> pl.DataFrame:
    """Each metric as today's experiments compute it. Rows stored under it take today's label."""
    used = {metric: None for e in project.experiments.values() for metric in e.metrics.values()}
    rows = (_described(m) | {"metric_version": metric_version(project, m)} for m in used)
    return schema.frame("metric_versions", rows)


def _described(metric: Metric) -> dict[str, str | None]:
    steps = metric.step_labels
    return {
        "metric": metric.name,
        "label": metric.label,
        "description": metric.description,
        "type": metric.type,
        "better": metric.better,
        "format": metric.format,
        "step_labels": json.dumps(steps, ensure_ascii=False) if steps else None,
        "definition": json.dumps(definitions.metric_definition(metric), ensure_ascii=False),
    }
