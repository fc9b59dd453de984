"""`abstats check` finds what does not fit the warehouse."""

import copy
from datetime import date

import pytest

from abstats.config.errors import ConfigError
from abstats.config.project import load_project
from abstats.tools.validate import check_project
from abstats.warehouse.reader import with_registry
from tests.kit import EXPOSURES, START, Shop, day


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("check")).populate(units=150, days=3)


@pytest.fixture
def shop(stocked):
    return copy.deepcopy(stocked)


def findings(shop, changes):
    for path, value in changes.items():
        *sections, key = path.split(".")
        keys = shop.config
        for section in sections:
            keys = keys.setdefault(section, {})
        keys[key] = value
        if key == "sql":
            keys["table"] = None
    return check_project(load_project(shop.path))


def test_a_sound_project_has_no_findings(shop):
    found = findings(shop, {})
    assert (found.errors, found.warnings) == ([], [])


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("exposures.table", "exposure", "exposures"),
        ("exposures.variant", "varient", "Did you mean 'variant'?"),
        ("exposures.dimensions", ["country"], "no column 'country'"),
        ("exposures.variant", "user_id", "more than 100 values"),
        ("sources.orders.table", "order", "orders"),
        ("sources.orders.sql", "selct 1", "syntax error"),
        ("sources.orders.sql", "delete from orders", "one SELECT"),
        ("sources.orders.unit", "userid", "Did you mean 'user_id'?"),
        ("sources.orders.unit", "amount", "no id exposed to 'test'"),
        ("sources.orders.time", "amount", "not a timestamp or a date"),
        ("metrics.revenue.value", "amont", "amount"),
        ("metrics.revenue.value", "amount +", "syntax error"),
        ("metrics.revenue.value", "sum(amount)", "one row only"),
        ("metrics.revenue.value", "amount::text", "not a number"),
        ("metrics.revenue.value", "amount) from orders --", "syntax error"),
        ("metrics.revenue.value", "*", "one value"),
        ("metrics.revenue.where", "'paid'", "not true or false"),
        ("experiments.test.where", "country = 'KR'", "country"),
        ("defaults.where", "country = 'KR'", "country"),
        ("experiments.test.exclude_units", "from orders", "returns 3 columns"),
        ("defaults.exclude_units", "from staff", "staff"),
        ("experiments.test.control", "A", "Did you mean 'a'?"),
        ("defaults.control", "control", "Choose from 'a', 'b'."),
    ],
)
def test_error(shop, key, value, words):
    [error] = findings(shop, {key: value}).errors
    assert error.startswith(f"{key}: ")
    assert words in error


@pytest.mark.parametrize(
    ("changes", "start", "words"),
    [
        ({"metrics.revenue.value": "('x' || amount)::double"}, "metrics.revenue", "convert"),
        (
            {"sources.orders.sql": "select * replace ('soon' as \"at\") from orders"},
            "sources.orders.time",
            "soon",
        ),
        ({"experiments.test.where": "variant::int > 0"}, "experiments.test", "convert"),
        (
            {"experiments.test.exclude_units": "select variant::int from exposures"},
            "exp",
            "convert",
        ),
        ({"experiments.test.start_date": date(2020, 1, 1)}, "experiments.test", "1,500 days"),
        (
            {
                "exposures.sql": "from (from exposures limit 1), range(100001) as numbers(n)",
                "exposures.dimensions": ["n"],
            },
            "exposures.dimensions",
            "more than 100,000 values",
        ),
    ],
)
def test_error_that_only_the_rows_show(shop, changes, start, words):
    changes = {"experiments.test.end_date": day(5)} | changes
    [error] = findings(shop, changes).errors
    assert error.removeprefix(f"{shop.path}: ").startswith(start)
    assert words in error


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"experiments.tset.start_date": START}, "tset: has no exposures at all"),
        ({"experiments.test.start_date": day(9)}, "has no exposures within its dates"),
        ({"experiments.test.split": {"a": 1, "b": 1, "c": 1}}, "no unit has been exposed to 'c'"),
        ({"sources.orders.sql": "from orders limit 0"}, "sources.orders: has no rows"),
        ({"experiments": {}}, "none is defined"),
        (
            {"exposures.experiment": "if(user_id % 3 = 0, 'Test', experiment)"},
            "rows of 'Test' do not count for 'test'",
        ),
        (
            {"exposures": [EXPOSURES, EXPOSURES | {"experiment": "'exp_81'"}]},
            "exposures[2].experiment: this table logs no experiment of the config, only 'exp_81'",
        ),
        (
            {"exposures.derived": {"geo": "'{}' ->> 'geo'"}, "defaults.covariates": ["geo"]},
            "no row has a value of 'geo'",
        ),
    ],
)
def test_warning(shop, changes, words):
    found = findings(shop, changes)
    assert found.errors == []
    [warning] = found.warnings
    assert words in warning


def test_an_experiment_that_has_not_begun_is_sound(shop):
    assert findings(shop, {"experiments.test.start_date": date(2999, 1, 1)}).errors == []


def test_the_command_lists_every_fault_with_its_file(shop):
    findings(shop, {"metrics.revenue.value": "amont", "experiments.test.where": "nope"})
    done = shop.cli("check")
    assert done.returncode == 2
    assert f"{shop.path}: metrics.revenue.value: " in done.stderr
    assert f"{shop.path}: experiments.test.where: " in done.stderr


def test_a_registry_takes_json_or_duckdbs_own_types(shop):
    shop.config["registry"] = {
        "sql": """
        select 'json' as Experiment, date '2026-03-01' as start_date, null::timestamp as end_date,
            '{"a": 1, "b": 3}' as split, '["revenue"]' as metrics, 0.1 as alpha
        union all select 'bad', date '2026-03-01', null, '{"a": 1', null, null
        """
    }
    project = with_registry(load_project(shop.path))
    assert project.experiments["json"].keys.split == {"a": 1, "b": 3}
    assert project.experiments["json"].keys.alpha == 0.1
    assert "experiments.bad.split" in project.rejected["bad"]
    for split in ("{a: 0.25, b: 0.75}", "map {'a': 0.25, 'b': 0.75}"):
        shop.config["registry"]["sql"] = f"""
            select 'own' as experiment, timestamptz '2026-03-01 09:00:00+09' as start_date,
                timestamp '2026-03-05' as end_date, {split} as split, ['revenue'] as metrics"""
        own = with_registry(load_project(shop.path)).experiments["own"]
        assert own.keys.split == {"a": 0.25, "b": 0.75}
        assert (own.start, own.end_day - own.first_day) == (project.experiments["test"].start, 4)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from flags", "registry.sql: .*flags"),
        ("select 'x' as name", "a column called experiment"),
        ("select 'test' as experiment", "Define it once"),
    ],
)
def test_a_registry_at_fault(shop, query, words):
    with pytest.raises(ConfigError, match=words):
        findings(shop, {"registry": {"sql": query}})
