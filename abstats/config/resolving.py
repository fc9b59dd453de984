"""Resolving an experiment from its own keys and the defaults."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, time

from abstats import limits
from abstats.config.calendar import NEVER, Calendar, to_day
from abstats.config.clusters import with_clusters
from abstats.config.errors import ConfigError, Fault
from abstats.config.experiments import USUAL_DAYS, Experiment, closing, day_before
from abstats.config.id_types import unit_types, with_linked
from abstats.config.keys import ExperimentKeys, ProjectKeys
from abstats.config.later_entries import measure_from_of, trigger_of
from abstats.config.metrics import Metric
from abstats.config.phases import largest_shares, phases_of
from abstats.config.traits import resolve_traits
from abstats.errors import suggest
from abstats.variants import Variants


def resolve_experiment(
    name: str,
    own: ExperimentKeys,
    project: ProjectKeys,
    metrics: Mapping[str, Metric],
    groups: Collection[str] = (),
) -> Experiment:
    """`groups` are spelt out already, and serve only to correct a misspelt one."""
    inherited = project.defaults.model_fields_set - own.model_fields_set
    keys = own.model_copy(update={key: getattr(project.defaults, key) for key in inherited})

    def fault(key: str, message: str) -> ConfigError:
        section = "defaults" if key in inherited else f"experiments.{name}"
        return ConfigError(f"{section}.{key}: {message}")

    if (control := keys.control) is None:
        raise fault("control", "this key is required. Name the control variant.")
    if keys.phases:
        if own.split is not None:
            raise fault("phases", "takes the place of split. Remove one of the two.")
        keys = keys.model_copy(update={"split": None})
    keys = with_clusters(keys, fault)
    used = _metrics_of(keys, metrics, groups, fault)

    types = unit_types(project.exposures)
    unit_type = keys.unit_type or next(iter(types))
    if unit_type not in types and isinstance(project.exposures.unit, dict):
        hint = suggest(unit_type, types)
        raise fault("unit_type", f"exposures.unit has no id type {unit_type!r}. {hint}")
    used = {key: with_linked(metric, name, unit_type, project) for key, metric in used.items()}
    trigger = trigger_of(keys, metrics, fault)
    trigger = trigger and with_linked(trigger, name, unit_type, project)
    sources = sorted({s for metric in (*used.values(), trigger) if metric for s in metric.sources})
    traits = resolve_traits(name, keys, unit_type, project, fault)

    _check_years(keys, fault)
    calendar = Calendar(project.timezone)
    start = calendar.instant(keys.start_date)
    first_day = calendar.day_of(start)
    stop = _stop(keys.end_date, calendar)
    if stop <= start:
        written = str(keys.end_date).removesuffix(" 00:00:00")
        raise fault("end_date", f"{written} is before start_date.")
    try:
        phases = phases_of(keys, calendar, start, stop)
    except ValueError as error:
        raise fault("phases", str(error)) from None
    variants = Variants(control, largest_shares(phases), project.exposures.ignore_variants)
    if variants.fault:
        raise fault("phases" if keys.phases else "split", variants.fault)
    measure_from = measure_from_of(keys, calendar, start, stop, fault)
    end_day = day_before(stop, calendar)
    last_day = day_before(max(closing(metric, stop) for metric in used.values()), calendar)
    tables = [project.exposures, *(project.sources[source] for source in sources)]
    late_days = max(project.late_days if t.late_days is None else t.late_days for t in tables)
    measured_day = first_day if measure_from is None else calendar.day_of(measure_from)
    days = end_day - measured_day + 1  # an end past the limit, such as in 2099, is no plan
    return Experiment(
        name=name,
        keys=keys,
        variants=variants,
        phases=tuple(phases),
        metrics=used,
        unit_type=unit_type,
        start=start,
        stop=stop,
        first_day=first_day,
        measured_day=measured_day,
        end_day=end_day,
        last_day=last_day,
        final_day=max(last_day + late_days, end_day + 1),
        planned_days=keys.planned_days or (days if days <= limits.DAYS else USUAL_DAYS),
        traits=traits,
        own_keys=frozenset(own.model_fields_set),
        trigger=trigger,
        measure_from=measure_from,
    )


def _metrics_of(
    keys: ExperimentKeys, metrics: Mapping[str, Metric], groups: Collection[str], fault: Fault
) -> dict[str, Metric]:
    listed = {
        "primary_metric": [keys.primary_metric] if keys.primary_metric else [],
        "metrics": keys.metrics,
        "guardrails": list(keys.guardrails),
        "novelty_metrics": keys.novelty_metrics,
    }
    used: dict[str, Metric] = {}
    for key, names in listed.items():
        for metric in names:
            if metric not in metrics:
                known = metrics if key == "primary_metric" else [*metrics, *groups]
                raise fault(key, f"no metric is named {metric!r}. {suggest(metric, known)}")
            if key == "novelty_metrics" and not metrics[metric].has_daily_values:
                raise fault(key, f"{metric!r} is a {metrics[metric].type}, with no value by day.")
            whole = metrics[metric]
            used[metric] = whole if keys.cuped == "multi" else replace(whole, covariates=())
    if not used:
        raise fault("metrics", "nothing to analyse. Set primary_metric or metrics.")
    if len(used) > limits.METRICS:
        raise fault("metrics", f"{len(used):,} metrics; the limit is {limits.METRICS}.")
    return used


def _check_years(keys: ExperimentKeys, fault: Fault) -> None:
    begins = (("phases", phase.begins) for phase in keys.phases or ())
    dates = ((key, getattr(keys, key)) for key in ("start_date", "end_date", "measure_from"))
    for key, when in (*begins, *dates):
        if when is not None and not 1970 <= when.year < 9000:
            raise fault(key, f"{when.year} is not a likely year.")


def _stop(end: datetime | None, calendar: Calendar) -> int:
    """A midnight, as written or in the project's zone, stands for the whole day that it opens."""
    if end is None:
        return NEVER
    for reading in (end, calendar.local(calendar.instant(end))):
        if reading.time() == time():
            return calendar.midnight(to_day(reading) + 1)
    return calendar.instant(end)
