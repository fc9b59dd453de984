"""How each experiment was assigned: at a steady split, in a ramp, by cluster or by turns."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Floats, Ints
from abstats.naming import as_name
from abstats.stats import allocation
from abstats.tools.init import splits
from abstats.tools.init.experiments import Experiment
from abstats.warehouse.entrants import IdUse

_MANY = 0.1  # of units with no cluster, or with several variants, at which a check fails
_SLIVER = 0.005  # of units: a third variant with fewer is no arm
_TRIAL, _PAUSE = 0.01, 3  # so few units, so many days before the rest, were trying it out


def design(
    experiment: Experiment, entries: pl.DataFrame, groups: Mapping[str, pl.DataFrame], use: IdUse
) -> None:
    """Fill in its start, and its split, phases, cluster or switchback.

    `entries` has variant, time (in minutes) and units, and `groups` the same by value of a column.
    """
    arms = sorted(experiment.variants, key=lambda name: name != experiment.control)
    if not 2 <= len(arms) <= limits.VARIANTS:
        experiment.start = _moment(entries["time"].to_numpy().min()).date()
        experiment.keys["start_date"] = experiment.start, ""
        return
    minutes, entered = _counts(entries, "time", arms)
    first = _launch(minutes, entered)
    minutes, entered, keys = minutes[first:], entered[first:], experiment.keys
    experiment.start = _moment(minutes[0]).date()
    why = "after a few trial exposures" if first else "its first exposure"
    keys["start_date"] = experiment.start, f"guess: {why}"
    if use.mixed > (1 - _MANY) * use.units and use.rows > 10 * use.units:
        keys["switchback"] = {"washout_minutes": 0}, "guess: each id takes turns in the variants"
        return
    used = (entered.sum(axis=0) >= _SLIVER * entered.sum()) | (np.arange(len(arms)) == 0)
    if used.sum() >= 2:
        arms, entered = [arm for arm, own in zip(arms, used, strict=True) if own], entered[:, used]
    if found := _cluster(groups, arms, use.units):
        keys["cluster"] = found[0], "guess: each of its values has one variant"
        _steady(experiment, arms, found[1], "clusters")
    elif not splits.drifts(splits.by_day(minutes, entered)):
        _steady(experiment, arms, entered.sum(axis=0), "units")
    elif (phases := splits.ramp(minutes, entered)) and len(phases) > 1:
        _ramp(experiment, arms, phases)
        return
    else:
        told = "its shares changed as it ran, unlike a ramp's, so allocation_drift will fail."
        experiment.warnings.append(told)
        experiment.hints.append(
            f'Set phases, or split = "adaptive" for a bandit, if planned: {told}'
        )
    if use.mixed > _MANY * use.units:
        experiment.warnings.append(
            f"{use.mixed / use.units:.0%} of units saw several variants. Check the id and dates."
        )


def _counts(rows: pl.DataFrame, by: str, arms: Sequence[str]) -> tuple[Ints, Ints]:
    """A column's values in order, and units[value, arm]."""
    places = {name: place for place, name in enumerate(arms)}
    spelt = {name: places.get(as_name(name)) for name in rows["variant"].unique()}
    rows = rows.with_columns(arm=pl.col("variant").replace_strict(spelt, return_dtype=pl.Int64))
    rows = rows.drop_nulls("arm")
    values, at = np.unique(rows[by].to_numpy(), return_inverse=True)
    units = np.zeros((len(values), len(arms)), np.int64)
    np.add.at(units, (at, rows["arm"].to_numpy()), rows["units"].to_numpy())
    return values, units


def _launch(minutes: Ints, entered: Ints) -> int:
    before = entered.sum(axis=1).cumsum()[:-1]
    pauses = (np.diff(minutes) > _PAUSE * 1440) & (before < _TRIAL * entered.sum())
    return int(np.flatnonzero(pauses).max(initial=-1)) + 1


def _cluster(
    groups: Mapping[str, pl.DataFrame], arms: Sequence[str], everyone: int
) -> tuple[str, Ints] | None:
    """The coarsest column by which variants were drawn, and each arm's values of it."""
    found = {}
    for column, rows in groups.items():
        units = _counts(rows, "value", arms)[1]
        usable = len(units) <= limits.DIMENSION_VALUES and units.sum() >= (1 - _MANY) * everyone
        if usable and allocation.clustering(units[..., None])[1][0] < allocation.THRESHOLD:
            found[column] = np.bincount(units.argmax(axis=1), minlength=len(arms))
    return min(found.items(), key=lambda pair: pair[1].sum(), default=None)


def _steady(experiment: Experiment, arms: Sequence[str], units: Ints, noun: str) -> None:
    if (shares := splits.steady(units)) is None:
        experiment.hints.append(
            f"Set split to the planned shares. Its {noun}: {_seen(arms, units)}."
        )
        return
    remark = f"guess: {noun} are {_seen(arms, units)}"
    if np.ptp(shares):
        remark = f"guess: CHECK THIS against the plan; {noun} are {_seen(arms, units)}"
    if not splits.fits(units, shares):
        remark += ", which does NOT fit it"
        _mismatch(experiment, arms, units, shares)
    split = _split(arms, shares) if np.ptp(shares) else dict.fromkeys(arms, 1)
    experiment.keys["split"] = split, remark


def _ramp(experiment: Experiment, arms: Sequence[str], phases: list[splits.Phase]) -> None:
    keys = experiment.keys
    if not phases[0].shares.all():
        phases = phases[1:]
        experiment.start = _moment(phases[0].begins).date()
        keys["start_date"] = _written(phases[0].begins), "guess: until then, all saw control"
    if not phases[-1].shares.all():
        *phases, (end, shares, _) = phases
        last = _moment(end) if end % 1440 else _moment(end - 1440).date()
        keys["end_date"] = last, f"guess: since then, all see {arms[int(shares.argmax())]}"
    if len(phases) == 1:
        _steady(experiment, arms, phases[0].units, "units")
        return
    begins = [keys.pop("start_date")[0], *(_written(phase.begins) for phase in phases[1:])]
    found = [
        {"from": b, "split": _split(arms, p.shares)} for b, p in zip(begins, phases, strict=True)
    ]
    keys["phases"] = found, "guess: CHECK THIS against the flag's own log"
    for phase in phases:
        if not splits.fits(phase.units, phase.shares):
            _mismatch(experiment, arms, phase.units, phase.shares)


def _mismatch(experiment: Experiment, arms: Sequence[str], units: Ints, shares: Floats) -> None:
    planned = "/".join(f"{share * 100:.3g}" for share in shares)
    experiment.warnings.append(
        f"{_seen(arms, units)} is near {planned}, but chance can hardly explain the gap. Look for"
        " a fault in assignment or in exposure logging."
    )


def _split(arms: Sequence[str], shares: Floats) -> dict[str, float]:
    return dict(zip(arms, shares.round(4).tolist(), strict=True))


def _seen(arms: Sequence[str], units: Ints) -> str:
    return ", ".join(f"{n:,} in {arm}" for arm, n in zip(arms, units.tolist(), strict=True))


def _moment(minutes: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(minutes=int(minutes))


def _written(minutes: int) -> date:
    return _moment(minutes) if minutes % 1440 else _moment(minutes).date()
