import re
import shutil
import subprocess
import sys

import pytest

from abstats import AbstatsError
from abstats.report import text
from abstats.report.folder import page_name
from tests.kit import START, Shop, day
from tests.report.reports import FIRST_ID, LABEL, ODD, charts, draw, page, words


def nightly(row):
    interval = text.interval(row["sequential_lift_lower"], row["sequential_lift_upper"])
    return f"{text.lift(row['lift'])} {interval}"


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@pytest.fixture
def own_shop(shop, tmp_path):
    return shop.copy(tmp_path / "shop")


def test_the_overview_puts_trouble_first_and_quotes_nightly_intervals(shop, report):
    shown = words(report / "index.html")
    places = [
        shown.index(name) for name in ("lopsided Invalid", "개선 Ship b since", "loser Do not")
    ]
    assert places == sorted(places)
    assert nightly(shop.arms(experiment="winner")["b"]) in shown
    assert "Payments · Day 8 · 1,500 units · Data checks passed" in shown
    assert "Ended 3 Mar 2026" in shown


def test_pages_drawn_one_at_a_time_are_the_same(shop, tmp_path, monkeypatch):
    def drawn(name):
        paths = (draw(shop, tmp_path / name) / "experiments").iterdir()
        return {path.name: path.read_bytes() for path in paths}

    together = drawn("together")
    monkeypatch.setattr("abstats.report.site._BATCH", 1)
    assert len(together) > 2 and drawn("alone") == together


def test_a_backfilled_day_is_compared_with_the_one_before(shop, report, tmp_path):
    rows = shop.table("daily_results", experiment="winner", role="primary")
    assert "First results." in words(page(report, "newborn"))
    then = draw(shop, tmp_path, rows.filter(decision="ship")["as_of"].min())
    assert "Decision changed. Was “Keep running”." in words(then / "index.html")
    changed = (then / "digest.md").read_text("utf-8").split("\n\n")[1:3]
    assert changed[0].startswith("**Decision changed (")
    assert "- **결제 개선** (Ship b): Was “Keep running”." in changed[1]


def test_charts_hold_the_stored_numbers(shop, report):
    drawn = charts(page(report, "winner"))
    own = {"experiment": "winner", "metric": "revenue"}
    rows = shop.table("daily_results", variant="b", **own).sort("as_of")

    band, line = drawn["Lift by day"]["data"]
    assert line["x"] == [str(day(n)) for n in range(8)]
    assert line["y"] == pytest.approx(rows["lift"].to_list(), abs=1e-6)
    upper = rows["sequential_lift_upper"].drop_nulls().to_list()
    assert band["y"][len(upper) :] == pytest.approx(upper[::-1], abs=1e-6)
    [chance] = drawn["Chance to beat control by day"]["data"]
    assert chance["y"] == pytest.approx(rows["chance_to_beat_control"].to_list(), abs=1e-4)
    raw, adjusted = drawn["p-value by day, with and without CUPED"]["data"]
    assert (raw["name"], adjusted["name"]) == ("Without CUPED", "With CUPED")
    assert raw["y"] == rows["raw_p_value"].clip(1e-10).to_list()
    assert adjusted["y"] == rows["p_value"].clip(1e-10).to_list()

    shaded = drawn["Where each arm's true value lies"]["data"][2]
    ends = shaded["x0"], shaded["x0"] + shaded["dx"] * (len(shaded["y"]) - 1)
    assert ends == pytest.approx((rows["hdi_lower"][-1], rows["hdi_upper"][-1]))
    days = drawn["From the first days to now"]["layout"]["yaxis"]["ticktext"]
    assert days == ["8 Mar", "5 Mar", "3 Mar", "2 Mar"]

    bins = shop.table("cuped_bins", as_of=day(7), **own).sort("bin")
    for title, chart in [
        ("Before exposure against after", "scatter"),
        ("How units' values are spread", "histogram"),
    ]:
        stored = bins.filter(chart=chart).select("raw", "adjusted")
        assert [trace["y"] for trace in drawn[title]["data"]] == [c.to_list() for c in stored]
    since = shop.table("days_since_exposure", as_of=day(7), variant="b", status="ok", **own)
    [line] = drawn["Lift by days since exposure"]["data"]
    assert line["y"] == since.sort("day")["lift"].to_list()


