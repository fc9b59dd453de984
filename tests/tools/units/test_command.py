"""`abstats units` and `abstats.units`: ids, days, changed rows, and the file that is written."""

import copy
import csv

import polars as pl
import pytest

import abstats
from abstats import AbstatsError
from tests.engine.test_against_oracle import assert_none
from tests.kit import ORDERS, REVENUE, START, Shop, at, day
from tests.tools.units.audit import analysed, differences, write


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("units"), results="results.duckdb").populate(units=200)
    shop.config["experiments"]["test"]["end_date"] = day(6)
    shop.backfill(4)
    return shop


@pytest.fixture
def shop(filled):
    return copy.deepcopy(filled)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", str(2**63), "NA", "1e5", 'a "b", c', "é"],
        [2**63 - 1, 2**63 - 2, -(2**63), 0, -1, 2**53 + 1],
    ],
)
def test_ids_are_the_warehouses_own(ids, tmp_path):
    shop = Shop(tmp_path).expose((unit, "ab"[n % 2], 0.5) for n, unit in enumerate(ids))
    shop.order((unit, 1, n) for n, unit in enumerate(ids))
    shop.config["experiments"]["test"]["end_date"] = day(1)
    expected = {unit: float(n) for n, unit in enumerate(ids)}
    assert "No results are stored" in write(shop, "test", tmp_path / "u.parquet").stdout
    assert dict(pl.read_parquet(tmp_path / "u.parquet")[["unit", "revenue"]].rows()) == expected
    write(shop, "test", tmp_path / "u.csv")
    with (tmp_path / "u.csv").open(encoding="utf-8") as file:
        rows = {row["unit"]: float(row["revenue"]) for row in csv.DictReader(file)}
    assert rows == {str(unit): value for unit, value in expected.items()}
    asked = {"variant": "variant", "control": "a", "metrics": "revenue", "unit": "unit"}
    assert abstats.analyze(tmp_path / "u.csv", **asked).results["units"].sum() == len(ids)


def test_odd_names_stay_text_and_are_still_analysed(tmp_path):
    rows = [(f"=id{n}", ["-5%", "it's $(b)"][n % 2], 0.5) for n in range(80)]
    shop = Shop(tmp_path).expose(rows).order((unit, 1, n) for n, (unit, *_) in enumerate(rows))
    shop.config["metrics"] = dict.fromkeys(["Variant", "=a:b/c", "revenue", "Revenue"], REVENUE)
    shop.config["defaults"] = {"control": "-5%", "metrics": list(shop.config["metrics"])}
    shop.config["defaults"] |= {"split": {"-5%": 1, "it's $(b)": 1}, "cuped": "off"}
    result = write(shop, "test", tmp_path / "my units.csv", "--date", day(1))
    assert (tmp_path / "my units.csv").read_text().split("\n")[1].startswith("'=id0,'-5%,")
    assert "apostrophe" in result.stdout and "'=a:b/c' is the column _a_b_c" in result.stdout
    found = {key[0]: row["effect"] for key, row in analysed(result.stdout).items()}
    assert found == dict.fromkeys(["Variant_2", "_a_b_c", "revenue", "Revenue_2"], 1)


def test_the_day_is_the_newest_stored_or_else_the_runs(shop, tmp_path):
    shop.config["dask_scheduler"] = "nothing://"  # it would fail if it were asked
    result = write(shop, "test", tmp_path / "new" / "u.parquet")
    assert "as of 2026-03-05" in result.stdout and "the same rows" in result.stdout
    assert_none(differences(shop, "test", day(4), analysed(result.stdout)))
    shop.config["results"] = "none.duckdb"
    assert abstats.units(shop.path, "test")["entered_at"].max().date() == day(6)
    assert not (shop.folder / "none.duckdb").exists()


def test_it_says_why_the_stored_row_may_differ(tmp_path, caplog):
    shop = Shop(tmp_path).populate(units=200)
    shop.backfill(4)

    def warning(*options):
        return write(shop, "test", tmp_path / "u.csv", *options).stderr

    shop.sql('delete from orders where "at" < ?', at(-20))
    assert "rows from before the start were deleted" in warning()
    shop.backfill(4, force=True)
    shop.order([(1, 3.5, 9.0)])
    assert "source rows changed: orders" in warning() and not warning("--date", day(2))
    shop.config["metrics"]["revenue"]["cap_quantile"] = 0.9
    abstats.units(shop.path, experiment="test", as_of="2026-03-02")
    assert "definition changed: revenue.cap_quantile" in caplog.text


def test_a_broken_or_waiting_metric_spares_the_rest(shop, tmp_path):
    more = {"broken": REVENUE | {"value": "nope"}, "slow": REVENUE | {"window_days": 9}}
    shop.config["metrics"] |= more
    shop.config["defaults"]["metrics"] += more
    result = write(shop, "test", tmp_path / "u.parquet")
    assert result.exit_code == 1 and "broken is left out" in result.stderr
    assert "the same rows" not in result.stdout and "No unit counts in slow yet" in result.stdout
    assert {metric for metric, *_ in analysed(result.stdout)} == {"revenue"}


@pytest.mark.parametrize(
    ("experiment", "as_of", "message"),
    [
        ("tset", None, "Did you mean 'test'"),
        (None, None, "Name the experiment"),
        ("test", day(-1), "starts on 2026-03-01"),
        ("test", day(7), "last as-of day of 'test' is 2026-03-07"),
        ("test", "2999-01-01", "in the future"),
        ("test", "soon", "not a date"),
        ("unseen", START, "counts no units"),
    ],
)
def test_bad_questions(shop, experiment, as_of, message):
    shop.config["experiments"]["unseen"] = {"start_date": START}
    with pytest.raises(AbstatsError, match=message):
        abstats.units(shop.path, experiment, as_of=as_of)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("warehouse.duckdb", "must end in"),
        ("abstats.toml", "must end in"),
        ("theirs.parquet", "not written by abstats"),
        ("theirs.csv", "not written by abstats"),
        ("link.parquet", "config reads"),
        ("folder.csv", "not written by abstats"),
        ("lake/new.parquet", "config reads"),
        ("deep/a/b/new.csv", "config reads"),
        ("theirs.csv/u.csv", "cannot write"),
    ],
)
def test_no_other_file_is_harmed(filled, name, message, tmp_path):
    shop = Shop(tmp_path, **copy.deepcopy(filled.config))
    shop.config["warehouse"] = str(filled.warehouse)
    shop.config["sources"]["lake"] = ORDERS | {"table": None, "file": "lake/*.parquet"}
    shop.config["sources"]["deep"] = ORDERS | {"table": None, "sql": "from 'deep/**/*.csv'"}
    pl.DataFrame({"unit": [1]}).write_parquet(tmp_path / "theirs.parquet")
    (tmp_path / "theirs.csv").write_text("unit\n1\n")
    (tmp_path / "link.parquet").symlink_to(filled.warehouse)
    (tmp_path / "folder.csv").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in shop.path.parent.rglob("*")}
    with pytest.raises(AbstatsError, match=message):
        write(shop, "test", tmp_path / name)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_write_that_is_cut_short_leaves_the_old_file(shop, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise OSError(28, "No space left on device")

    write(shop, "test", tmp_path / "u.csv")
    old = (tmp_path / "u.csv").read_bytes()
    monkeypatch.setattr("abstats.tools.units.output.to_csv", interrupt)
    with pytest.raises(AbstatsError, match="No space left"):
        write(shop, "test", tmp_path / "u.csv", "--date", START)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
