"""Surveying the traits that experiments name themselves: fingerprints, and whatever is at fault."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from abstats import limits
from abstats.arrays import Array
from abstats.config.experiments import Experiment
from abstats.errors import AbstatsError
from abstats.naming import by_name
from abstats.warehouse.entries import attribute_queries, exposure_query
from abstats.warehouse.queries import QUERY_ERRORS, cause, fetch, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.streams import Attribute, Exposures, Survey
from abstats.warehouse.survey import time_step
from abstats.warehouse.traits import TraitColumn, trait_columns


def survey_traits(
    warehouse: Warehouse, experiments: Sequence[Experiment], survey: Survey, day: int
) -> None:
    """Add to the survey of the exposures. An attribute counts on the day that its unit entered."""
    shared = warehouse.project.keys.exposures.dimensions
    surveyed = [e for e in experiments if e.name in survey.exposures]
    # Those that use the same tables fail together, so they are scanned together.
    groups: dict[frozenset[str | None], list[Experiment]] = {}
    for experiment in (e for e in surveyed if any(t.name not in shared for t in e.traits)):
        groups.setdefault(frozenset(t.table for t in experiment.traits), []).append(experiment)
    for some in groups.values():
        variants = by_name(v for e in some for v in survey.exposures[e.name].variants)
        try:
            for name, attribute, sums in _fingerprints(warehouse, some, variants, survey, day):
                survey.exposures[name] = _with(survey.exposures[name], attribute, sums)
            rows = max(survey.exposures[e.name].stream.rows.sum() for e in some)
            could_crowd = rows > limits.DIMENSION_VALUES
            faults = dict(crowded(warehouse, some, variants, day)) if could_crowd else {}
        except AbstatsError as error:
            faults = {experiment.name: str(error) for experiment in some}
        survey.experiment_faults |= faults
        for name in faults:
            del survey.exposures[name]


def too_many_values(place: str, name: str) -> str:
    return (
        f"{place}: {name!r} has more than {limits.DIMENSION_VALUES:,} values, which is the limit."
        " Is it an id? Group its values in its table's sql."
    )


def _fingerprints(
    warehouse: Warehouse, some: list[Experiment], variants: list[str], survey: Survey, day: int
) -> Iterator[tuple[str, Attribute, Array]]:
    traits, calendar = trait_columns(warehouse, some), warehouse.project.calendar
    for table, query in attribute_queries(warehouse, some, variants, day, traits).items():
        positions = [at for at, trait in enumerate(traits) if trait.table == table]
        step, untimed = time_step(calendar, day), not warehouse.attributes(table).time
        sql = render("read/survey_attributes", query=query, positions=positions, step=step)
        try:
            found = fetch(warehouse.connection, sql)
        except QUERY_ERRORS as error:
            raise AbstatsError(f"attributes.{table}: {cause(error)}") from None
        for experiment in some:
            rows = found.filter(experiment=experiment.name)
            own = trait_columns(warehouse, [experiment])
            days = survey.exposures[experiment.name].stream.days
            entered = np.searchsorted(days, [calendar.day_of(time) for time in rows["first"]])
            for at in (at for at in positions if traits[at] in own):
                sums = np.zeros(len(days), np.uint64)
                np.add.at(sums, entered, rows[str(at)].to_numpy())
                yield experiment.name, Attribute(traits[at].key, untimed), sums


def _with(exposures: Exposures, attribute: Attribute, sums: Array) -> Exposures:
    fingerprints = exposures.stream.fingerprints | {attribute.key: sums}
    stream = replace(exposures.stream, fingerprints=fingerprints)
    return replace(exposures, stream=stream, attributes=(*exposures.attributes, attribute))


def crowded(
    warehouse: Warehouse, some: Sequence[Experiment], variants: Sequence[str], day: int
) -> Iterator[tuple[str, str]]:
    """Each experiment that has a trait with too many values, and what to say of it."""
    project = warehouse.project
    traits = [trait for trait in trait_columns(warehouse, some) if not trait.is_number]
    own = [trait for trait in traits if trait.table is None]
    # A whole table is much quicker to count than its exposed units, and mostly settles the matter.
    suspects = [trait for trait in traits if trait.table and _could_crowd(warehouse, trait)]
    queries = [
        (query, {at: trait for at, trait in enumerate(suspects) if trait.table == table})
        for table, query in attribute_queries(warehouse, some, variants, day, suspects).items()
    ]
    if own:
        rows = render("read/exposure_rows", **exposure_query(warehouse, some, day, own))
        queries.append((rows, dict(enumerate(own))))
    for rows, counted in queries:
        query = render("read/trait_counts", rows=rows, positions=list(counted))
        for name, *counts in fetch(warehouse.connection, query).iter_rows():
            experiment, pairs = (
                project.experiments[name],
                zip(counted.values(), counts, strict=True),
            )
            many = {trait.name for trait, count in pairs if count > limits.DIMENSION_VALUES}
            for trait in (trait for trait in experiment.traits if trait.name in many):
                shared = trait.name in project.keys.exposures.dimensions
                section = "exposures" if shared else project.section(experiment, trait.key)
                key = "dimensions" if shared else trait.key
                yield name, too_many_values(f"{section}.{key}", trait.name)


def _could_crowd(warehouse: Warehouse, trait: TraitColumn) -> bool:
    relation = warehouse.attributes(str(trait.table)).relation
    query = f"select count(distinct {trait.sql}) from {relation}"
    with contextlib.suppress(*QUERY_ERRORS):  # it may fail only on units that were never exposed
        return bool(fetch(warehouse.connection, query).item() > limits.DIMENSION_VALUES)
    return True
