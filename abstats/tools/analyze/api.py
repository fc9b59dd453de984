"""One experiment analysed from a table, with no warehouse and no config."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from abstats.config.keys import CupedMode, MetricType
from abstats.errors import AbstatsError
from abstats.files.options import FileOptions
from abstats.tools.analyze import cells, counts, labels
from abstats.tools.analyze.blanks import Blanks, Missing
from abstats.tools.analyze.clusters import clustered, with_clusters
from abstats.tools.analyze.conclude import Tally, conclude_cells
from abstats.tools.analyze.counts import Counts
from abstats.tools.analyze.quantiles import with_quantile
from abstats.tools.analyze.question import (
    Formula,
    Label,
    Names,
    Question,
    Split,
    Value,
    ask,
    listed,
    parse_metrics,
)
from abstats.tools.analyze.result import Analysis
from abstats.tools.analyze.rows import Data, read_rows
from abstats.tools.analyze.strays import set_aside
from abstats.tools.analyze.units import to_units


def analyze(
    data: Data,
    *,
    variant: str,
    control: Label,
    metrics: Names = (),
    ratios: Names = (),
    quantiles: Names = (),
    unit: str | None = None,
    missing: Missing | None = None,
    where: str | None = None,
    dimensions: Names = (),
    strata: Names = (),
    adaptive: bool = False,
    cluster: str | None = None,
    covariates: Names = (),
    cuped: CupedMode = "multi",
    summed: Names = (),
    lower_is_better: Names = (),
    alpha: float = 0.05,
    beta_prior: tuple[float, float] = (1, 1),
    split: Split | None = None,
    ignore_variants: Label | Sequence[Label] = (),
    file_options: FileOptions | None = None,
) -> Analysis:
    """Compare each variant with control, as `abstats analyze` does.

    Args:
        data: A Polars or pandas frame, or a file's path.
        variant: The column that names each row's variant.
        control: The variant that the others are compared with.
        metrics: Each is "column", "column:pre_column" or "name=SQL". The first is the primary.
        ratios: Each is "numerator/denominator", perhaps with ":pre_numerator/pre_denominator".
        quantiles: Each is "column:0.9". A cell holds one row's value, or a list of a unit's.
        unit: The id column, if a unit may have several rows. By default a row is a unit.
        missing: What a blank outcome means: "drop" leaves its unit out of that metric, and "zero"
            counts it as 0. With a row for each unit, a blank is refused until this is set.
        where: An SQL condition that picks rows.
        dimensions: Columns to break results down by.
        strata: Columns to compare arms within, such as the phase of a ramp that a unit entered in.
        adaptive: Weigh strata by their units, as a bandit's days of entry must be.
        cluster: The column that was randomised, such as a city, if whole groups of units were.
        covariates: Further columns from before exposure, for CUPED.
        cuped: "multi" uses every covariate, "classic" the first, and "off" none.
        summed: Metrics that are means of sums even though they hold only 0 and 1.
        lower_is_better: Metrics for which a fall is a win.
        alpha: The false-alarm rate of tests and intervals.
        beta_prior: The successes and failures that each proportion's posterior starts from.
        split: Each variant's planned share, for the sample-ratio check. Rows in a variant with no
            share are left out, with a warning.
        ignore_variants: Variants, such as a flag's "false", whose rows are left out as expected.
        file_options: How to read a file that leaves something open.
    """
    asked = parse_metrics(metrics, ratios, quantiles, covariates, summed)
    names = [metric.name for metric in asked]
    question = ask(
        names,
        control,
        split,
        ignore_variants,
        lower_is_better,
        alpha,
        strata,
        adaptive,
        beta_prior,
        cuped,
    )
    if cluster is not None and question.strata:
        raise AbstatsError(
            "cluster and strata cannot be used together. Analyse each stratum alone."
        )
    if adaptive and listed(quantiles):
        raise AbstatsError("A quantile cannot be adaptive: a losing arm has too few units a day.")
    used = [_for_mode(metric, cuped) for metric in asked]
    values = (value for m in used for value in (*m.outcome, *m.before, *m.covariates))
    rows = read_rows(
        data, file_options, variant, values, where, _grouping(dimensions, question, cluster), unit
    )
    for value in (value for metric in used for value in metric.outcome):
        if value.sql is None and rows.values[value].null_count() == len(rows.variant):
            raise AbstatsError(f"{rows.place}, column {value.name!r}: is empty on every row.")
    arms, question = labels.variants(rows.variant, question, rows.place)
    incomplete = rows.incomplete, rows.incomplete + len(rows.variant)
    notes = labels.lookalikes(arms.names)
    rows, arms, strays = set_aside(rows, arms, question.variants)
    blanks = Blanks(missing, rows.place)
    units = to_units(rows, arms, used, blanks, question.strata)
    clusters = None
    if cluster is not None:
        units, clusters = clustered(units, cluster, listed(dimensions), rows.place)
    within = labels.strata(units.dimensions, question.strata, units.arms, rows.place)
    groups = {name: units.dimensions[name] for name in listed(dimensions)}
    found = cells.of_units(units.arms, groups, units.variables, units.kept, within, adaptive)
    if cluster is not None:
        found = with_clusters(found, units, cluster)
    for metric in (metric for metric in used if metric.quantile is not None):
        found = with_quantile(found, units, metric, within, cluster)
    tally = Tally(cells.by_value(units.arms, groups), strays, units.dropped, incomplete, clusters)
    tables = conclude_cells(question, arms.names, found, units.kinds, tally, blanks.checks)
    notes = [*rows.notes, *notes, *dict.fromkeys(units.notes + blanks.notes)]
    if cuped == "classic" and used != asked:
        notes.append("Classic CUPED takes one covariate. Set cuped to multi to use the rest.")
    return Analysis.of(*tables, question, units.kinds, notes)


def analyze_counts(
    data: Counts | Data,
    *,
    control: Label | None = None,
    variant: str = counts.VARIANT,
    successes: Names = "successes",
    trials: str = counts.TRIALS,
    missing: Missing | None = None,
    where: str | None = None,
    dimensions: Names = (),
    strata: Names = (),
    adaptive: bool = False,
    lower_is_better: Names = (),
    alpha: float = 0.05,
    beta_prior: tuple[float, float] = (1, 1),
    split: Split | None = None,
    ignore_variants: Label | Sequence[Label] = (),
    file_options: FileOptions | None = None,
) -> Analysis:
    """Compare rates that are known only as counts, such as clicks in impressions.

    Args:
        data: {variant: (successes, trials)}, or a frame or file whose rows are summed by variant.
        control: The variant that the others are compared with. In a mapping, by default the first.
        variant: The column that names each row's variant.
        successes: The column of successes, or several. With a mapping, the metric's name.
        trials: The column of trials.

    The other arguments are those of `analyze`.
    """
    names, table = listed(successes), data
    if isinstance(table, Mapping):
        if len(names) != 1:
            raise AbstatsError("Counts by variant are of one metric. Give it one name.")
        control = next(iter(table), "") if control is None else control
        table, variant, trials = counts.as_frame(table, names[0]), counts.VARIANT, counts.TRIALS
    elif control is None:
        raise AbstatsError("Name the control variant: control (--control).")
    question = ask(
        names, control, split, ignore_variants, lower_is_better, alpha, strata, adaptive, beta_prior
    )
    values = map(Value, [*names, trials])
    rows = read_rows(table, file_options, variant, values, where, _grouping(dimensions, question))
    rows = replace(rows, place="Counts") if isinstance(data, Mapping) else rows
    arms, question = labels.variants(rows.variant, question, rows.place)
    notes = labels.lookalikes(arms.names)
    tries = counts.trials_of(rows, arms, Value(trials))
    rows, arms, strays = set_aside(rows, arms, question.variants, tries)
    blanks, tries = Blanks(missing, rows.place), counts.trials_of(rows, arms, Value(trials))
    outcomes = {n: counts.outcomes(rows, arms, Value(n), Value(trials), blanks) for n in names}
    groups = {c.name: labels.dimension_values(c, rows.place) for c in rows.dimensions}
    within = labels.strata(groups, question.strata, arms, rows.place)
    groups = {name: groups[name] for name in listed(dimensions)}
    kinds: dict[str, MetricType] = dict.fromkeys(names, "proportion")
    tally = Tally(cells.by_value(arms, groups, tries), strays)
    found = cells.of_counts(arms, groups, outcomes, tries, within, adaptive)
    tables = conclude_cells(question, arms.names, found, kinds, tally, blanks.checks)
    notes = [*rows.notes, *notes, *blanks.notes]
    if len(rows.variant) > len(arms.names):
        notes.append(f"{len(rows.variant):,} rows of counts are summed by variant.")
    notes.append("Each trial counts as a unit. If one person has many, intervals are too narrow.")
    return Analysis.of(*tables, question, kinds, notes)


def _grouping(dimensions: Names, question: Question, cluster: str | None = None) -> list[str]:
    """The columns whose values sort units into groups."""
    shown, design = listed(dimensions), question.strata if cluster is None else [cluster]
    return [*shown, *(name for name in design if name not in shown)]


def _for_mode(metric: Formula, cuped: CupedMode) -> Formula:
    """The metric with only the covariates that the mode uses."""
    if cuped == "off":
        return replace(metric, before=(), covariates=())
    if cuped == "classic":
        alone = not metric.before and not metric.is_ratio
        return replace(metric, covariates=metric.covariates[:1] if alone else ())
    return metric
