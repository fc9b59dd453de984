"""What each design and kind of table costs. Each case is the reference workload but for that."""

import sys
from datetime import timedelta

from harness import LAST_DAY, ONE_DAY, Bench, Workload, copied, report, timed


def identities(bench: Bench) -> None:
    """Exposures have a device's id, and each device was linked to its user at its first visit."""
    sql = copied(
        exposures="select * exclude (user_id), xor(user_id, 1) as device_id from old.exposures",
        links="select xor(user_id, 1) as device_id, user_id, min(started_at) as linked_at"
        " from old.visits group by user_id order by linked_at",
    )
    workload = bench.base.derive("identities", sql)
    config, device, user = workload.config, {"device": "device_id"}, {"user": "user_id"}
    workload.configure(
        exposures=config["exposures"] | {"unit": device},
        identities={"table": "links", "unit": device | user, "time": "linked_at"},
        sources={name: keys | {"unit": user} for name, keys in config["sources"].items()},
    )
    _time("identities: every event reaches its unit through a link", bench, workload)


def attributes(bench: Bench) -> None:
    sql = copied(
        users="select user_id, 'p' || user_id % 4 as plan, min(started_at) as joined_at"
        " from old.visits group by user_id"
    )
    workload = bench.base.derive("attributes", sql)
    users = {"table": "users", "unit": "user_id", "time": "joined_at", "columns": ["plan"]}
    defaults = workload.config["defaults"] | {"dimensions": ["plan"]}
    workload.configure(attributes={"users": users}, defaults=defaults)
    _time("attributes: a dimension from a table of users", bench, workload)


def phases(bench: Bench) -> None:
    workload = bench.base.derive("phases")
    experiments = workload.config["experiments"]
    for number, keys in enumerate(experiments.values()):
        split = dict.fromkeys(["control", "b", "c"][: 3 if number % 4 == 3 else 2], 1)
        starts = (keys["start_date"] + timedelta(days) for days in (0, 4, 8))
        keys["phases"] = [{"from": start, "split": split} for start in starts]
    _time("ramps of three phases", bench, workload.configure(experiments=experiments))


def clusters(bench: Bench) -> None:
    sql = copied(
        exposures="select * replace (if(hash(experiment, city) % 2 = 0, 'control', 'b') as variant)"
        " from (select *, user_id % 200 as city from old.exposures)"
    )
    workload = bench.base.derive("clusters", sql)
    _time("clusters: 200 cities", bench, _every_experiment(workload, cluster="city"))


def switchbacks(bench: Bench) -> None:
    places = {
        table: f"select * replace (user_id % 200 as user_id) from old.{table}"
        for table in ("visits", "orders")
    }
    schedule = """
        select experiment, place as user_id, exposed_at,
            if(hash(experiment, place, exposed_at) % 2 = 0, 'control', 'b') as variant
        from (
            select experiment,
                unnest(range(min(exposed_at)::date, date '2026-03-12', interval 1 hour))
            from old.exposures group by experiment
        ) as s(experiment, exposed_at), range(200) as t(place)
        order by exposed_at"""
    workload = bench.base.derive("switchbacks", copied(exposures=schedule, **places))
    _every_experiment(workload, switchback={"washout_minutes": 10})
    _time("switchbacks: 200 places, each hour", bench, workload)


def units(bench: Bench) -> None:
    out = bench.base.folder / "units.parquet"
    command = ["units", "exp_000", "--date", LAST_DAY, "--out", out, "--config", bench.base.folder]
    ours = timed(sys.executable, "-m", "abstats", *command)
    report("`units` for one experiment", ours, bench.base.peer("--only", "exp_000"))


def _every_experiment(workload: Workload, **more: object) -> Workload:
    experiments = workload.config["experiments"]
    return workload.configure(experiments={name: own | more for name, own in experiments.items()})


def _time(work: str, bench: Bench, workload: Workload) -> None:
    report(work, bench.time(workload, *ONE_DAY))


CASES = [identities, attributes, phases, clusters, switchbacks, units]
