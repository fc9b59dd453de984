"""Why a stored part is stale, in the words that `runs` and `published` keep."""

from abstats.config.metrics import Metric
from abstats.incremental import definitions
from abstats.incremental.fingerprints import Fingerprint
from abstats.incremental.plan import Plan
from abstats.incremental.state import Done
from abstats.warehouse.streams import BEFORE_ALL, EXPOSURES

MISSING = "missing"
DEFINITION = "definition changed"
ROWS = "source rows changed"
METHOD = "abstats's method changed"
HASHES = "a library's hashes changed"
_MOST_NAMED = 5


def cause(done: Done | None, now: Fingerprint) -> str | None:
    """None if the part is fresh."""
    if done is None:
        return MISSING
    if not done.is_good:
        return f"was {done.status}"
    then = done.fingerprint
    if not then.definition:
        return "an earlier day was recomputed"
    if done.method != definitions.METHOD_VERSION:
        return METHOD
    if then.definition != now.definition:
        return DEFINITION
    if then.scheme != now.scheme:
        return HASHES
    return None if then.stands_for(now) else ROWS


def explain(plan: Plan, metric: Metric | None, why: str) -> str:
    """The cause, with the keys or the days of rows behind it where those are known."""
    found = []
    if why == DEFINITION:
        found = edited_keys(plan, metric)
    elif why == ROWS:
        found = _changed_rows(plan, metric)
    more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
    return f"{why}: {', '.join(found[:_MOST_NAMED])}{more}" if found else why


def edited_keys(plan: Plan, metric: Metric | None) -> list[str]:
    if not (old := plan.stored.definition):
        return []
    new = definitions.experiment_definition(plan.experiment)
    ignored = {"metrics", "tables", *definitions.LABELS}
    found = [key for key in definitions.changed_keys(old, new) if key not in ignored]
    if metric is None and old["metrics"].keys() != new["metrics"].keys():
        found.append("metrics")
    if metric and metric.name in old["metrics"]:
        was, now = old["metrics"][metric.name], new["metrics"][metric.name]
        found += [f"{metric.name}.{key}" for key in definitions.changed_keys(was, now)]
    unread = set(plan.experiment.sources) - set(plan.experiment.entry_sources)
    others = {f"sources.{name}" for name in unread - set(metric.sources if metric else ())}
    for place, keys in definitions.table_definitions(plan.inputs.project, plan.experiment).items():
        if place not in others and (before := old.get("tables", {}).get(place)):
            found += [f"{place}.{key}" for key in definitions.changed_keys(before, keys)]
    return found


def _changed_rows(plan: Plan, metric: Metric | None) -> list[str]:
    inputs, seen = plan.inputs, min(max(plan.stored.days), plan.wanted[-1])
    exposed = range(BEFORE_ALL, min(seen, plan.experiment.end_day) + 1)
    found = inputs.looks[EXPOSURES].changes([EXPOSURES], exposed)
    for key, _ in inputs.survey.exposures[plan.experiment.name].attributes:
        if inputs.looks[EXPOSURES].was_corrected(key, exposed):
            found.append(f"{key.removesuffix(' as a number')} of exposed units")
    if metric is not None:
        for name, keys, days in inputs.dependences(metric, seen):
            found += inputs.looks[name].changes(keys, days)
    return list(dict.fromkeys(found))
