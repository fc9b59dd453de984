import numpy as np
import pytest

from abstats.cache import blocks
from abstats.cache.blocks import Block, cover
from abstats.config.calendar import EXACT
from abstats.warehouse.streams import Stream


@pytest.mark.parametrize("seed", range(20))
def test_every_day_with_rows_is_in_one_block_and_few_rows_are_read_again(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 5_000)
    rng = np.random.default_rng(seed)
    days = np.flatnonzero(rng.random(300) < 0.8)
    rows = rng.integers(1, 10 ** rng.integers(1, 4), len(days))
    stream = Stream("orders", None, "", range(300), EXACT, days, rows, days, days, {})
    held, read = [], 0
    for last in range(300):
        held = [block for block in held if rng.random() > 0.001]
        used, missing = cover(stream, range(last + 1), held)
        held = [*used, *(Block.of(stream, run, "", []) for run in missing)]
        covered = sorted(day for block in held for day in block.days if day in days)
        assert covered == days[days <= last].tolist()
        read += sum(stream.count(run.start, run.stop) for run in missing)
    assert read < 12 * rows.sum()  # a night at a time from nothing, it would be 150 times
    assert len(held) < 12 + 3 * rows.sum() / 5_000
