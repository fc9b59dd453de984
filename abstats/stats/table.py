"""From many metrics' moments to rows, estimating all that have the same shape at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from abstats.arrays import Array, Bools, Floats, Ints
from abstats.config.keys import CupedMode, MetricType
from abstats.moments import Extremes, Moments
from abstats.stats.estimate import LABELS, Settings, estimate
from abstats.stats.strata import Weighted
from abstats.statuses import UNSUPPORTED

_AMONG_ALL_ARMS = ("chance_to_be_best", "expected_loss")


@dataclass(frozen=True)
class Block:
    """One metric of one experiment, by the segments of one dimension."""

    experiment: str
    metric: str
    dimension: str
    segments: Sequence[str]
    days: Ints
    arms: Sequence[str]
    moments: Moments  # [segment, slot, arm]
    kind: MetricType
    cuped: CupedMode
    settings: Settings = field(default_factory=Settings)  # by slot
    shown: Bools | bool = True  # [segment, slot, arm]: which rows to return
    caps: tuple[Floats, Floats] | None = None  # floor and cap, by slot
    extremes: Extremes | None = None  # for the whole population's means and ratios
    entered: Ints | None = None  # [segment, slot, arm]: with the units whose windows are open
    supported: Bools | bool = True  # by slot: whether the design can measure the metric at all
    worth: Floats | float = np.nan  # [segment, slot, arm]: the total over the effect, if not units


def tabulate(blocks: Sequence[Block], *, posteriors: bool = True) -> pl.DataFrame:
    """A row for each block, segment, day and arm. NaN stands for NULL."""
    alike: dict[Any, list[Block]] = {}
    for block in blocks:
        shape = (
            block.kind,
            block.cuped,
            len(block.arms),
            block.moments.variables,
            type(block.moments),
        )
        alike.setdefault(shape, []).append(block)
    return pl.concat([_tabulate(group, posteriors) for group in alike.values()], how="diagonal")


def _tabulate(blocks: list[Block], posteriors: bool) -> pl.DataFrame:
    arms = len(blocks[0].arms)
    parts: dict[str, list[Any]] = {}
    segments = 0
    for index, block in enumerate(blocks):
        shape = block.moments.units.shape
        segment, slot = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
        settings = block.settings.spread(shape[1])
        own = {f.name: getattr(settings, f.name)[slot] for f in fields(Settings)}
        floor, cap = block.caps or np.full((2, shape[1]), np.nan)
        entered = block.moments.plain.units if block.entered is None else block.entered
        own |= {
            "block": np.full(len(slot), index),
            "segment": segments + segment,
            "as_of": block.days[slot],
            "floor": floor[slot],
            "cap": cap[slot],
            "shown": np.broadcast_to(block.shown, shape).reshape(-1, arms),
            "entered": entered.reshape(-1, arms),
            "worth": np.broadcast_to(block.worth, shape).reshape(-1, arms),
            "supported": np.broadcast_to(block.supported, shape[1])[slot],
        }
        for name, values in own.items():
            parts.setdefault(name, []).append(values)
        segments += shape[0]
    by_cell = {name: np.concatenate(values) for name, values in parts.items()}

    moments = Moments.concatenate([block.moments.reshape(-1, arms) for block in blocks])
    settings = replace(Settings(), **{f.name: by_cell[f.name] for f in fields(Settings)})
    of = partial(
        estimate,
        kind=blocks[0].kind,
        cuped=blocks[0].cuped,
        settings=settings,
        posteriors=posteriors,
    )
    columns = _of_strata(of, moments) if isinstance(moments, Weighted) else of(moments)

    cell, arm = np.nonzero(by_cell["shown"])
    block_of = by_cell["block"][cell]

    def text(values: Sequence[str], positions: Ints) -> pl.Series:
        return pl.Series([*values, None], dtype=pl.String).gather(positions)

    rows: dict[str, Any] = {
        name: text([getattr(block, name) for block in blocks], block_of)
        for name in ("experiment", "metric", "dimension")
    }
    rows["segment"] = text([s for b in blocks for s in b.segments], by_cell["segment"][cell])
    rows["variant"] = text([a for b in blocks for a in b.arms], block_of * arms + arm)
    rows["as_of"] = pl.Series(by_cell["as_of"][cell], dtype=pl.Int32).cast(pl.Date)
    rows["is_control"] = arm == 0
    rows["entered_units"] = by_cell["entered"][cell, arm]
    rows |= {name: by_cell[name][cell] for name in ("floor", "cap")}
    for name, values in columns.items():
        rows[name] = text(LABELS[name], values[cell, arm]) if name in LABELS else values[cell, arm]
    rows["total_effect"] = rows["effect"] * by_cell["worth"][cell, arm]
    if len(unsupported := np.flatnonzero(~by_cell["supported"][cell])):
        rows["status"].scatter(unsupported, UNSUPPORTED)
        rows["units"][unsupported] = rows["entered_units"][unsupported]
    return pl.DataFrame(rows)


def _of_strata(of: Callable[[Moments], dict[str, Array]], arms: Weighted) -> dict[str, Array]:
    """Arms whose weights differ meet control in pairs, and are still ranked together."""
    columns = of(arms.together)
    for arm in np.flatnonzero(arms.apart.any(axis=0)).tolist():
        for name, values in of(arms.pairs[:, arm]).items():
            if name not in _AMONG_ALL_ARMS:
                columns[name] = columns[name].copy()
                np.copyto(columns[name][:, arm], values[:, 1], where=arms.apart[:, arm])
    return columns | {"units": arms.plain.units}
