"""The same rows give the same results from a table, a query or files."""

from datetime import date, datetime

import polars as pl
import pytest

from abstats.config.project import load_project
from abstats.tools.validate import check_project
from tests.kit import EXPOSURES, ORDERS, REVENUE, Shop, at

ROWS = pl.DataFrame(
    {
        "user_id": [1, 1, 2, 3],
        "at": [at(0.5), at(1.5), at(0.75), at(-1.5)],
        "amount": [1.0, 2.5, 4, 8],
    }
)
MEANS = {"a": 3.5, "b": 2}


def use_sources(shop, sources, **metric):
    """A revenue metric for each source, under its name."""
    shop.config["sources"] = {n: ORDERS | {"table": None} | keys for n, keys in sources.items()}
    shop.config["metrics"] = {name: REVENUE | {"source": name} | metric for name in sources}
    shop.config["defaults"]["metrics"] = list(sources)


def means(shop):
    found = {}
    for metric, variant, mean in shop.table("latest_results")["metric", "variant", "mean"].rows():
        found.setdefault(metric, {})[variant] = mean
    return found


def write_files(folder, rows):
    (folder / "parts").mkdir(parents=True)
    for name, part in {"all": rows, "parts/1": rows[:2], "parts/2": rows[2:, ::-1]}.items():
        part.write_csv(folder / f"{name}.csv")
        part.write_parquet(folder / f"{name}.parquet")


@pytest.mark.parametrize("folder", ["plain", "it's [odd], é*"])
@pytest.mark.slow
def test_every_kind_of_source_is_found_beside_the_config(tmp_path, monkeypatch, folder):
    shop = Shop(tmp_path / folder).expose([(1, "a", 0.1), (2, "b", 0.1), (3, "b", 0.1)])
    shop.load("orders", ROWS).sql('create schema raw; create view raw."o.x" as from orders')
    write_files(shop.folder, ROWS)
    spaced = ROWS.rename({"user_id": "User ID", "amount": "Amount "})
    spaced.write_csv(shop.folder / "spaced.csv")
    spaced.write_parquet(shop.folder / "spaced.parquet")
    ROWS.cast({"user_id": pl.Float64}).write_csv(shop.folder / "floats.csv")
    ROWS.write_parquet(shop.folder / "copy [1].parquet")
    write_files(tmp_path / "elsewhere", ROWS.with_columns(amount=999.0))
    monkeypatch.chdir(tmp_path / "elsewhere")
    files = ["all.csv", "all.parquet", "parts/*.csv", "parts/*.parquet", "**/[12].parquet"]
    files += ["spaced.csv", "spaced.parquet", "copy [1].parquet", "floats.csv"]
    queries = [
        "select * from orders; -- all of them",
        "with o as (from orders) select * from o -- no semicolon",
        "from 'all.parquet'",
        "from read_csv('all.csv')",
        "from read_parquet('parts/*.parquet', union_by_name = true)",
    ]
    sources = {name: {"file": name} for name in files} | {q: {"sql": q} for q in queries}
    sources |= {"table": {"table": "orders"}, "view": {"table": 'raw."o.x"'}}
    use_sources(shop, sources, where="-- the shop's own\namount > 0")
    shop.backfill(1)
    assert means(shop) == dict.fromkeys(sources, MEANS)


def test_exposures_and_exclusions_from_files(shop):
    shop.load("orders", ROWS)
    (shop.folder / "staff.csv").write_text("id\n4\n")
    (shop.folder / "seen.csv").write_text(
        "User ID;Variant;At;Age\n1;0;01.03.2026 02:00;30\n2;1;01.03.2026 02:00;30\n"
        "3;1;01.03.2026 02:00;41\n4;1;01.03.2026 02:00;30\n5;1;01.03.2026 02:00;9\n"
    )
    origin = {"table": None, "experiment": None, "file": "seen.csv", "date_order": "dmy"}
    shop.config["exposures"] = EXPOSURES | origin
    shop.config["defaults"] |= {
        "control": 0,
        "where": "age > 17",
        "exclude_units": "from staff.csv",
    }
    shop.backfill(1)
    assert means(shop) == {"revenue": {"0": 3.5, "1": 2}}
    assert shop.check("excluded_units")["statistic"] == 2


def test_every_type_of_time_and_id(shop):
    shop.expose([(1, "a", 0.1), (2, "b", 0.1), (3, "b", 0.1)]).load("orders", ROWS)
    replaced = [f'"at"::{kind} as "at"' for kind in ("timestamp_ns", "timestamp_s", "date", "text")]
    replaced += ['strftime("at" + interval 9 hour, \'%Y-%m-%dT%H:%M:%S+09:00\') as "at"']
    ids = ("utinyint", "ubigint", "hugeint", "float", "decimal(9, 2)", "text")
    replaced += [f"user_id::{kind} as user_id" for kind in ids]
    replaced += ["amount::decimal(9, 2) as amount"]
    sources = {part: {"sql": f"select * replace ({part}) from orders"} for part in replaced}
    sources["infinite"] = {"sql": "from orders union all select 1, 'infinity'::timestamp, 9"}
    use_sources(shop, sources)
    shop.backfill(1)
    assert means(shop) == dict.fromkeys(sources, MEANS)


