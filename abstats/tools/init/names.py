"""What the names of tables, columns and variants usually mean. Each list is best first.

A SURE list holds the words that seldom mean anything else.
"""

import re
from collections.abc import Container, Iterable, Sequence


def _list(text: str) -> list[str]:
    return text.split()


DEVICES = _list("anonymous anon pseudo device cookie browser domain install")
PEOPLE = [
    *_list("""user customer member account visitor player subscriber person client shopper buyer
    patient student unit subject participant entity uid userid distinct"""),
    *DEVICES,
]
ID = _list("id uuid guid key no number ref hash pseudo sk")
# What may be randomised in place of the units in it.
CLUSTERS = _list("""country region state province market metro dma city district zone area zip
    postcode store branch site location clinic hospital school class classroom company org
    organization organisation tenant workspace account team household cluster""")
# What is known of a unit before it is exposed.
TRAITS = _list("plan tier country platform device channel segment os browser locale language")
# Added by a tracker or a loader, and no property of the event.
PLUMBING = _list("context fivetran airbyte sdc dbt batch bundle ltv lifetime privacy")

SURE_VARIANT = _list("variant variation arm treatment")
VARIANT = [*SURE_VARIANT, *_list("branch bucket group grp cohort condition cell version response")]
SURE_EXPERIMENT = _list("experiment exp test abtest trial study flag")
EXPERIMENT = [*SURE_EXPERIMENT, *_list("experience feature campaign")]
SURE_EXPOSURE = _list("""exposure exposed assignment assigned enrollment enrolment enrolled
    allocation allocated bucketing bucketed""")
EXPOSURE = [
    *SURE_EXPOSURE,
    *_list("experiment experience exp ab abtest test trial flag evaluation"),
]
SEEN = _list("viewed view impression started seen shown called evaluation")

LINKS = _list("""identifie identify identity identitie stitching stitch aliase alias link login map
    mapping graph""")
LISTS = _list("dim dimension profile attribute trait snapshot snap scd history pseudonymous")
# dbt's prefixes and schemas. Tables with none of them rank between the marts and the rest.
MARTS = _list("fct fact dim mart")
STAGING = _list("int intermediate stg staging base raw src")
SCRATCH = _list("dev qa sandbox scratch tmp temp backup bak copy old legacy archive sample")

HAPPENED = [*EXPOSURE, *_list("derived event occurred happened timestamp ts started created")]
TIMESTAMP = _list("timestamp ts date day dt datetime epoch when on")
TIME = ["at", "time", *TIMESTAMP]
BOOKKEEPING = _list("""updated modified loaded load ingested inserted synced received processed
    deleted birth dob expires expiry end ended shipped delivered refunded cancelled closed partition
    etl valid original uuid previous last upload""")

SURE_PURCHASE = _list("order purchase purchased transaction payment sale booking")
PURCHASE = [
    *SURE_PURCHASE,
    *_list("subscription conversion converted invoice checkout signup signed click clicked"),
]
# A step on the way to a purchase, or a part of one.
PARTIAL = _list("started start begin step viewed view updated info item line method")
MONEY = _list("revenue amount total spend gmv mrr value price usd eur cent")
DURATION = _list("ms latency ttfb lcp")
HARM = _list("""error crash crashe ticket refund refunded complaint churn bounce bounced cancelled
    canceled cancellation failed failure""")
NOT_ADDITIVE = [
    *ID,
    *TIMESTAMP,
    *_list("""age year month week hour zip code lat lon lng latitude longitude version rating score
    rate pct percent ratio rank position index status type level tier sku"""),
]
EVENT = _list("event action activity")
AUTOMATIC = _list("first_visit first_open user_engagement scroll")  # GA4's, of no use as metrics
# What flags log for a unit that is not in the test. The second kind is often a control instead.
UNASSIGNED = ["false", "undefined", "null", "(not set)", "unassigned"]
SWITCHED_OFF = _list("off none disabled")
SURE_CONTROL = _list("control ctrl ctl baseline holdout")
CONTROL = [
    *SURE_CONTROL,
    *_list("holdback original default off old existing current false a 0 v0 v1 1"),
]


def words(name: str) -> list[str]:
    """The words of userIds or USER_IDS: user and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    found = re.findall(r"[^\W_]+", spaced)
    return [w[:-1] if len(w) > 2 and w[-1] == "s" and w[-2] not in "su" else w for w in found]


def rank(name: str, meanings: Sequence[str]) -> int:
    """The place of the best of the name's words in the list, or the list's length."""
    return min((meanings.index(w) for w in words(name) if w in meanings), default=len(meanings))


def has(name: str, meanings: Sequence[str]) -> bool:
    return rank(name, meanings) < len(meanings)


def only(name: str, meanings: Iterable[str]) -> bool:
    return set(words(name)) <= set(meanings)


def bare(table: str) -> str:
    """Without dbt's prefixes: orders, for fct_orders and stg_shop__orders."""
    return re.sub(rf"(?i)^(.+__|({'|'.join(MARTS + STAGING)})_)(?=.)", "", table)


def subject(table: str) -> str:
    """What a table is about, the same for orders_raw and fct_orders_backup_2."""
    found = words(bare(table))
    return "_".join([w for w in found if w not in STAGING + SCRATCH and not w.isdigit()] or found)


def layer(path: str) -> int:
    """How far a table, with its schema, is from being the one that analysts use."""
    return 3 if has(path, SCRATCH) else 0 if has(path, MARTS) else 1 + has(path, STAGING)


def is_linking(name: str) -> bool:
    """As identifies and user_id_map are, and link_clicked is not."""
    return has(name, LINKS) and only(subject(name), [*LINKS, *PEOPLE, *ID, "to"])


def buying(name: str) -> int:
    """How much the name is like the outcome that a business wants, from 0 to 3."""
    if has(name, HARM) or not has(name, PURCHASE):
        return 0
    is_partial = has(name, PARTIAL) and not only(name, ["subscription", "start", "started"])
    return 1 if is_partial else 2 + has(name, SURE_PURCHASE)


def fresh(name: str, taken: Container[str]) -> str:
    """A plain name for the config that is not yet in use."""
    base = re.sub(r"\W+", "_", name.lower()).strip("_") or "unnamed"
    candidates = (base, *(f"{base}_{number}" for number in range(2, 1000)))
    return next(candidate for candidate in candidates if candidate not in taken)
