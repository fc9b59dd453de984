"""The rows that say what was done and how things were defined: runs, computed, experiments."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from abstats.config.calendar import to_day
from abstats.config.experiments import NO_END, Experiment
from abstats.config.project import Project
from abstats.incremental import definitions
from abstats.incremental.fingerprints import BLANK
from abstats.incremental.history import History
from abstats.incremental.parts import INTERACTIONS, VERDICT, Part
from abstats.incremental.plan import Plan
from abstats.incremental.state import Done, Row
from abstats.incremental.versions import experiment_version

Parts = Mapping[tuple[Part, int], Done]


def work_rows(plan: Plan) -> Iterator[Row]:
    """The plan as rows of `runs`, one for each unbroken stretch of days."""
    pieces: list[Any] = [
        (t.part, t.metric and t.metric.name, t.days, t.outcome, t.reason) for t in plan.tasks
    ]
    pieces.append((VERDICT, None, plan.drop_days, "dropped", "outside the experiment's dates"))
    for part, metric, days, status, reason in pieces:
        breaks = [i for i in range(1, len(days)) if days[i] != days[i - 1] + 1]
        for start, stop in zip([0, *breaks], [*breaks, len(days)], strict=True):
            if stop > start:
                yield {
                    "experiment": plan.experiment.name,
                    "metric": metric,
                    "part": str(part),
                    "from_day": days[start],
                    "to_day": days[stop - 1],
                    "days": stop - start,
                    "status": status,
                    "reason": reason,
                }


def computed_parts(plan: Plan, standing: set[tuple[int, str]], history: History) -> Parts:
    """The experiment's rows of `computed` once the plan is carried out."""
    touched, dropped = set(plan.touched), set(plan.drop_days)
    parts = {
        (part, day): done
        for (part, day), done in plan.stored.parts.items()
        if day not in dropped
        if part.metric is None or day not in touched or (day, part.metric) in standing
        if part != INTERACTIONS or not plan.days(INTERACTIONS)
    }
    parts |= {key: parts[key]._replace(fingerprint=BLANK) for key in plan.stale if key in parts}
    for task in plan.tasks:
        for key in ((task.part, day) for day in plan.written(task)):
            parts[key] = Done(plan.fingerprints.get(key, BLANK), task.outcome)
    prior = history.fingerprint(plan.experiment)
    status = "source_expired" if plan.inputs.losses else "computed"
    for day in touched:
        fingerprint = plan.fingerprints.get((VERDICT, day), BLANK)
        parts[VERDICT, day] = Done(fingerprint._replace(sources=prior), status)
    return parts


def refreshed_parts(plan: Plan) -> Parts:
    """For results that stand: today's fingerprints, beside the method that computed them."""
    return {
        key: done._replace(fingerprint=plan.fingerprints.get(key, done.fingerprint))
        for key, done in plan.stored.parts.items()
    }


def computed_rows(name: str, parts: Parts) -> Iterator[Row]:
    for (part, day), done in parts.items():
        place = {"experiment": name, "as_of": day, "part": str(part)}
        yield place | {"status": done.status, "method": done.method} | done.fingerprint._asdict()


def count_rows(plan: Plan) -> Iterator[Row]:
    """The experiment's rows of `row_counts`."""
    for source, tally in plan.inputs.review.tallies.items():
        place = {"experiment": plan.experiment.name, "source": source, "origin": tally.origin}
        yield from (place | {"day": day} | count._asdict() for day, count in tally.days.items())


def experiment_row(plan: Plan, day: int) -> Row:
    experiment, stored, held = plan.experiment, plan.stored.row, bool(plan.inputs.losses)
    if plan.stands and held:
        whole = plan.stored.has_good(VERDICT, max(plan.stored.days, default=day))
        return stored | _labels(experiment) | {"complete": whole}
    days = range(experiment.first_day, min(day, experiment.last_day) + 1)
    complete = plan.wanted == days and not plan.has_faults and not held
    if plan.stands:  # or a night on which a table cannot be read would have the next restate it
        complete = stored["complete"]
    if stored and stored["state_as_of"] > day:  # looking at an old day undoes nothing
        day = stored["state_as_of"]
        complete = stored["complete"] and not plan.stale
    definition = definitions.experiment_definition(experiment)
    definition["tables"] = definitions.table_definitions(plan.inputs.project, experiment)
    defined = {
        "start_date": experiment.first_day,
        "end_date": None if experiment.end_day == NO_END else experiment.end_day,
        "key": experiment.key,
        "kind": experiment.keys.kind,
        "control": experiment.control,
        "primary_metric": experiment.primary.name,
        "alpha": experiment.keys.alpha,
        "planned_days": experiment.planned_days,
        "first_planned_days": experiment.first_planned_days,
        "definition": json.dumps(definition, ensure_ascii=False),
        "own_keys": " ".join(sorted(experiment.own_keys)),
        "version": experiment_version(plan.inputs.project, experiment),
    }
    # Rows that stand keep the definition that they were computed under.
    kept = stored and (plan.stands or (held and not plan.has_work))
    state = {"state": experiment.state(day), "state_as_of": day, "complete": complete}
    row = stored if kept else stored | {"experiment": experiment.name} | defined
    return row | state | _labels(experiment)


def unplanned_row(project: Project, stored: Row, day: int) -> Row:
    """A stored experiment that the run did not take, with what needs no recomputing updated."""
    name, is_final = stored["experiment"], stored["state"] == "final"
    if name not in project.experiments:
        return stored if is_final or name in project.rejected else stored | {"state": "removed"}
    experiment = project.experiments[name]
    postponed = not is_final and experiment.first_day > max(day, stored["start_date"])
    return stored | _labels(experiment) | ({"state": "postponed"} if postponed else {})


def _labels(experiment: Experiment) -> Row:
    keys, outcome = experiment.keys, experiment.keys.outcome
    return keys.model_dump(include={"owner", "hypothesis", "link", "traffic_floor"}) | {
        "label": keys.label or experiment.name,
        "tags": ", ".join(keys.tags) or None,
        "outcome": outcome and outcome.decision,
        "outcome_on": outcome and outcome.on and to_day(outcome.on),
        "outcome_note": outcome and outcome.note,
    }