def test_a_page_has_segments_savings_and_definitions(shop, report):
    shown = words(page(report, "winner"))
    own = {"experiment": "winner", "metric": "revenue", "variant": "b"}
    korea = shop.table("latest_results", segment="대한민국", **own).row(0, named=True)
    assert "b is better than control on Revenue <i>net</i>: " in shown
    assert "Revenue <i>net</i> by country Segments differ" in shown
    values = f"${korea['adjusted_mean']:,.2f} raw ${korea['mean']:,.2f}"
    assert f"{values} {nightly(korea)} >99.9% Better" in shown
    assert f"removed {shop.arms(experiment='winner')['b']['variance_reduction']:.0%} of" in shown
    assert "Mean over units of the sum of amount in orders. Higher is better." in shown


@pytest.mark.parametrize(
    ("experiment", "expected"),
    [
        ("loser", "was not adjusted"),
        ("loser", "Worse"),
        ("lopsided", "Do not act on the numbers below"),
        ("lopsided", "Failed Sample ratio."),
        ("empty", "There is too little data to draw this."),
        ("newborn", "This needs two days of results."),
        ("broken", "NaN or infinity in the data"),
        ("broken", "Does not vary"),
    ],
)
def test_awkward_results_are_explained(report, experiment, expected):
    shown = words(page(report, experiment))
    assert expected in shown
    assert not re.search(r"\bNone\b(?! shown)|\bnan\b%", shown)


@pytest.mark.parametrize(
    ("status", "expected"),
    [("failed", "Failed to compute"), ("source_expired", "Source rows purged")],
)
def test_a_metric_with_no_numbers_needs_attention(own_shop, tmp_path, status, expected):
    own = "experiment = 'winner' and metric = 'bought'"
    own_shop.sql(
        "insert into abstats.results by name select experiment, as_of, metric, dimension, segment,"
        f" variant, is_control, role, metric_version, ? as status from abstats.results"
        f" where {own}",
        status,
    )
    own_shop.sql(f"delete from abstats.results where {own} and status <> ?", status)
    report = draw(own_shop, tmp_path / "out")
    assert f"bought: {expected}." in words(report / "index.html")
    assert "Ready to ship" not in (report / "digest.md").read_text("utf-8")


def test_an_interaction_is_flagged_on_its_own_day_only(own_shop, tmp_path):
    own_shop.sql(
        "insert into abstats.interactions values"
        " ('winner', ?, 'loser', 'revenue', 600, 0.4, 30, 1, 1e-7, 1e-5, 0.002, true)",
        day(7),
    )
    report = draw(own_shop, tmp_path / "out")
    assert "loser They interact 600 40% 0.002" in words(page(report, "winner"))
    assert "Its effect depends on the arm of loser." in words(report / "index.html")
    assert "stored for an experiment's newest day" in words(
        page(draw(own_shop, report, day(5)), "winner")
    )


def test_old_experiments_are_listed_and_lagging_ones_flagged(own_shop, tmp_path):
    own_shop.sql(
        "insert into abstats.decisions (experiment, as_of, decision, variant, reason)"
        " values ('empty', ?, 'ship', 'b', '')",
        day(18),
    )
    report = draw(own_shop, tmp_path / "out")
    recent, earlier = words(report / "index.html").split("They have an outcome")
    assert "Out of date: its last results are for 8 Mar 2026." in recent
    assert "loser Ended 3 Mar 2026 · 1,500 units Do not ship" in earlier
    assert "loser" not in recent + (report / "digest.md").read_text("utf-8")


def test_a_past_day_shows_nothing_later(shop, tmp_path):
    draw(shop, tmp_path)
    draw(shop, tmp_path, day(4))
    then = shop.table("daily_results", experiment="winner", as_of=day(4), role="primary")
    assert nightly(then.filter(variant="b").row(0, named=True)) in words(tmp_path / "index.html")
    assert charts(page(tmp_path, "winner"))["Lift by day"]["data"][-1]["x"][-1] == str(day(4))
    assert not list(tmp_path.glob("experiments/newborn.*"))


