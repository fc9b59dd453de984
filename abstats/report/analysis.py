"""One analysis as a single HTML file that needs nothing beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from markupsafe import Markup

from abstats.errors import AbstatsError
from abstats.report import charts, folder, health, lifts, pages
from abstats.report.metrics import gather


def write_analysis_page(
    path: Path,
    title: str,
    results: pl.DataFrame,
    checks: pl.DataFrame,
    metrics: Mapping[str, Mapping[str, Any]],
    notes: Sequence[str],
) -> None:
    """`results` and `checks` have those tables' columns, for one experiment and one look.

    `metrics` gives each metric's label, type, better and format, in the order to show them.
    """
    rows = results.fill_nan(None).to_dicts()
    gathered, pens = gather(rows, metrics), charts.pens(rows)
    troubles, passed = health.arrange(checks.to_dicts())
    page = pages.render(
        "analysis",
        title=title,
        notes=notes,
        troubles=troubles,
        passed=passed,
        lines=lifts.by_metric(gathered, lifts.ONE_LOOK),
        details=[(metric, charts.posteriors(metric, pens)) for metric in gathered],
        segments=[
            (metric, dimension, lifts.by_segment(metric, dimension, lifts.ONE_LOOK))
            for metric in gathered
            for dimension in sorted(metric.segments)
        ],
        library=Markup(
            pages.library().read_text(encoding="utf-8").replace("</script", "<\\/script")
        ),
    )
    try:
        folder.write(path, page.encode())
    except OSError as error:
        raise AbstatsError(f"{path}: cannot be written: {error.strerror}") from None
