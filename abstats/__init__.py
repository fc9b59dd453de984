"""Nightly CUPED and Bayesian A/B test results from a DuckDB warehouse."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from abstats.errors import AbstatsError, RunFailedError

if TYPE_CHECKING:
    from abstats.api import backfill, plan, results, run, units
    from abstats.files.options import FileOptions
    from abstats.incremental.journal import Summary
    from abstats.tools.analyze.api import analyze, analyze_counts
    from abstats.tools.analyze.result import Analysis

__all__ = [
    "AbstatsError",
    "Analysis",
    "FileOptions",
    "RunFailedError",
    "Summary",
    "analyze",
    "analyze_counts",
    "backfill",
    "plan",
    "results",
    "run",
    "units",
]

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "Analysis": "abstats.tools.analyze.result",
    "FileOptions": "abstats.files.options",
    "Summary": "abstats.incremental.journal",
    "analyze": "abstats.tools.analyze.api",
    "analyze_counts": "abstats.tools.analyze.api",
    "backfill": "abstats.api",
    "plan": "abstats.api",
    "results": "abstats.api",
    "run": "abstats.api",
    "units": "abstats.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'abstats' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
