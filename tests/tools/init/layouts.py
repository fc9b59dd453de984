"""One signed-out test, as Segment, GA4 and dbt would each store it.

Devices are randomised at their first visit from START on, and a treated device's visits end in an
order LIFT more often. Orders carry only a user. Some people have two devices, some devices two
people, and people sign in again and again.
"""

import duckdb
import numpy as np
import polars as pl

from abstats.warehouse.queries import register
from tests import kit

DAYS, LIFT = 10, 0.5
_MINUTE = 1 / 1440


def visits(people=4000, seed=0):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.poisson(rng.gamma(4, 1.5, people)))
    size = len(person)
    home = np.where(rng.random(people) < 0.05, rng.integers(0, people, people), np.arange(people))
    on_phone = (rng.random(people) < 0.06)[person] & (rng.random(size) < 0.5)
    device = np.where(on_phone, people + person, home[person])
    day = rng.uniform(-DAYS, DAYS - 10 * _MINUTE, size)
    treated = (rng.random(2 * people) < 0.5)[device]
    bought = rng.random(size) < rng.beta(4, 12, people)[person] * (1 + LIFT * treated * (day >= 0))
    return pl.DataFrame(
        {
            "n": np.arange(size),
            "person": person,
            "device": device,
            "t": kit.times(day),
            "is_exposed": day >= 0,
            "variant": np.where(treated, "one_click", "control"),
            "is_known": rng.random(size) < 0.2,  # signed in on arrival
            "signs_in": bought | (rng.random(size) < 0.3),
            "amount": np.where(bought, rng.gamma(9, 5, size).round(2), np.nan),
            "in_app": device % 4 == 0,
            "country": np.array(["KR", "US", "DE"])[device % 3],
        }
    ).fill_nan(None)


def revenue(rows, links="signs_in"):
    """By variant, per device. An order goes to the first exposed of its buyer's devices so far."""
    entries = rows.filter("is_exposed").group_by("device", "variant").agg(entry=pl.min("t"))
    links = rows.filter(pl.sql_expr(links)).group_by("person", "device").agg(linked=pl.min("t"))
    orders = rows.drop_nulls("amount").select("n", "person", "t", "amount")
    reached = orders.join(links.join(entries, on="device"), on="person")
    reached = reached.filter(pl.col("linked") <= pl.col("t"), pl.col("entry") <= pl.col("t"))
    totals = (
        reached.sort("entry").unique("n", keep="first").group_by("variant").agg(pl.sum("amount"))
    )
    both = totals.join(entries.group_by("variant").len(), on="variant")
    return {variant: total / units for variant, total, units in both.rows()}


def build(path, rows, *scripts):
    with duckdb.connect(path) as connection:
        register(connection, "frame", rows)
        connection.execute("create temp table v as select *, md5(device::text) as anon from frame")
        for script in scripts:
            connection.execute(script)
    return path


def _calls(table, properties, where, minutes=0, user="if(is_known, 'u' || person, null)"):
    late = f"t + to_minutes({minutes}) + interval 5 hour"
    return f"""create table {table} as select
        md5('{table}' || n) as id, {late} as received_at, {late} as uuid_ts, {late} as loaded_at,
        t - interval 3 day as original_timestamp, t - interval 3 day as sent_at,
        (t + to_minutes({minutes}))::timestamptz as timestamp,
        {"" if table.startswith("server") else "anon as anonymous_id,"} {user} as user_id,
        '2.' || n % 3 as context_library_version, 390 + n % 9 as context_screen_width,
        'i' || n as context_device_id, country as context_location_country, {properties}
        from v where {where};"""


_VIEWED = """'experiment_viewed' as event, '81' as experiment_id, 'checkout' as experiment_name,
    if(variant = 'control', '811', '812') as variation_id, variant as variation_name"""


def _source(name, where):
    known = f"signs_in and {where}"
    added = "'product_added' as event, 9.5 as price, 'red' || n % 2 as variant"
    return f"""create schema {name};
        {_calls(f"{name}.experiment_viewed", _VIEWED, f"is_exposed and {where}")}
        {_calls(f"{name}.identifies", "'free' as plan", known, 1, "'u' || person")}
        {_calls(f"{name}.pages", "'/' || n % 7 as path", where)}
        {_calls(f"{name}.product_added", added, f"(amount > 0 or n % 3 = 0) and {where}", 2)}
        create table {name}.tracks as select columns('^(id|timestamp|event|.*(s|r)_id|.*_at)$')
            from (from {name}.experiment_viewed union all by name from {name}.product_added);
        create table {name}.users as select user_id as id, max(received_at) as received_at,
            user_id || '@example.com' as email, if(hash(user_id) % 3 = 0, 'pro', 'free') as plan
            from {name}.identifies group by user_id;"""


_ORDER = """'order_completed' as event, 'o' || n as order_id, amount + 4 as total,
    amount as revenue, 4 as shipping, 'USD' as currency"""
