"""One experiment's plan: the parts of days to compute, keep or drop, each with its reason."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from abstats import limits
from abstats.config.experiments import Experiment
from abstats.config.metrics import Metric
from abstats.incremental.fingerprints import Fingerprint, Inputs
from abstats.incremental.parts import INTERACTIONS, Part
from abstats.incremental.state import Stored

Outcome = Literal["computed", "failed", "source_expired", "kept"]

# How much is measured between two commits: this many days of experiments, or cells of results.
_CHUNK_DAYS = 1_000
_CHUNK_CELLS = 60_000
_MEMORY_PER_CELL = 25_000  # concluding takes 12 kB for each, with all of its arms


@dataclass(frozen=True)
class Task:
    """Days of one part that have the same outcome for the same reason."""

    part: Part
    metric: Metric | None
    days: list[int]
    outcome: Outcome
    reason: str


@dataclass(eq=False)
class Plan:
    inputs: Inputs
    stored: Stored
    wanted: range
    tasks: list[Task] = field(default_factory=list)
    fingerprints: dict[tuple[Part, int], Fingerprint] = field(default_factory=dict)
    partners: list[Experiment] = field(default_factory=list)  # for the interaction tests
    drop_days: list[int] = field(default_factory=list)  # no longer within the experiment's dates
    stale: list[tuple[Part, int]] = field(default_factory=list)  # after a recomputed day
    stands: bool = False  # it is final, and stays as it is stored although it is stale

    @property
    def experiment(self) -> Experiment:
        return self.inputs.experiment

    @property
    def can_count_units(self) -> bool:
        return not self.inputs.fault() and not self.inputs.loss()

    def days(self, part: Part, outcome: Outcome = "computed") -> list[int]:
        tasks = (task for task in self.tasks if task.part == part and task.outcome == outcome)
        return sorted(day for task in tasks for day in task.days)

    def blanks(self, task: Task) -> list[int]:
        """The task's days that get rows without numbers: a failure never replaces a good row."""
        if self.stands or task.outcome not in ("failed", "source_expired"):
            return []
        return [day for day in task.days if not self.stored.has_good(task.part, day)]

    def written(self, task: Task) -> list[int]:
        return task.days if task.outcome == "computed" else self.blanks(task)

    @property
    def touched(self) -> list[int]:
        """The days whose rows are written again."""
        return sorted({day for task in self.tasks for day in self.written(task)})

    @property
    def metrics_read(self) -> list[Metric]:
        """The metrics whose sources must be read."""
        if not (self.can_count_units and self.touched):
            return []
        primary = self.experiment.primary
        return [
            metric
            for metric in self.experiment.metrics.values()
            if self.days(Part.of(metric.name)) or (metric is primary and self.partners)
        ]

    @property
    def has_work(self) -> bool:
        return bool(self.touched or self.drop_days)

    @property
    def days_left(self) -> set[int]:
        """The days that are stored once the plan is carried out."""
        return self.stored.days.difference(self.drop_days).union(self.touched)

    @property
    def has_faults(self) -> bool:
        """Whether some metric cannot be computed, and so nothing stored may be deleted."""
        return any(map(self.inputs.fault, self.experiment.metrics.values()))

    @property
    def drops_interactions(self) -> bool:
        return any((INTERACTIONS, day) in self.stored.parts for day in self.drop_days)

    def add(
        self, part: Part, metric: Metric | None, why: Mapping[int, tuple[Outcome, str]]
    ) -> None:
        groups: dict[tuple[Outcome, str], list[int]] = {}
        for day, outcome_and_reason in why.items():
            groups.setdefault(outcome_and_reason, []).append(day)
        self.tasks += [Task(part, metric, days, *key) for key, days in groups.items()]


def chunks(plans: Sequence[Plan], memory: int) -> Iterator[list[Plan]]:
    """The plans in groups that are each measured and published together."""
    chunk: list[Plan] = []
    days = cells = 0
    most = min(memory // _MEMORY_PER_CELL, _CHUNK_CELLS)
    for plan in plans:
        own, dimensions = len(plan.touched), plan.experiment.dimensions
        size = own * len(plan.experiment.metrics) * (1 + limits.SEGMENTS * len(dimensions))
        if chunk and (days + own > _CHUNK_DAYS or cells + size > most):
            yield chunk
            chunk, days, cells = [], 0, 0
        chunk.append(plan)
        days, cells = days + own, cells + size
    yield chunk
