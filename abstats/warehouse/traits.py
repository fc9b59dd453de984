"""The columns that hold units' traits, as SQL on the exposures or on a table of attributes."""

from collections.abc import Sequence
from typing import NamedTuple

from abstats.config.experiments import Experiment
from abstats.config.project import UNTRUSTED_SQL
from abstats.config.traits import Trait
from abstats.errors import AbstatsError, suggest
from abstats.warehouse.ids import NUMBERS, sql_as_text
from abstats.warehouse.origins import could_be_sql
from abstats.warehouse.queries import identifier
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.tables import named_sql


class TraitColumn(NamedTuple):
    """A dimension that is also a numeric covariate is read as two of these."""

    name: str
    table: str | None  # its [attributes.NAME]
    is_number: bool
    sql: str

    @property
    def array(self) -> str:
        """Its name among extracted rows."""
        return f"{'number' if self.is_number else 'category'}:{self.name}"

    @property
    def key(self) -> str:
        """For an attribute, its name among the fingerprints of an experiment's exposures."""
        return f"attributes.{self.table}.{self.name}" + " as a number" * self.is_number


def trait_columns(warehouse: Warehouse, experiments: Sequence[Experiment]) -> list[TraitColumn]:
    """Categories first. Any two come in the same order, whichever experiments are read."""
    shared = warehouse.project.keys.exposures.dimensions
    found = {_column(warehouse, e, trait) for e in experiments for trait in e.traits}
    return sorted(found, key=lambda c: (c.is_number, [*shared, c.name].index(c.name), c.name))


def _column(warehouse: Warehouse, experiment: Experiment, trait: Trait) -> TraitColumn:
    table = warehouse.exposures if trait.table is None else warehouse.attributes(trait.table)
    if found := table.find(trait.name):
        sql, kind = identifier(found[0]), found[1]
    else:
        try:
            sql, kind = _expression(warehouse, experiment, trait)
        except AbstatsError as error:
            section = warehouse.project.section(experiment, trait.key)
            raise AbstatsError(f"{section}.{error}") from None
    is_time = kind == "date" or kind.startswith("timestamp")
    if trait.key != "covariates" or not (is_time or kind in NUMBERS):
        return TraitColumn(trait.name, trait.table, False, sql_as_text(sql, kind))
    number = f"epoch({sql}) / 86400" if is_time else f"{sql}::double"
    sql = f"case when isfinite({number}) then {number} end"
    return TraitColumn(trait.name, trait.table, True, sql)


def _expression(warehouse: Warehouse, experiment: Experiment, trait: Trait) -> tuple[str, str]:
    """Bound for each experiment, so that a fault in it fails no other."""
    project, table = warehouse.project, warehouse.exposures
    if could_be_sql(trait.name) and project.allows_sql(experiment, trait.name):
        return named_sql(warehouse.connection, table, trait.name, trait.key)
    message = f"{trait.key}: {trait.name!r} is no column of the exposures, and no attribute."
    if could_be_sql(trait.name):
        raise AbstatsError(f"{message} A registry row may not hold {UNTRUSTED_SQL}")
    known = [name for one in table.members or [table] for name in one.kinds]
    known += [name for keys in project.keys.attributes.values() for name in keys.columns]
    raise AbstatsError(f"{message} {suggest(trait.name, dict.fromkeys(known))}")