SEGMENT = f"""{_source("web", "not in_app")} {_source("ios", "in_app")}
    create schema server;
    {_calls("server.order_completed", _ORDER, "amount > 0", 3, "'u' || person")}
    {_calls("server.order_refunded", "amount as total", "amount > 70", 4, "'u' || person")}
    insert into server.order_completed from server.order_completed where order_id like '%7';
    create view server.order_completed_view as
        select distinct on (id) * from server.order_completed;
    {_calls("server.experiment_viewed", _VIEWED, "is_exposed and n % 500 = 0", 0, "'u' || person")}
    create table experiment_assignments as select 'checkout' as experiment,
        'u' || person as user_id, variant, t as assigned_at
        from v where is_exposed and n % 9 = 0;"""


def ga4(exposure="experiment_viewed", shards=True):
    """Purchases come through the Measurement Protocol, under a made-up device."""
    parameters = {
        "experiment_viewed": "[words('experiment_id', 'checkout'), words('variant_id', variant)]",
        "experience_impression": "[words('exp_variant_string', 'ABC-checkout-' || variant)]",
    }[exposure]

    def events(name, where, minutes=0, own="[]", user="if(is_known, 'u' || person, null)"):
        paid = name == "purchase"
        return f"""select strftime(t, '%Y%m%d') as event_date,
            epoch_us(t + to_minutes({minutes})) as event_timestamp, '{name}' as event_name,
            [number('ga_session_id', n), words('page_location', '/')] || {own} as event_params,
            epoch_us(t - interval 2 day) as event_previous_timestamp,
            {"amount" if paid else "null::double"} as event_value_in_usd,
            n % 50 as event_bundle_sequence_id, {user} as user_id,
            {"md5('made up' || n)" if paid else "anon"} as user_pseudo_id,
            [words('tier', 'free')] as user_properties,
            epoch_us(timestamp '2026-01-01') as user_first_touch_timestamp,
            {{'revenue': 99.0, 'currency': 'USD'}} as user_ltv,
            {{'category': if(in_app, 'mobile', 'desktop'), 'vendor_id': 'v' || n,
                'web_info': {{'browser': 'Chrome', 'browser_version': '1' || n % 3}}}} as device,
            {{'country': country, 'city': 'City ' || v.device % 40}} as geo, 'WEB' as platform,
            {{'purchase_revenue': {"amount * 1300" if paid else "null::double"},
                'purchase_revenue_in_usd': {"amount" if paid else "null::double"},
                'transaction_id': {"'o' || n" if paid else "null::text"}}} as ecommerce,
            [{{'item_id': 'sku', 'item_variant': 'red', 'price': 1.0}}] as items
            from v where {where}"""

    everything = [
        events("page_view", "true"),
        events("session_start", "true"),
        events(exposure, "is_exposed", own=parameters),
        events("login", "signs_in", 1, user="'u' || person"),
        events("add_to_cart", "amount > 0 or n % 3 = 0", 2, user="null"),
        events("purchase", "amount > 0", 3, "[number('value', amount * 1300)]", "'u' || person"),
    ]
    script = f"""create temp macro entry(k, s, i) as {{'key': k, 'value': {{'string_value': s::text,
            'int_value': i::bigint, 'float_value': null::double, 'double_value': null::double}}}};
        create temp macro words(k, s) as entry(k, s, null);
        create temp macro number(k, i) as entry(k, null, i);
        create temp table log as {" union all ".join(everything)};
        create schema analytics_1;"""
    if not shards:
        return f"{script} create table analytics_1.events as from log order by event_timestamp;"
    days = [f"{day:%Y%m%d}" for day in map(kit.day, range(-DAYS, DAYS))]
    tables = [(f"events_{day}", day) for day in days] + [(f"events_intraday_{days[-1]}", days[-1])]
    return script + "".join(
        f"create table analytics_1.{name} as from log where event_date = '{day}';"
        for name, day in tables
    )


DBT = """create schema staging; create schema marts; create schema snapshots;
    create table marts.fct_exposures as select n as exposure_id, 'checkout' as experiment_key,
        anon as device_id, variant as variant_key, t as exposed_at, country,
        now() as _dbt_loaded_at from v where is_exposed;
    create table marts.fct_orders as select n as order_id, person as customer_id,
        t + interval 3 minute as ordered_at, t + interval 4 day as updated_at,
        amount as order_total, amount / 10 as tax_amount from v where amount > 0;
    create table marts.int_identity_map as select anon as device_id, person as customer_id,
        max(t) as last_seen_at, min(t) + interval 1 minute as first_seen_at
        from v where signs_in group by all;
    create table marts.dim_customers as select person as customer_id, min(t) as created_at,
        'pro' || person % 2 as plan, 'c' || person % 4 as channel, sum(amount) as lifetime_value
        from v group by all;
    create table snapshots.customers_snapshot as select customer_id, plan, md5(plan) as dbt_scd_id,
        timestamp '2026-01-01 00:00:01' as dbt_valid_from, null::timestamp as dbt_valid_to
        from marts.dim_customers;
    create table snapshots.orders_snapshot as select *, ordered_at as dbt_valid_from
        from marts.fct_orders;
    create view staging.stg_flags__exposures as from marts.fct_exposures union all
        select * replace ('bot' as device_id) from marts.fct_exposures limit 99999;
    create view staging.stg_shop__orders as from marts.fct_orders;
    create view staging.stg_shop__customers as from marts.dim_customers;"""
