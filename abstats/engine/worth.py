"""How many times a sum's effect goes into what it would add over all units, all of the time.

In most designs that is the number of units. But a ramp's weights favour late entrants, who have had
the least time, and neither a washout nor the time after a unit's phase is counted at all. There the
effect is scaled by how much more control had in all than it has in the comparison.
"""

import numpy as np

from abstats.arrays import Floats
from abstats.config.experiments import Experiment
from abstats.config.metrics import Metric
from abstats.engine.accumulate import UnitValues, accumulate
from abstats.engine.cohort import Cohort
from abstats.engine.jobs import Job
from abstats.engine.values import Caps, Values, winsorise
from abstats.moments import Moments
from abstats.stats.strata import Weighted, within_strata

_COUNTED, _WHOLE = range(2)


def is_scaled(experiment: Experiment, metric: Metric) -> bool:
    return metric.adds_up and bool(experiment.phases[1:] or experiment.keys.switchback)


def sizes(cohort: Cohort, metric: Metric, outcome: Floats, caps: Caps | None) -> list[Moments]:
    """For each view, moments[group, slot] of each unit's total as counted, and over all its time.

    Signs are dropped, so that a mean near 0 cannot inflate the scale.
    """
    experiment, whole = cohort.job.experiment, outcome
    if experiment.moves_units or experiment.keys.switchback:
        whole = Values(cohort.untrimmed).outcomes(metric)
        whole = np.where(np.isfinite(whole), winsorise(whole, caps) if caps else whole, outcome)
    both = UnitValues.of(np.abs(np.concatenate([outcome, whole])))
    return [accumulate(cohort.spells(metric, view), both) for view in range(len(cohort.job.views))]


def worth(job: Job, moments: Moments) -> Floats:
    """[segment, slot, arm], from one view's sizes. NaN where control had nothing to scale by."""
    shape = -1, job.strata, len(job.arms), len(job.days)
    strata = moments.reshape(*shape).swapaxes(2, 3).swapaxes(1, 2)  # [segment, slot, stratum, arm]
    arms = within_strata(strata)
    controls = arms.pairs.mean[..., 0, :] if isinstance(arms, Weighted) else arms.mean[..., :1, :]
    units, whole = strata.units, strata.mean[..., _WHOLE]
    with np.errstate(all="ignore"):
        # A phase with no control has only its other arms to go by.
        totals = np.where(units[..., 0] > 0, whole[..., 0] * units.sum(-1), (whole * units).sum(-1))
        found = totals.sum(-1, keepdims=True) / controls[..., _COUNTED]
    return np.broadcast_to(np.where(np.isfinite(found), found, np.nan), arms.units.shape)
