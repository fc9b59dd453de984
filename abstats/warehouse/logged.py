"""What can be wrong with the tables in which experiments are logged."""

from collections.abc import Sequence

from abstats import limits
from abstats.config.experiments import Experiment
from abstats.config.id_types import unit_types
from abstats.errors import AbstatsError
from abstats.warehouse.entries import bounds
from abstats.warehouse.queries import QUERY_ERRORS, fetch, render
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.tables import failing_key


def without_ids(warehouse: Warehouse, experiments: Sequence[Experiment]) -> dict[str, str]:
    """Why each experiment fails that is logged in a table with no ids of its type."""
    union, unit_type = warehouse.exposures, experiments[0].unit_type
    is_typed = isinstance(union.keys.unit, dict)
    lacking = [
        at for at, t in enumerate(union.members) if is_typed and unit_type not in t.keys.unit
    ]
    if not lacking:
        return {}
    dates = [(e.name, e.key, *bounds(e, union.daily, warehouse)) for e in experiments]
    query = render("read/logged", table=union, members=lacking, experiments=dates)
    try:
        found = fetch(warehouse.connection, query).rows()
    except QUERY_ERRORS:
        return {}  # the survey says which table cannot be read
    return {
        name: f"experiments.{name}.unit_type: it is {unit_type!r}, but {table.place} logs this"
        f" experiment and has only {' and '.join(map(repr, unit_types(table.keys)))} ids. Set"
        " unit_type to what was randomised, and name that column in each table that logs it."
        for name, at in found
        for table in [union.members[at]]
    }


def scan_faults(warehouse: Warehouse, errors: Sequence[tuple[Experiment, str]]) -> dict[str, str]:
    """Whose SQL made each of these experiments' scans fail. Raises if it is a table's."""
    exposures, faults = warehouse.exposures, dict[str, str]()
    for experiment, cause in errors:
        traits = (t for t in experiment.traits if t.table is None and not exposures.find(t.name))
        own = dict.fromkeys(["where"] * bool(experiment.keys.where) + [t.key for t in traits])
        if not own or not faults:
            for table in exposures.members or [exposures]:
                if key := failing_key(warehouse.connection, table):
                    raise AbstatsError(f"{table.place}.{key}: {cause}")
        if not own:
            raise AbstatsError(f"exposures: {cause}")
        faults[experiment.name] = f"experiments.{experiment.name}.{' or '.join(own)}: {cause}"
    return faults


def too_many_variants(warehouse: Warehouse) -> str:
    tables = warehouse.project.keys.exposures.tables.items()
    columns = " or ".join(f"{place}.variant: column {keys.variant!r}" for place, keys in tables)
    return (
        f"{columns} holds more than {limits.VARIANTS} values in one experiment, which is the limit."
        " Is it an id rather than the variant?"
    )
