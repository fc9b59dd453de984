"""Each shard's rows as a file of their own, so that no more than a few are in memory at once."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from abstats.engine.answers import Thresholds
from abstats.engine.cohort import Label
from abstats.engine.jobs import Job
from abstats.engine.layout import OpenShard
from abstats.engine.unit_rows import unit_rows
from abstats.moments import Variables
from abstats.tools.units.ids import Ids


@dataclass(frozen=True)
class Part:
    file: Path
    units: int
    traits: dict[str, str]  # each one's column
    variables: dict[str, Variables[str]]  # each metric's columns
    names: dict[str, str]  # what `analyze` is to call each metric


def write_part(
    shard: OpenShard, job: Job, thresholds: Mapping[str, Thresholds], ids: Ids, folder: Path
) -> list[Part]:
    rows = unit_rows(shard, job, thresholds)
    taken = {"all", "unit", *rows.design}
    names = {metric: _free(metric, taken) for metric in rows.variables}
    traits = {trait: _free(trait, taken) for trait in rows.traits}
    columns = {Label(metric): name for metric, name in names.items()}
    columns |= {label: _free("__".join(label), taken) for label in rows.values if label.part}
    outcomes = (label for own in rows.variables.values() for label in own.outcome)
    frame = pl.DataFrame(
        {"unit": ids.of(rows.keys)}
        | rows.design
        | {traits[trait]: values for trait, values in rows.traits.items()}
        | {columns[label]: rows.values[label] for label in (*outcomes, *rows.values)}
    )
    file = folder / uuid.uuid4().hex
    frame.sort("unit", "entered_at").write_parquet(file, compression="lz4")
    variables = {metric: own.map(columns.__getitem__) for metric, own in rows.variables.items()}
    return [Part(file, frame.height, traits, variables, names)]


def _free(name: str, taken: set[str]) -> str:
    """A name that needs no quotes in `analyze`, and differs from all others in more than case."""
    plain = found = re.sub(r"^\W|[^\w .-]| $", "_", name)
    number = 1
    while found.casefold() in taken:
        number += 1
        found = f"{plain}_{number}"
    taken.add(found.casefold())
    return found
