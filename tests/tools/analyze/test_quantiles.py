"""Quantiles, bandits and priors in `analyze`. tests/tools/units compares them with a run's."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import abstats

ARMS = {"variant": "arm", "control": "a"}


def test_a_quantile_is_the_same_from_rows_and_from_lists(tmp_path):
    rng = np.random.default_rng(0)
    unit = rng.integers(0, 300, 2000)
    rows = pl.DataFrame({"id": unit, "arm": np.where(unit % 2, "b", "a")})
    rows = rows.with_columns(ms=rng.normal(unit % 7 - 3, 1))
    rows.write_csv(tmp_path / "rows.csv")
    asked = ARMS | {"quantiles": ["ms:0.9", "median=ms:.5"]}
    by_row = abstats.analyze(tmp_path / "rows.csv", unit="id", **asked).results
    lists = rows.group_by("id", "arm").agg("ms")
    by_list = abstats.analyze(lists, **asked).results
    arms = [rows.filter(arm=arm)["ms"].to_numpy() for arm in "ab"]
    assert list(by_row["mean"]) == approx([np.quantile(x, q) for q in (0.9, 0.5) for x in arms])
    assert list(by_row["effect_se"]) == approx(list(by_list["effect_se"]))
    # A unit's rows are alike, so taking each for a unit understates the error.
    assert abstats.analyze(rows, **asked).results["effect_se"][3] < by_row["effect_se"][3] / 1.5


def test_adaptive_strata_weigh_by_their_units():
    rows = (
        [(1, "a", 1.0)] * 50 + [(1, "b", 2.0)] * 50 + [(2, "a", 1.0)] * 10 + [(2, "b", 5.0)] * 290
    )
    frame = pl.DataFrame(rows, ["day", "arm", "y"], orient="row")
    found = abstats.analyze(frame, metrics="y", strata="day", adaptive=True, **ARMS)
    assert found.results["effect"][1] == approx((100 * 1 + 300 * 4) / 400)


def test_a_beta_prior_moves_the_posterior():
    found = abstats.analyze_counts({"a": (20, 100), "b": (30, 100)}, beta_prior=(50, 150))
    a, b = stats.beta(70, 230), stats.beta(80, 220)
    assert found.results["chance_to_beat_control"][1] == approx(b.expect(a.cdf), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": "y:90"}, "between 0 and 1"),
        ({"quantiles": "y"}, "COLUMN:SHARE"),
        ({"quantiles": "nope:0.5"}, "no column 'nope'"),
        ({"quantiles": "word:0.5"}, "'word'.*needs a number"),
        ({"quantiles": "list:0.5"}, "'list'.*needs a number"),
        ({"quantiles": "gappy:0.5"}, "--missing"),
        ({"quantiles": "y:0.5", "strata": "word", "adaptive": True}, "cannot be adaptive"),
        ({"metrics": "y", "adaptive": True}, "needs strata"),
        ({"metrics": "y", "beta_prior": (0, 1)}, "two numbers above 0"),
    ],
)
def test_bad_questions(options, message):
    columns = {"y": [1, 2], "word": ["x", "y"], "list": ["[1]", "[x]"], "gappy": [1, None]}
    with pytest.raises(abstats.AbstatsError, match=message):
        abstats.analyze(pl.DataFrame({"arm": ["a", "b"]} | columns), **ARMS, **options)
