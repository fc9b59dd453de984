"""From cells to `results` and `checks`, as one day of an experiment that has no dates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from abstats.arrays import Bools, Ints
from abstats.conclusions.conclude import conclude, estimate_blocks
from abstats.conclusions.memory import Memory
from abstats.conclusions.terms import Terms
from abstats.config.keys import MetricType, is_binary
from abstats.health.assignment import Assignment
from abstats.health.check import Check, as_table
from abstats.health.unit_checks import check_units
from abstats.segments import ALL
from abstats.stats.cluster_counts import ClusterCounts
from abstats.stats.estimate import Settings
from abstats.stats.table import Block
from abstats.stats.unit_counts import Strays, UnitCounts
from abstats.store import schema
from abstats.tools.analyze.cells import ByValue, Cells
from abstats.tools.analyze.question import Question

EXPERIMENT = "analysis"

_DAY = 0  # the statistics work by day; an analysis has no date, so its as_of ends as NULL


class Tally(NamedTuple):
    """What the checks need, besides the cells."""

    values: ByValue
    strays: Strays
    dropped: Ints | None = None  # by the arm first seen; None when a row is a unit
    incomplete: tuple[int, int] = (0, 0)  # rows left out, and all rows
    clusters: ClusterCounts | None = None


def conclude_cells(
    question: Question,
    arms: list[str],
    cells: Sequence[Cells],
    kinds: Mapping[str, MetricType],
    tally: Tally,
    findings: Sequence[Check],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`cells` starts with the whole population. `findings` are checks already made."""
    assignment = _assignment(question, arms, cells, tally)
    moot = ["allocation_drift", "excluded_units"]
    moot += ["multiple_variants"] if tally.dropped is None else []
    # Shares that differ between strata add up to no shares that could be guessed.
    moot += ["sample_ratio"] if question.strata and question.variants.split is None else []
    moot += [] if tally.incomplete[0] else ["incomplete_rows"]
    checks = as_table(EXPERIMENT, [*check_units(assignment, without=moot), *findings])

    tables = estimate_blocks(list(_blocks(question, arms, assignment.present, cells, kinds)))
    tables["checks"] = pl.concat([checks, tables["checks"].sort("subject")])
    roles = dict.fromkeys(kinds, "secondary") | {next(iter(kinds)): "primary"}
    better = dict.fromkeys(kinds, "higher") | dict.fromkeys(question.lower_is_better, "lower")
    terms = Terms(EXPERIMENT, question.alpha, roles, better, question.variants.split is not None)
    tables, _ = conclude([terms], tables, None, Memory())
    results = tables["results"].sort(
        pl.col("dimension").cast(pl.Enum([view.dimension for view in cells])),
        pl.col("metric").cast(pl.Enum(list(kinds))),
        "segment",
        pl.col("variant").cast(pl.Enum(arms)),
    )
    return (
        schema.frame("results", results.drop("as_of")),
        schema.frame("checks", tables["checks"].drop("as_of")),
    )


def _assignment(
    question: Question, arms: list[str], cells: Sequence[Cells], tally: Tally
) -> Assignment:
    (values, strays, dropped, incomplete, clusters), split = tally, question.variants.split
    counted = cells[0].units.T
    gone = np.zeros_like(counted) if dropped is None else dropped[:, None]
    counts = UnitCounts(arms, _DAY, counted + gone, gone, np.zeros(1, np.int64))
    # Counts can name an arm that has no trials, which is then missed like one in the split.
    declared = arms if dropped is None else question.variants.declared
    segments = {
        (view.dimension, name): units[None]
        for view in cells[1:]
        for name, units in zip(view.segments, view.units, strict=True)
    }
    present = counts.present(np.array([_DAY]), dict.fromkeys(declared, _DAY))
    return Assignment(
        [_DAY], counts, present, split, segments, values, strays, [incomplete], clusters=clusters
    )


def _blocks(
    question: Question,
    arms: list[str],
    present: Bools,
    cells: Sequence[Cells],
    kinds: Mapping[str, MetricType],
) -> Iterator[Block]:
    for view in cells:
        occupied = np.reshape(view.units.any(axis=1), (-1, 1, 1)) | (view.dimension == ALL)
        for name, kind in kinds.items():
            yield Block(
                experiment=EXPERIMENT,
                metric=name,
                dimension=view.dimension,
                segments=view.segments,
                days=np.array([_DAY]),
                arms=arms,
                moments=view.moments[name][:, None],
                kind=kind,
                cuped=question.cuped,
                settings=Settings(
                    question.alpha, name in question.lower_is_better, *question.beta_prior
                ),
                shown=occupied & present,
                extremes=None if is_binary(kind) else view.extremes.get(name),
            )
