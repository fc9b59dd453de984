"""All of init's guesses, in the order in which they depend on each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from abstats.config.calendar import SECOND, Calendar
from abstats.errors import AbstatsError
from abstats.naming import as_name
from abstats.tools.init import columns, names
from abstats.tools.init.attributes import Attributes, find_attributes
from abstats.tools.init.designs import design
from abstats.tools.init.experiments import Experiment, describe, group_arms, randomised_type
from abstats.tools.init.exposures import Exposures, find_exposures
from abstats.tools.init.links import Ids, Links
from abstats.tools.init.metrics import SuggestedMetric, suggest_metrics
from abstats.tools.init.sources import Source, find_sources
from abstats.tools.init.tables import Tables
from abstats.warehouse.catalog import Catalog, Profile
from abstats.warehouse.entrants import Entrants

_MOST_DIMENSIONS = 2  # of the exposures' own
_NOT_TRAITS = ["version", "id", "model", "name", "tracking", "manufacturer", "brand", "campaign"]


@dataclass(frozen=True)
class Proposal:
    exposures: list[Exposures]
    units: list[dict[str, str]]  # for each of those, the id columns that experiments are on
    links: Links | None
    attributes: list[Attributes]
    sources: list[Source]
    metrics: list[SuggestedMetric]
    experiments: list[Experiment]
    skipped: dict[str, str]

    def named(self) -> set[str]:
        """The columns of exposures and attributes that experiments use."""
        keys = [e.keys for e in self.experiments]
        lists = (own[key][0] for own in keys for key in ("dimensions", "covariates") if key in own)
        clusters = {own["cluster"][0] for own in keys if "cluster" in own}
        return clusters.union(*lists)


def propose(catalog: Catalog, wanted: Sequence[str]) -> Proposal:
    tables = Tables(catalog)
    exposures = find_exposures(tables, wanted)
    arms = [arm for each in exposures for arm in each.arms]
    found = {experiment.name: experiment for experiment in group_arms(arms)}
    ignored = [arm for arm in arms if as_name(arm.variant) in found[arm.experiment].unassigned]
    entrants = Entrants(catalog, [each.logged for each in exposures], ignored)
    experiments = [experiment for experiment in found.values() if experiment.name in entrants.uses]
    if not experiments:
        ids_named = " or ".join(exposures[0].logged.units.values())
        raise AbstatsError(
            f"{exposures[0].label} looks like exposures, but no row has {ids_named}."
        )
    ids = Ids(tables, entrants, _randomise(experiments, exposures, entrants))

    sources = find_sources(tables, ids, exposures)
    taken = [name for each in exposures for name in each.table.relation.columns]
    attributes = find_attributes(tables, ids, taken)
    metrics = suggest_metrics(sources)
    entries = entrants.entries(60 * SECOND).partition_by("experiment", as_dict=True)
    units = [_units(each, experiments, list(ids.randomised)) for each in exposures]
    groups = _groups(ids, exposures, attributes)
    for experiment in experiments:
        name = experiment.name
        use = entrants.uses[name][experiment.unit_type]
        design(experiment, entries[name,], groups.get(name, {}), use)
        describe(experiment, sources, metrics, Calendar().yesterday())
        _traits(experiment, exposures, attributes)
        if experiment.unit_type != next(iter(units[0])):
            experiment.keys["unit_type"] = (
                experiment.unit_type,
                "guess: the id that keeps its variant",
            )
    reaches = [each.reach for each in sources] + [each.reach for each in attributes]
    links = ids.links if any(reach.is_linked for reach in reaches) else None
    skipped = {
        k: v
        for k, v in tables.skipped.items()
        if not links or k not in links.relation.label.split(" + ")
    }
    return Proposal(exposures, units, links, attributes, sources, metrics, experiments, skipped)


def _randomise(
    experiments: Sequence[Experiment], exposures: Sequence[Exposures], entrants: Entrants
) -> dict[str, str]:
    """Give each experiment its type of id. Returns a column for each type, the commonest first."""
    types = {kind: name for each in exposures[::-1] for kind, name in each.logged.units.items()}
    people = [kind for kind, name in types.items() if names.has(name, names.PEOPLE)]
    for experiment in experiments:
        experiment.unit_type = randomised_type(entrants.uses[experiment.name], people)
    entrants.keep({experiment.name: experiment.unit_type for experiment in experiments})
    used = [experiment.unit_type for experiment in experiments]
    return {kind: types[kind] for kind in sorted(dict.fromkeys(used), key=used.count, reverse=True)}


def _units(own: Exposures, experiments: Sequence[Experiment], types: list[str]) -> dict[str, str]:
    """A server may log a few rows of a test on devices. They are incomplete, as a check says."""
    needed = {e.unit_type for e in experiments if e.name in own.experiments}
    held = own.logged.units
    found = {k: held.get(k, "null::text") for k in types if k in held or k in needed}
    return found or dict(held)


def _shared(exposures: Sequence[Exposures]) -> list[Profile]:
    """The further columns that all of these have."""
    first, *rest = exposures
    return [c for c in first.other_columns if all(c.name in e.table.profiles for e in rest)]


def _groups(
    ids: Ids, exposures: Sequence[Exposures], attributes: Sequence[Attributes]
) -> dict[str, dict[str, pl.DataFrame]]:
    """By experiment and column, the units in each value of the columns that may be clusters."""
    found: dict[str, dict[str, pl.DataFrame]] = {}
    for kind, unit in ids.randomised.items():
        own = [each for each in exposures if kind in each.logged.units]
        shared = [c.name for c in _shared(own) if columns.is_group(c) and c.name != unit]
        places = [({each.table.relation: each.logged.units[kind] for each in own}, shared)]
        places += [
            ({each.relation: each.reach.units[kind]}, each.groups)
            for each in attributes
            if kind in each.reach.units
        ]
        for relations, candidates in (place for place in places if place[1]):
            rows = ids.entrants.groups(relations, kind, candidates)
            for (name, at), part in rows.partition_by("experiment", "column", as_dict=True).items():
                found.setdefault(name, {})[candidates[at]] = part
    return {name: dict(sorted(own.items())) for name, own in found.items()}


def _traits(
    experiment: Experiment, exposures: Sequence[Exposures], attributes: Sequence[Attributes]
) -> None:
    """Of the exposures, only columns that are named like what treatment cannot change."""
    dimensions, covariates = [], []
    if not {"cluster", "switchback"} & set(experiment.keys):
        found = [c.name for c in _shared(exposures) if columns.is_segment(c)]
        found = [n for n in found if names.has(n, names.TRAITS) and not names.has(n, _NOT_TRAITS)]
        by_trait = {names.rank(n, names.TRAITS): n for n in reversed(found)}
        dimensions = [by_trait[rank] for rank in sorted(by_trait)][:_MOST_DIMENSIONS]
        for each in attributes:
            if experiment.name in each.reach.met:
                dimensions += each.segments
                covariates += each.segments if each.relation.time else []
    experiment.keys["dimensions"] = dimensions[:6], "results are also broken down by these"
    experiment.keys["covariates"] = covariates[:6], "for CUPED, as they were at entry"
