"""SQL for a column as text, and for ids in the one form in which they are matched."""

import polars as pl

from abstats.ids import PLACEHOLDERS, UUID
from abstats.naming import WHITE_SPACE
from abstats.warehouse.queries import identifier, literal

INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"}
FRACTIONS = {"float", "double", "decimal"}
NUMBERS = INTEGERS | FRACTIONS | {"ubigint", "hugeint", "uhugeint", "boolean", "null"}
TEXTS = {"varchar", "enum"}


def as_text(name: str, kind: str) -> str:
    """A column as text with no collation. A whole number has no decimals, so 7.0 is '7'."""
    return sql_as_text(identifier(name), kind)


def sql_as_text(column: str, kind: str) -> str:
    if kind not in FRACTIONS:
        return f'({column}::varchar collate "binary")'
    exact = "" if kind == "decimal" else f" and abs({column}) < {2**53}"
    return (
        f"case when {column} = trunc({column}){exact} then {column}::hugeint::varchar"
        f" when not isnan({column}) then {column}::varchar end"
    )


def as_written(name: str, kind: str) -> str:
    """Ids to fingerprint. Under a collation, `hash()` would miss a change of case or accent."""
    return as_text(name, kind) if kind == "varchar" else identifier(name)


def as_key(name: str, kind: str, integer: bool) -> str:
    """Ids as integers, where the exposures' ids are those, or else as text. NULL if missing."""
    if integer and kind in INTEGERS:
        return f"{identifier(name)}::bigint"
    if not integer and kind == "uuid":
        return f"nullif({identifier(name)}, {literal(PLACEHOLDERS[-1])})::varchar"
    text, read = as_text(name, kind), _as_integer if integer else _as_id
    if kind in NUMBERS:
        return read(text) if integer else text
    # Trimming takes ten times as long as seeing that both ends are visible ASCII.
    tidy = f"{text} between '!' and '~' and {text}[-1] between '!' and '~'"
    trimmed = f"trim({text}, {literal(WHITE_SPACE)})"
    return f"case when {tidy} then {read(text)} else {read(trimmed)} end"


def hashed(ids: pl.Series) -> pl.Series:
    """Ids in text as 64-bit integers."""
    if ids.dtype != pl.String:
        return ids
    # DuckDB's own hash will not do: it merges 14% of ids shaped like user_012_0000345.
    hashes = ids.hash().reinterpret(signed=True)
    return hashes.set(ids.is_null(), None) if ids.has_nulls() else hashes


def id_hashing() -> list[object]:
    """It changes if `hashed` does, as it may with Polars' version or the kind of processor."""
    return [pl.__version__, *hashed(pl.Series(["id", "an id too long to be stored inline"]))]


def _as_integer(text: str) -> str:
    return f"case when try_cast({text} as bigint)::varchar = {text} then ({text})::bigint end"


def _as_id(text: str) -> str:
    """The cheapest tests come first, and settle nearly every row."""
    missing, lower = ("", *PLACEHOLDERS), f"lower({text})"
    lengths = " or ".join(f"strlen({text}) = {n}" for n in sorted(set(map(len, missing))))
    listed = ", ".join(map(literal, missing))
    return (
        f"case when not ({lengths}) then {text}"
        f" when {text} in ({listed}) then null when {lower} = {text} then {text}"
        f" when regexp_full_match({text}, '{UUID}') then {lower}"
        f" when {lower} not in ({listed}) then {text} end"
    )