def test_distinct_values_of_every_type(shop):
    shop.expose([(1, "a", 0.1), (2, "b", 0.1), (3, "b", 0.1)]).load("orders", ROWS)
    two = [f"{2**60} + (amount > 2)::bigint", "amount::float", "amount::text", '"at"', "[amount]"]
    two += ['"at"::date', "amount > 2", "-9223372036854775807 - (amount > 2)::bigint"]
    one = ["(amount - 2) * 0", "((amount - 2) * 0)::float"]
    spoilt = ["'nan'::float", "'inf'::double"]
    distinct = REVENUE | {"aggregate": "count_distinct"}
    shop.config["metrics"] = {value: distinct | {"value": value} for value in two + one + spoilt}
    shop.config["defaults"]["metrics"] = two + one + spoilt
    shop.backfill(1)
    right = dict.fromkeys(two, 2) | dict.fromkeys(one, 1) | dict.fromkeys(spoilt)
    assert {value: found["a"] for value, found in means(shop).items()} == right


def test_daylight_saving_in_the_last_century(shop):
    exposure = {"experiment": "test", "user_id": 1, "variant": "a"}
    shop.load("exposures", [exposure | {"at": datetime(1997, 7, 1, 16)}])
    local = [datetime(1997, 7, 1, 11, 59), datetime(1997, 7, 1, 12)]
    shop.load("orders", {"user_id": 1, "at": local, "amount": [10, 1]})
    shop.config["sources"]["orders"]["timezone"] = "America/New_York"
    shop.config["experiments"]["test"] = dict.fromkeys(["start_date", "end_date"], date(1997, 7, 1))
    shop.backfill(0)
    assert shop.arms()["a"]["mean"] == 1


def test_faults_in_files_are_named(shop):
    shop.expose([(1, "a", 0.1)])
    write_files(shop.folder, ROWS)
    ROWS.drop("amount").write_parquet(shop.folder / "parts/3.parquet")
    (shop.folder / "word.csv").write_text("user_id,at,amount\n1,2026-03-01,4\n1,2026-03-01,free\n")
    (shop.folder / "blank.csv").write_text("user_id,at,amount\n1,2026-03-01,\n")
    (shop.folder / "torn.parquet").write_bytes((shop.folder / "all.parquet").read_bytes()[:-9])
    faults = {
        "gone.csv": "gone.csv",
        "gone/*.parquet": "gone/*.parquet",
        "torn.parquet": "torn.parquet",
        "parts/*.parquet": "3.parquet",
        "word.csv": "line 3",
    }
    use_sources(shop, {name: {"file": name} for name in [*faults, "blank.csv"]})
    errors = check_project(load_project(shop.path)).errors
    assert len(errors) == len(faults), errors
    for (name, clue), error in zip(faults.items(), errors, strict=True):
        assert error.startswith(f"sources.{name}.file: ")
        assert clue in error.partition(": ")[2]


def test_many_filters_on_one_source_each_count_their_own_rows(shop):
    """More than share a byte, with NULLs, and one whose second half fails on other rows."""
    shop.populate().sql(
        """alter table orders add note text;
        update orders set note = ['3', 'gift', null, '40'][1 + amount::int % 4]"""
    )
    filters = [f"amount > {n}" for n in range(10, 20)]
    filters += ["note = 'gift'", "note is null", "note <> 'gift' and note::int > 5", "null::bool"]
    metrics = {}
    for n, where in enumerate(filters):
        metrics[f"rows{n}"] = {"type": "mean", "source": "orders", "where": where}
        metrics[f"sum{n}"] = metrics[f"rows{n}"] | {"value": "amount"}
    shop.config["metrics"] = metrics
    shop.config["defaults"] |= {"metrics": list(metrics), "cuped": "off"}
    shop.run(7)
    found = dict(shop.table("latest_results", variant="b").select("metric", "mean").rows())
    [(units,)] = shop.sql("select count(*) from exposures where variant = 'b'")
    for n, where in enumerate(filters):
        [(rows, total)] = shop.sql(
            f"""select count(*), coalesce(sum(amount), 0)
            from (from orders where case when {where} then true end) as o
            join exposures as e using (user_id) where variant = 'b' and o.at >= e.at"""
        )
        assert (found[f"rows{n}"], found[f"sum{n}"]) == pytest.approx((rows / units, total / units))
