"""Whether a table has fallen silent, judged by its own usual gaps and by no later row."""

from dataclasses import dataclass

import numpy as np

from abstats.arrays import Bools, Floats, Ints

_SLACK_DAYS = 0.25
_MISSED_ROWS = 12  # a Poisson stream misses this many with chance 6e-6


@dataclass(frozen=True)
class Silence:
    """Arrays are by day."""

    days: Floats  # from the latest row to the end of the day; NaN before the first row
    usual: Floats  # the longest such silence before that row
    latest: Ints  # the day of the latest row
    overdue: Bools
    came_daily: Bools


def silence(rows: Ints, quiet: Floats) -> Silence:
    """`rows` counts each day's rows; `quiet` is the part of a day that passed after its last."""
    day, active = np.arange(len(rows)), rows > 0
    latest = np.maximum.accumulate(np.where(active, day, -1))
    begun, at = latest >= 0, np.maximum(latest, 0)
    lag = np.where(begun, day - at + quiet[at], 0)
    usual = np.r_[0, np.maximum.accumulate(lag)][at]
    history = at - active.argmax() + 1

    def recent(values: Ints | Bools, days: int) -> Ints:
        running = np.r_[0, values.cumsum()]
        return running[at + 1] - running[np.maximum(at + 1 - days, 0)]

    rate = recent(rows, 3) / np.clip(history, 1, 3)
    busy = (lag > 1.5 * usual + _SLACK_DAYS) & (rate * lag >= _MISSED_ROWS)
    busy &= (history > 3) | (lag >= 1)
    regular = (active.cumsum() >= 10) & (lag > 4 * usual + 1)
    overdue = begun & (busy | regular)
    return Silence(np.where(begun, lag, np.nan), usual, latest, overdue, recent(active, 7) >= 4)
