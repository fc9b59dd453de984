"""Past experiments' final lifts, from which each later experiment's prior is learnt."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from abstats.config.calendar import to_date
from abstats.config.experiments import NO_END, Experiment
from abstats.config.keys import NormalPrior
from abstats.config.project import Project
from abstats.plan.streams import digest
from abstats.stats import shrinkage
from abstats.stats.corrections import DAY_KEY
from abstats.stats.shrinkage import FEWEST_EXPERIMENTS, Prior


class History:
    def __init__(self, project: Project, lifts: pl.DataFrame) -> None:
        self._ended = [e for e in project.experiments.values() if e.end_day != NO_END]
        self._last_days = pl.DataFrame(
            [(e.name, to_date(e.last_day)) for e in self._ended],
            schema={"experiment": pl.String, "as_of": pl.Date},
            orient="row",
        )
        self._lifts = lifts.join(self._last_days, on=DAY_KEY, how="semi")

    def ancestors(self, experiment: Experiment) -> list[str]:
        """Those that were final before it began; none, if they are too few to learn from."""
        names = [
            other.name
            for other in self._ended
            if other.final_day <= experiment.first_day and other.unit_type == experiment.unit_type
        ]
        learns = experiment.keys.lift_prior == "history" and len(names) >= FEWEST_EXPERIMENTS
        return names if learns else []

    def update(self, results: pl.DataFrame, decisions: pl.DataFrame) -> None:
        """Take in freshly decided days."""
        final = decisions.join(self._last_days, on=DAY_KEY, how="semi")
        valid = final.filter(pl.col("decision") != "invalid")
        fresh = results.join(valid, on=DAY_KEY, how="semi").filter(
            pl.col("dimension") == "all", pl.col("status") == "ok", pl.col("lift_se") > 0
        )
        kept = self._lifts.join(final, on="experiment", how="anti")
        self._lifts = pl.concat([kept, fresh.select(kept.columns)])

    def fingerprint(self, experiment: Experiment) -> int:
        # Single precision, so that recomputing a lift to other last digits changes nothing.
        lifts = [
            (metric, np.sort(rows.select("lift", "lift_se").to_numpy().astype(np.float32), axis=0))
            for metric, rows in self._evidence(experiment)
        ]
        return int(digest([(m, a.tobytes().hex()) for m, a in lifts]), 16) if lifts else 0

    def priors(self, experiment: Experiment) -> dict[str, Prior]:
        """By metric. One that is absent has a flat prior."""
        if isinstance(prior := experiment.keys.lift_prior, NormalPrior):
            return dict.fromkeys(experiment.metrics, shrinkage.fixed_prior(prior.mean, prior.sd))
        weight = (1 / pl.len().over("experiment")).alias("weight")
        return {
            metric: shrinkage.learnt_prior(*rows.select("lift", "lift_se", weight).to_numpy().T)
            for metric, rows in self._evidence(experiment)
        }

    def _evidence(self, experiment: Experiment) -> Iterable[tuple[str, pl.DataFrame]]:
        if ancestors := self.ancestors(experiment):
            past = self._lifts.filter(pl.col("experiment").is_in(ancestors))
            for (metric,), rows in sorted(past.partition_by("metric", as_dict=True).items()):
                enough = rows["experiment"].n_unique() >= FEWEST_EXPERIMENTS
                if enough and metric in experiment.metrics:
                    yield metric, rows
