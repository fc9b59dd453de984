"""From measured moments to the rows of each table that one metric decides alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from abstats.arrays import Bools, Ints
from abstats.conclusions.conclude import estimate_blocks
from abstats.conclusions.terms import Terms, settings, with_context
from abstats.engine.jobs import segments_of
from abstats.engine.layout import Layout
from abstats.engine.passes import Measured
from abstats.engine.unit_counts import Segmentation, UnitCounter
from abstats.incremental.parts import Part
from abstats.incremental.plan import Plan
from abstats.segments import ALL
from abstats.stats import DAY_KEY
from abstats.stats.bins import Binner
from abstats.stats.corrections import correct_tests, heterogeneity
from abstats.stats.table import Block, tabulate
from abstats.store import schema


def blocks(
    one: Measured, shown: Bools | bool = True, entered: Ints | None = None
) -> Iterator[Block]:
    """One for each of the job's views. `shown` and `entered` are [slot, arm]."""
    job, metric = one.job, one.metric
    supported = np.full(len(job.days), job.experiment.supports(metric))
    if job.experiment.keys.switchback and entered is not None:
        # Where no period that has ended counts, the source's clock is too coarse for them.
        supported &= one.views[0].units[0].any(axis=1) | ~entered.any(axis=1)
    for at, (view, moments) in enumerate(zip(job.views, one.views, strict=True)):
        occupied = np.any(view.units, axis=1)[..., None] if isinstance(view, Segmentation) else True
        yield Block(
            experiment=job.experiment.name,
            metric=metric.name,
            dimension=view.dimension if isinstance(view, Segmentation) else ALL,
            segments=segments_of(view),
            days=job.days,
            arms=job.arms,
            moments=moments,
            kind=metric.type,
            cuped=job.experiment.cuped if job.experiment.pre_period_days(metric) else "off",
            settings=settings(job.experiment, metric),
            shown=shown & occupied,
            caps=one.caps,
            extremes=one.extremes if view is None else None,
            entered=view.units.swapaxes(1, 2) if isinstance(view, Segmentation) else entered,
            supported=supported,
            worth=one.worth[at] if one.worth else np.nan,
        )


def estimate_rows(
    measured: Sequence[Measured], plans: Mapping[str, Plan], counter: UnitCounter, layout: Layout
) -> dict[str, pl.DataFrame]:
    results: list[Block] = []
    novelty: list[Block] = []
    bins: list[tuple[Any, ...]] = []
    steps = [schema.frame("funnel_steps")]
    for one in measured:
        plan = plans[one.job.experiment.name]
        wanted = np.isin(one.job.days, plan.days(Part.of(one.metric.name)))
        if not wanted.any():
            continue
        present, entered = _entrants(one, counter)
        shown = wanted[:, None] & present
        whole, *segmented = blocks(one, shown, entered)
        results += [whole, *segmented]
        if one.novelty is not None:
            moments = one.novelty.swapaxes(0, 1)
            by_day = replace(
                whole,
                segments=list(map(str, range(len(moments.units)))),
                moments=moments,
                cuped="off" if whole.cuped == "off" else "classic",
                shown=shown & moments.plain.units.any(axis=2, keepdims=True),
                entered=None,
                worth=np.nan,
            )
            novelty.append(by_day)
        if one.sample is not None:
            bins += _bins(one, wanted)
        if one.steps is not None:
            steps.append(_steps(one, one.steps, shown))

    tables = estimate_blocks(results) if results else {}
    if novelty:
        tables["days_since_exposure"] = tabulate(novelty, posteriors=False).rename(
            {"segment": "day"}
        )
    tables["cuped_bins"] = schema.frame("cuped_bins", bins)
    tables["funnel_steps"] = pl.concat(steps)
    if overlaps := [one for one in measured if one.overlap is not None]:
        tables["interactions"] = _interactions(overlaps, plans, layout)
    return {name: schema.frame(name, rows) for name, rows in tables.items()}


def _entrants(one: Measured, counter: UnitCounter) -> tuple[Bools, Ints]:
    """By slot and arm: whether it has a row, and its units, with those whose windows are open."""
    experiment, days = one.job.experiment, one.job.days
    counts = counter.unit_counts(experiment.name, range(experiment.first_day, days[-1] + 1))
    entered = counts.counted.T[days - counts.first_day]
    return counts.present(days, experiment.declared), entered


def _steps(one: Measured, reached: Ints, shown: Bools) -> pl.DataFrame:
    step, arm, slot = np.nonzero(np.broadcast_to(shown.T, reached.shape))
    rows = {
        "experiment": one.job.experiment.name,
        "as_of": one.job.days[slot],
        "metric": one.metric.name,
        "step": step + 1,
        "variant": pl.Series(one.job.arms).gather(arm),
        "is_control": arm == 0,
        "units": one.views[0].plain.units[0, slot, arm],
        "reached": reached[step, arm, slot],
    }
    return schema.frame("funnel_steps", pl.DataFrame(rows))


def _bins(one: Measured, wanted: Bools) -> Iterator[tuple[Any, ...]]:
    job, sample = one.job, one.sample
    assert sample is not None and job.sample_rates is not None
    binner = Binner(one.views[0][0], one.metric.type, job.experiment.cuped == "multi")
    for slot in np.flatnonzero(wanted).tolist():
        for row in binner.bins(slot, *sample.on(slot, job.sample_rates[slot])):
            yield job.experiment.name, int(job.days[slot]), one.metric.name, *row


def _interactions(
    overlaps: Sequence[Measured], plans: Mapping[str, Plan], layout: Layout
) -> pl.DataFrame:
    """Another experiment's arms are segments of this one, and take the same test."""
    owner = np.repeat(layout.experiments, np.diff(layout.first_cell))
    found, totals = [], {}
    for one in overlaps:
        assert one.overlap is not None
        experiment = one.job.experiment
        partners = [partner.name for partner in plans[experiment.name].partners]
        cells = np.flatnonzero(np.isin(owner, partners) & one.overlap.units.any(axis=1))
        totals[experiment.name] = float(one.views[0].plain.units[0, -1].sum())
        found.append(
            Block(
                experiment=experiment.name,
                metric=one.metric.name,
                dimension=ALL,
                segments=owner[cells].tolist(),
                days=one.job.days[-1:],
                arms=one.job.arms,
                moments=one.overlap[cells, None],
                # A quantile is compared through the share of rows at or below it.
                kind="ratio" if one.metric.type == "quantile" else one.metric.type,
                cuped="off",
            )
        )
    rows = tabulate(found, posteriors=False).fill_nan(None).rename({"segment": "other_experiment"})
    rows = with_context(rows, [Terms.of(plans[name].experiment) for name in totals])
    pair = [*DAY_KEY, "other_experiment", "metric"]
    arms_tested = pl.len().over(pair)
    tests = (
        heterogeneity(rows, [*pair, "variant"])
        .sort("p_value", "variant")
        .with_columns((pl.col("p_value", "sequential_p_value") * arms_tested).clip(upper_bound=1))
        .unique(pair, keep="first")
    )
    shared = rows.group_by(pair).agg(pl.first("alpha"), shared_units=pl.sum("units"))
    total = pl.col("experiment").replace_strict(totals, return_dtype=pl.Float64)
    shared = shared.with_columns(overlap=pl.col("shared_units") / total)
    return correct_tests(shared.join(tests, on=pair, how="left"))