def test_only_what_changed_is_written_again(own_shop, tmp_path):
    out = draw(own_shop, tmp_path / "out")
    first = files(out)
    assert files(draw(own_shop, out)) == first

    own_shop.order([(FIRST_ID + 3, 7.999, 5000)])
    own_shop.backfill(7, experiments=["winner"])
    second = files(draw(own_shop, out))
    written = {name for name in first if first[name] != second[name]}
    assert written == {"winner.html", "winner.csv", "index.html", "digest.md"}
    assert nightly(own_shop.arms(experiment="winner")["b"]) in words(page(out, "winner"))

    own_shop.config["metrics"]["bought"]["label"] = "Bought anything"
    own_shop.backfill(7, experiments=["winner"])
    assert "Bought anything" in words(page(draw(own_shop, out), "winner"))


def test_other_files_are_left_alone(shop, tmp_path):
    draw(shop, tmp_path)
    kept = [tmp_path / "experiments" / name for name in ("notes.html", "winner-copy.html")]
    kept[0].write_text("mine")
    shutil.copy(page(tmp_path, "winner"), kept[1])
    draw(shop, tmp_path, day(3))
    assert all(path.exists() for path in kept)


@pytest.mark.parametrize(
    "name", ["index.html", "digest.md", "experiments/winner.html", "experiments/winner.csv"]
)
def test_a_file_in_the_way_stops_the_report(shop, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(AbstatsError, match="was not written by abstats"):
        draw(shop, tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert len(files(tmp_path)) == 1


def test_file_names_are_safe_and_distinct():
    names = ["a", "A", "a ", "../a", "index", "con", "CON", "결제", "검색", "x" * 300, ".", "a\n"]
    found = [page_name(name) for name in names]
    assert len({name.casefold() for name in found}) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_~-]{1,80}\.html", name) for name in found)
    assert found[0] == "a.html"
    assert "con.html" not in found


def test_names_stay_text_and_no_unit_id_appears(report):
    assert LABEL in words(page(report, ODD))
    for path in [*report.rglob("*.html"), report / "digest.md"]:
        content = path.read_text("utf-8")
        assert "<script>document" not in content
        assert "<img" not in content
        assert not re.search(r"(?<![\d.])73100\d{5}\b", content)


def test_the_digest(shop, report):
    digest = (report / "digest.md").read_text("utf-8")
    lift = text.lift(shop.arms(experiment="winner")["b"]["lift"])
    assert digest.startswith("**Experiment results as of 8 Mar 2026**\n\n**Needs attention (")
    reason = f"b is better than control on Revenue &lt;i&gt;net&lt;/i&gt;: {lift} (between"
    assert f"**Ready to ship (1)**\n\n- **결제 개선** (Ship b): {reason}" in digest
    assert "\\*@\u200bhere\\*" in digest


def test_the_command(shop, tmp_path):
    done = shop.cli("report", "--date", day(4), "--out", "past", cwd=tmp_path)
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["Report:", "past/index.html"])
    assert "as of 5 Mar 2026" in words(tmp_path / "past" / "index.html")
    done = shop.cli("report", "--date", day(-1), "--out", tmp_path / "none")
    assert done.returncode == 2
    assert "has no results up to 2026-02-28" in done.stderr
    assert not (tmp_path / "none").exists()


def test_a_run_ends_with_the_report(tmp_path):
    shop = Shop(tmp_path, experiments={"index": {"start_date": START}})
    summary = shop.populate(days=2, experiments=["index"]).run(1)
    assert summary.report == tmp_path / "report"
    assert "Definitions" in words(page(summary.report, "index"))
    assert "Needs attention" in words(summary.report / "index.html")


def test_heavy_modules_are_not_imported():
    code = """if True:
        import sys, abstats.report.analysis
        assert "duckdb" not in sys.modules
        import abstats.report.site
        assert not {"scipy", "numba", "plotly"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
