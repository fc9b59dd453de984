import numpy as np
import pytest

from abstats.engine.repeats import without_repeats


@pytest.mark.parametrize("seed", range(6))
def test_each_first_row_of_a_unit_variant_and_stretch_stays(seed):
    rng, edges = np.random.default_rng(seed), [20, 90, 50]
    keys = rng.integers(0, 40, 5000) * (1 << 13 if seed % 3 else 1)  # some share their low bits
    times = rng.integers(0, 100, 5000)
    rows = {"key": keys, "time": times if seed % 2 else np.sort(times), "row": np.arange(5000)}
    rows["variant"] = (rng.random(5000) < 0.02).astype(np.uint16)
    kept, starts = without_repeats(rows, np.array([0, 2500, 5000]), edges)

    stretch = np.searchsorted(sorted(edges), rows["time"], "right")
    _, group = np.unique([keys, rows["variant"], stretch], axis=1, return_inverse=True)
    first = np.full(5000, 100)
    np.minimum.at(first, group, rows["time"])
    assert set(np.flatnonzero(rows["time"] == first[group])) <= set(kept["row"])
    assert starts.tolist() == [0, (kept["row"] < 2500).sum(), len(kept["row"])]
    if seed == 0:
        assert len(kept["row"]) < 1000
