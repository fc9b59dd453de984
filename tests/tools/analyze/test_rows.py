"""How rows become units, variants and segments."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import abstats
from abstats import AbstatsError


def analyze(data, **options):
    frame = pl.DataFrame(data, strict=False) if isinstance(data, dict) else data
    return abstats.analyze(frame, **{"variant": "arm", "control": "a", "metrics": "y"} | options)


def test_a_units_rows_are_summed():
    found = analyze(
        {"id": [1, 1, 2, 2, 3, 4, 5], "arm": list("bbbbbaa"), "y": [3, 4, 3, 4, 8, 0, None]},
        unit="id",
    )
    assert found.results["units"].to_list() == [2, 3]
    assert 3 * found.results["effect_se"][1] ** 2 == approx(1 / 3)
    assert any("summed" in note for note in found.notes)


def test_crossovers_and_incomplete_rows_are_left_out_and_counted():
    data = {
        "id": [1, 1, 1, 2, 2, 3, None, 4],
        "arm": [*"aaaabbb", None],
        "y": [10, 0, 0, 5, 5, 2, 9, 9],
    }
    found = analyze(data, unit="id")
    assert found.results.select("units", "mean").rows() == [(1, 10), (1, 2)]
    checks = dict(found.checks.select("check_name", "statistic").rows())
    assert (checks["multiple_variants"], checks["incomplete_rows"]) == (0.5, 2)


def test_flags_take_a_units_maximum_but_are_summed_in_a_ratio():
    data = {"id": [1, 1, 1, 2, 3, 4], "arm": list("aaaabb"), "y": [1, 1, 0, 0, 1, 0]}
    found = analyze(data, unit="id", metrics=["y", "n=1"], summed="n", ratios="y/n").results
    assert found.filter("is_control")["mean"].to_list() == [0.5, 2, 0.5]
    assert analyze(data, unit="id", summed="y").results["mean"][0] == 1


def sessions():
    """Units, and their rows. Treatment acts only by adding rows."""
    rng = np.random.default_rng(0)
    x, treated = rng.gamma(9, 1, 600), np.arange(600) % 2
    ids = np.repeat(np.arange(600), 1 + rng.poisson(1 + treated))
    rows = pl.DataFrame({"id": ids, "arm": np.array(["a", "b"])[treated[ids]], "x": x[ids]})
    rows = rows.with_columns(y=pl.col("x") + rng.normal(size=len(ids)))
    return rows.group_by("id").agg(pl.first("arm", "x"), pl.sum("y")), rows


def test_a_repeated_covariate_counts_once_and_a_divided_one_is_summed():
    units, rows = sessions()
    expected = analyze(units, metrics="y:x").results
    first = pl.col("id").is_first_distinct()
    for x in (pl.col("x"), pl.col("x") * first, pl.when(first).then("x")):
        found = analyze(rows.with_columns(x=x), metrics="y:x", unit="id")
        assert_frame_equal(found.results, expected)


def test_a_nearly_repeated_covariate_is_refused():
    _, rows = sessions()
    rows = pl.concat([rows, rows.head(1).with_columns(pl.col("x") + 1)])
    with pytest.raises(AbstatsError, match="varies within 1, such as id 0"):
        analyze(rows, metrics="y:x", unit="id")


def test_arms_that_differed_before_get_a_warning():
    units, _ = sessions()
    units = units.with_columns(pl.col("x") + 5 * (pl.col("arm") == "b"))
    assert analyze(units, metrics="y:x").warnings[0].startswith("warn: pre_period_balance (y)")


def test_a_unit_has_its_first_rows_segment():
    data = {"id": [1, 1, 2], "arm": list("aab"), "y": [2, 3, 4], "os": ["web", "ios", "web"]}
    found = analyze(data, unit="id", dimensions="os")
    assert found.results.filter(dimension="os").select("segment", "mean").rows() == [
        ("web", 5),
        ("web", 4),
    ]
    assert any("more than one os: 1" in note for note in found.notes)


def test_segments_past_the_largest_are_pooled():
    cities = [f"c{n}" for n in range(25) for _ in range(2 * n + 2)] + [None] * 100
    size = len(cities)
    data = {"arm": ["a", "b"] * (size // 2), "y": range(size), "city": cities}
    found = analyze(data, dimensions="city").results.filter(dimension="city", variant="a")
    segments = {name: rest for name, *rest in found.select("segment", "units", "mean").rows()}
    assert len(segments) == 21
    assert segments["(null)"] == [50, approx(np.mean(range(size - 100, size, 2)))]
    assert segments["(other)"] == [21, approx(np.mean(range(0, 42, 2)))]


@pytest.mark.parametrize(
    ("arms", "control", "names"),
    [
        ([0.0, 1.0], 1, ["1", "0"]),
        (["0.0", "1.0"], "1", ["1", "0"]),
        (["1.0", "1.10"], 1, ["1.0", "1.10"]),
        ([0, 1], "1.0", ["1", "0"]),
        (["007", "7"], 7, ["7", "007"]),
        ([True, False], "False", ["false", "true"]),
        (["cafe\u0301", "b", "caf\u00e9"], "cafe\u0301", ["caf\u00e9", "b"]),
    ],
)
def test_variants_are_text(arms, control, names):
    found = analyze({"arm": arms, "y": range(len(arms))}, control=control)
    assert found.results["variant"].to_list() == names


def test_sql_compares_numbered_labels_as_numbers(tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("Arm;Order Value\n2;1,5\n9;2,5\n9;4\n10;100\n")
    found = analyze(path, control=2, metrics="twice=2 * order_value", where="arm < 10")
    assert found.results["mean"].to_list() == [3, 6.5]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_pandas_frames(dtype):
    frame = pd.DataFrame(
        {
            "arm": pd.Series(["a", "a", "b", "b", None], dtype=dtype),
            "y": [1.0, np.nan, 3.0, 5.0, 7.0],
            "n": pd.array([1, None, 2, 2, 2], dtype="Int64"),
            "flag": [True, None, False, False, True],
            "day": pd.date_range("2026-03-01", periods=5, tz="UTC"),
            "unused": [[1], {}, 2, 3, 4],
        }
    ).rename_axis("id")
    found = analyze(
        frame, metrics=["y", "n", "flag"], unit="id", missing="zero", where="day >= '2026-03-01'"
    )
    assert found.results["mean"].to_list() == [0.5, 4, 0.5, 2, 0.5, 0]


def test_rows_of_counts_are_summed_and_segmented():
    frame = pl.DataFrame(
        {
            "variant": list("abab"),
            "os": list("xxyy"),
            "successes": [1, 2, 3, 0],
            "trials": [10, 10, 30, 5],
        }
    )
    found = abstats.analyze_counts(frame.lazy(), control="a", dimensions="os").results
    assert found["units"].to_list() == [40, 15, 10, 10, 30, 5]
    assert found["mean"].to_list() == approx([0.1, 2 / 15, 0.1, 0.2, 0.1, 0])


def test_names_are_escaped_when_shown():
    found = abstats.analyze_counts({"<script>": (304, 1000), "b\x1b[0m": (372, 1500)})
    assert "<script>" not in found._repr_html_() and "&lt;script&gt;" in found._repr_html_()
    assert "\x1b" not in repr(found) and "30.40%" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "id"}, "more than 100 values"),
        ({"variant": "arms"}, "Did you mean 'arm'"),
        ({"control": "A"}, "Did you mean 'a'"),
        ({"metrics": ()}, "Nothing to analyse"),
        ({"metrics": ["y", "y"]}, "Two metrics"),
        ({"metrics": "y>=2"}, "NAME=SQL"),
        ({"metrics": "y:y"}, "both the outcome and a covariate"),
        ({"metrics": "name"}, "row 0, column 'name'"),
        ({"metrics": "y=1"}, "same on every row"),
        ({"covariates": "arm"}, "is the variant"),
        ({"metrics": "z=sum(y)"}, "one row only"),
        ({"metrics": "z=arm"}, "metric z: 'arm' is VARCHAR"),
        ({"metrics": "z=arm::int"}, "failed on a row"),
        ({"metrics": "empty"}, "empty on every row"),
        ({"ratios": "y"}, "NUMERATOR/DENOMINATOR"),
        ({"where": "true) or (true"}, "where"),
        ({"where": "nope > 1"}, "nope"),
        ({"where": "y < 0"}, "no row meets"),
        ({"where": "arm = 'a'"}, "two variants"),
        ({"unit": "one"}, "more than one variant"),
        ({"unit": "arm"}, "named twice"),
        ({"lower_is_better": "yy"}, "Did you mean 'y'"),
        ({"alpha": 5}, "alpha"),
        ({"cuped": "clasic"}, "Did you mean 'classic'"),
        ({"split": {"b": 1, "c": 1}}, "no share for the control"),
        ({"split": {"a": 1, "b": -1}}, "from 0 up"),
    ],
)
def test_bad_input_is_named(options, message):
    data = {"id": range(200), "arm": ["a", "b"] * 100, "y": range(200), "one": 1, "empty": None}
    with pytest.raises(AbstatsError, match=message):
        analyze(data | {"name": "x"}, **options)


@pytest.mark.parametrize(
    ("pair", "message"),
    [((11, 10), "swapped"), ((0.3, 10), "whole"), ((-1, 10), "whole"), (3, "successes, trials")],
)
def test_bad_counts_are_named(pair, message):
    with pytest.raises(AbstatsError, match=message):
        abstats.analyze_counts({"a": (1, 10), "b": pair})


@pytest.mark.parametrize("name", ["*", "^y.*$"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_column_named_like_a_pattern_is_refused_only_if_used(name, suffix, tmp_path):
    data = pd.DataFrame({"arm": list("aabb"), "y": [1, 2, 3, 5], name: [0.5, 1.5, 2.5, 3.5]})
    path = tmp_path / f"test.{suffix}"
    as_json = data.to_json(orient="records", lines=True)
    path.write_text(data.to_csv(index=False) if suffix == "csv" else as_json)
    for source in (data, path):
        assert analyze(source).results["mean"].to_list() == [1.5, 4]
        for use in ({"metrics": name}, {"unit": name}, {"where": f'"{name}" > 0'}):
            with pytest.raises(AbstatsError, match="Rename the column"):
                analyze(source, **use)


@pytest.mark.parametrize("split", [[0.5, 0.5], 0.5, {"a": None, "b": 1}])
def test_a_malformed_split_gets_a_message(split):
    with pytest.raises(AbstatsError, match="split"):
        analyze({"arm": list("aabb"), "y": [1, 2, 3, 5]}, split=split)


@pytest.mark.parametrize("unit", [None, "id"])
def test_a_nan_among_flags_spoils_its_own_segment_of_a_proportion(unit):
    rows = [(n // 2, "ab"[n // 2 % 2], "xy"[n // 200], float(n % 3 == 0)) for n in range(400)]
    rows[1] = (0, "a", "x", float("nan"))
    frame = pl.DataFrame(rows, ["id", "arm", "site", "won"], orient="row")
    found = abstats.analyze(
        frame, variant="arm", control="a", metrics="won", dimensions="site", unit=unit
    )
    assert found.metrics["won"]["type"] == "proportion"
    statuses = dict(found.results.select("segment", "status").rows())
    assert statuses == {"all": "invalid_values", "x": "invalid_values", "y": "ok"}
