"""`include`, `[metric_groups]` and `check --offline`."""

import pytest

from abstats.config.errors import ConfigError
from abstats.config.project import load_project
from abstats.errors import AbstatsError, RunFailedError
from abstats.tools.validate import check_offline
from tests.kit import REVENUE, START, Shop, day, toml


def write(shop, name, **sections):
    path = shop.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{key} = {toml(keys)}\n" for key, keys in sections.items()))


@pytest.fixture
def shop(tmp_path):

    shop = Shop(tmp_path / "shop [1]", include=["more/**/*.toml", "more/a.toml", "*.toml"])
    write(shop, "more/a.toml", metrics={"a": REVENUE})
    return shop


def test_paths_start_at_the_main_file_and_faults_name_their_own(shop):
    shop.populate().sql(f"copy orders to '{shop.folder}/orders.csv'")
    source = {"file": "orders.csv", "unit": "user_id", "time": "at"}
    metrics = {"b": REVENUE | {"source": "copy"}, "b.c": REVENUE | {"value": "nope"}}
    write(shop, "more/b.toml", sources={"copy": source}, metrics=metrics)
    shop.config["defaults"]["metrics"] = ["a", "b", "b.c"]
    with pytest.raises(RunFailedError, match=r"more/b\.toml: metrics\.b\.c\.value"):
        shop.run(2)
    assert shop.arms("b")["b"]["mean"] == pytest.approx(shop.arms("a")["b"]["mean"])
    assert "more/b.toml: metrics.b.c.value" in shop.cli("check").stderr


@pytest.mark.parametrize(
    ("sections", "told"),
    [
        ({"metrics": {"a": REVENUE}}, r"metrics\.a: is also defined in .*more/a\.toml"),
        ({"metrics": {"revenue": REVENUE}}, r"metrics\.revenue: is also .*abstats\.toml"),
        ({"metrics": {"b": REVENUE | {"labl": ""}}}, r"metrics\.b\.labl: unknown key"),
        ({"metrics": {"b": {"type": "ratio"}}}, r"metrics\.b: a ratio needs"),
        ({"experiments": {"x": {"start_date": START, "metrics": ["z"]}}}, r"experiments\.x\."),
        ({"metric": {}}, "metric: unknown key. Did you mean 'metrics'"),
        ({"metrics": 1}, "metrics: should be a table"),
        ({"include": ["x"]}, "include: belongs in abstats.toml"),
        ({"metric_groups": {"g": ["z"]}}, "metric_groups.g: no metric is named 'z'"),
        ({"metric_groups": {"a": ["revenue"]}}, "metric_groups.a: a metric has that name"),
        ({"metric_groups": {"g": ["a", "g"]}}, "metric_groups.g: includes itself"),
        ({"metric_groups": {"g": "a"}}, "metric_groups.g: should be a valid list"),
    ],
)
def test_a_fault_names_the_file_that_its_key_is_in(shop, sections, told):
    write(shop, "more/b.toml", **sections)
    with pytest.raises(AbstatsError, match=rf"more/b\.toml: {told}"):
        load_project(shop.path)


def test_a_pattern_must_match(shop):
    shop.config["include"] = ["mroe/*.toml"]
    with pytest.raises(AbstatsError, match=r"abstats\.toml: include: no file matches 'mroe"):
        load_project(shop.path)


def test_a_group_stands_for_its_metrics_in_every_list(shop):
    metrics = shop.config["metrics"]
    shop.config["metric_groups"] = {"all": ["money", "b"], "money": ["revenue", "a"]}
    metrics |= {"b": REVENUE | {"covariates": ["money"]}, "f": {"type": "funnel", "steps": ["all"]}}
    keys = {"metrics": ["a", "all"], "guardrails": {"a": 0.1, "money": 0.2, "all": 0.3}}
    keys |= {"start_date": START, "novelty_metrics": ["money"]}
    shop.config["experiments"]["test"] = keys
    project = load_project(shop.path).with_registry([keys | {"experiment": "row"}])
    for experiment in project.experiments.values():
        assert experiment.keys.metrics == ["a", "revenue", "b"]
        assert experiment.keys.guardrails == {"a": 0.1, "revenue": 0.2, "b": 0.3}
        assert experiment.keys.novelty_metrics == ["revenue", "a"]
    assert (len(project.experiments), len(project.metrics["f"].measures)) == (2, 3)
    assert project.keys.metrics["b"].covariates == ["revenue", "a"]


def test_a_misspelt_group_is_corrected(shop):
    shop.config["metric_groups"] = {"money": ["revenue"]}
    shop.config["defaults"]["metrics"] = ["mony"]
    with pytest.raises(ConfigError, match="Did you mean 'money'"):
        load_project(shop.path)


def test_an_edit_of_a_group_leaves_old_experiments_alone(shop):
    keys = shop.populate().config["experiments"]["test"]
    keys |= {"end_date": day(2), "metrics": ["money"]}
    shop.config["metric_groups"] = {"money": ["revenue"]}
    shop.run(60)
    shop.config["metric_groups"]["money"].append("a")
    assert shop.run(61).days == 0
    keys["metrics"] = ["a", "money"]
    assert shop.run(61).days == 3
    keys["metrics"] = ["a", "revenue"]
    assert shop.backfill(61).days == 0


def test_offline_needs_no_warehouse_and_parses_the_sql(shop):
    done = shop.cli("check", "--offline")
    assert (done.returncode, "1 experiment and 2 metrics" in done.stdout) == (0, True)
    shop.config["metrics"]["revenue"]["where"] = "amount >"
    shop.config |= {"setup": "delete from '${X}'", "registry": {"sql": "selec 1"}}
    errors = check_offline(load_project(shop.path)).errors
    assert {e.split(":")[0] for e in errors} == {"setup", "registry.sql", "metrics.revenue.where"}
    assert not shop.warehouse.exists()
