"""Whether the rows that are read now are those that a stored day was computed from."""

from collections.abc import Sequence

import numpy as np

from abstats.config.metrics import Metric
from abstats.incremental import reasons
from abstats.incremental.parts import Part
from abstats.incremental.plan import Plan
from abstats.naming import some_of


def against_stored(plan: Plan, metrics: Sequence[Metric]) -> list[str]:
    """A line for each reason why they may not be. The plan wants that one day."""
    by_reason: dict[str, list[str]] = {}
    for metric in metrics if plan.wanted[0] in plan.stored.days else ():
        if reason := _reason(plan, metric):
            by_reason.setdefault(reason, []).append(metric.name)
    return [
        f"These values may not give the stored results of {some_of(names)}: {reason.rstrip('.')}."
        for reason, names in by_reason.items()
    ]


def _reason(plan: Plan, metric: Metric) -> str | None:
    key = Part.of(metric.name), plan.wanted[0]
    if not plan.stored.has_good(*key):
        return "no numbers are stored for that day"
    done = plan.stored.parts[key]
    [now] = plan.inputs.metric_fingerprints(metric, np.array(plan.wanted))
    if cause := reasons.cause(done, now):
        return reasons.explain(plan, metric, cause)
    # That restates nothing, but CUPED now has less to go on.
    is_purged = now.history_rows < done.fingerprint.history_rows
    return "rows from before the start were deleted" if is_purged else None
