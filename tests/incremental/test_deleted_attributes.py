"""A table of attributes is watched for deleted rows, by the exposed units that it describes."""

import pytest

from tests.incremental.test_deleted_rows import outcomes, stored
from tests.kit import at, day

USERS = {"table": "users", "unit": "user_id", "columns": ["plan"]}


@pytest.fixture
def shop(shop):
    shop.populate(units=600, days=6).sql(
        f"""
        create table users as select i as user_id, 'p' || i % 2 as plan,
            timestamp '{at(-9.1)}' as since
        from range(5000) t(i);
        create table archive as from users
        """
    )
    shop.config["attributes"] = {"users": USERS}
    shop.config["experiments"]["test"]["dimensions"] = ["plan"]
    return shop


def test_a_purge_holds_results_under_a_rename_until_the_rows_return(shop):
    shop.run(4)
    before = stored(shop)
    shop.sql("delete from users where user_id % 3 = 0")
    shop.config["attributes"] = {"people": USERS}
    assert outcomes(shop.run(5)) == {"kept", "source_expired"}
    assert stored(shop) == before
    check = shop.check("deleted_rows", "attributes.people")
    assert check["status"] == "fail"
    assert "--accept-deletions" in check["message"]
    shop.sql("create or replace table users as from archive")
    assert outcomes(shop.run(5)) == {"computed"}
    assert shop.decision()["decision"] != "invalid"


@pytest.mark.parametrize("purge", ["update users set since = '2026-04-01'", "delete from links"])
def test_a_final_experiment_keeps_its_covariates_until_the_loss_is_accepted(shop, purge):
    shop.sql("create table links as select user_id, user_id as account, since from users")
    ids = {"user": "user_id", "account": "account"}
    shop.config["identities"] = {"table": "links", "unit": ids, "time": "since"}
    shop.config["attributes"]["users"] = USERS | {"unit": {"account": "user_id"}, "time": "since"}
    shop.config["experiments"]["test"] |= {"end_date": day(4), "covariates": ["plan"]}
    shop.run(8)
    before = stored(shop)
    shop.sql(purge)
    assert outcomes(shop.backfill(9)) == {"kept"}
    assert stored(shop) == before
    assert outcomes(shop.backfill(9, accept_deletions=True)) == {"computed"}
    assert shop.table("latest_results", dimension="plan")["segment"].n_unique() == 1


def test_other_changes_are_corrections(shop):
    """Few rows, units that were never exposed, new values, and entries that move a day back."""
    shop.run(4)
    shop.sql(
        """
        delete from users where user_id < 20 or user_id >= 600;
        update users set plan = null where user_id % 2 = 0;
        insert into exposures select * replace ("at" - interval 1 day as "at") from exposures
        """
    )
    shop.config["experiments"]["test"]["start_date"] = day(-1)
    assert outcomes(shop.run(4)) == {"computed"}
