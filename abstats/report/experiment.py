"""An experiment's page."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from typing import Any

from abstats.report import charts, definitions, health, lifts, pages, text
from abstats.report.days import days
from abstats.report.folder import page_name
from abstats.report.metrics import MetricResults, Row, gather, labels_of
from abstats.report.pens import Pens, pens_for
from abstats.report.reading import Details
from abstats.report.standing import Standing

_WEB_ADDRESS = re.compile(r"https?://\S+", re.ASCII | re.IGNORECASE)  # any other link stays text


def experiment_page(
    standing: Standing, details: Details, linked: Container[str], stamp: str
) -> str:
    """`linked` has the experiments with pages."""
    row, described, trusted = standing.row, standing.described, standing.is_trusted
    definition = json.loads(row["definition"] or "{}")
    listed = (name for name in definition.get("metrics", ()) if name in described)
    about = {name: described[name] for name in (*listed, *described)}
    metrics = gather(details.results, about, definition.get("guardrails"))
    primary = next((metric for metric in metrics if metric.role == "primary"), None)
    pens = pens_for(
        [*details.results, *details.series, *details.posteriors, *details.since_exposure]
    )
    labels = labels_of(about)
    troubles, passed = health.arrange(details.checks, labels)
    current = [other for other in details.interactions if other["as_of"] == row["as_of"]]
    lines = lifts.by_metric(metrics, lifts.NIGHTLY, trusted=trusted)
    plan = {"planned_days": row["planned_days"] or definition.get("planned_days")}
    return pages.render(
        "experiment",
        stamp,
        title=row["label"],
        standing=standing,
        level=text.level(row["alpha"]),
        primary=primary,
        leader=_leader(primary, row["variant"]),
        link=row["link"] if _WEB_ADDRESS.fullmatch(row["link"] or "") else None,
        lines=lines,
        guardrails=[line for line in lines if line.metric.role == "guardrail"],
        worse=[x for x in lines if x.metric.role == "secondary" and lifts.WORSE in x.verdicts],
        days=days(details.days, labels),
        funnels={
            m.name: list(_steps(m, about[m.name], details.funnels))
            for m in metrics
            if m.type == "funnel"
        },
        details=[(metric, _charts(metric, details, pens, row["alpha"])) for metric in metrics],
        segments=[
            (metric, name, lifts.by_segment(metric, name, lifts.NIGHTLY, trusted=trusted))
            for metric in metrics
            for name in sorted(metric.segments)
        ],
        tests=sorted(
            (test for test in details.segment_tests if test["p_value"] is not None),
            key=lambda t: (t["p_value"], t["metric"], t["dimension"], t["variant"]),
        ),
        differing=sorted(
            {(t["metric"], t["dimension"]) for t in details.segment_tests if t["significant"]}
        ),
        labels=labels,
        interactions=[
            (other, other["other_experiment"] in linked and page_name(other["other_experiment"]))
            for other in current
        ],
        interactions_elsewhere=bool(details.interactions) and not current,
        troubles=troubles,
        passed=passed,
        settings=definitions.settings(definition | plan, labels),
        tables=definitions.tables(definition),
        defined=[
            (name, own, definitions.metric(json.loads(own["definition"])))
            for name, own in about.items()
        ],
    )


def _leader(primary: MetricResults | None, shipped: str | None) -> Row | None:
    """The arm to ship or, failing that, the one that looks best."""
    if primary is None:
        return None
    return max(
        (row for row in primary.arms if row["effect"] is not None),
        key=lambda r: (r["variant"] == shipped, r["status"] == "ok", primary.sign * r["effect"]),
        default=None,
    )


def _steps(
    metric: MetricResults, about: Row, funnels: Sequence[Row]
) -> Iterator[tuple[str, list[tuple[str, int, int, int]]]]:
    """Each step's label and, for each arm: its name, units, units before the step, and after it."""
    arms = [row for row in funnels if row["metric"] == metric.name and row["units"]]
    if arms and all(row["status"] != "invalid_values" for row in metric.arms):
        for step, label in enumerate(json.loads(about["step_labels"])):
            counts = ([arm["units"], *arm["reached"]] for arm in arms)
            yield (
                label,
                [
                    (arm["variant"], own[0], own[step], own[step + 1])
                    for arm, own in zip(arms, counts, strict=True)
                ],
            )


def _charts(metric: MetricResults, details: Details, pens: Pens, alpha: float) -> dict[str, Any]:
    def own(rows: list[Row]) -> list[Row]:
        return [row for row in rows if row["metric"] == metric.name]

    series, bins = own(details.series), {row["chart"]: row for row in own(details.bins)}
    return {
        "posteriors": charts.posteriors(metric, pens),
        "narrowing": charts.narrowing(metric, own(details.posteriors), pens),
        "lift": charts.lift_by_day(metric, series, pens),
        "chance": charts.chance_by_day(series, pens),
        "p_value": charts.p_value_by_day(series, pens, alpha),
        "since_exposure": charts.since_exposure(own(details.since_exposure), pens),
        "scatter": charts.cuped_scatter(metric, bins.get("scatter")),
        "histogram": charts.cuped_histogram(metric, bins.get("histogram")),
    }
