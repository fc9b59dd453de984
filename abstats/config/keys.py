"""Every key that abstats.toml may hold, with its type and range."""

import re
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    model_validator,
)

from abstats import limits
from abstats.errors import suggest, url_fault
from abstats.files.options import FileOptions
from abstats.naming import as_name

ADAPTIVE = "adaptive"  # the `split` of a bandit


def _variant(value: Any) -> Any:
    if (name := as_name(value)) == "":
        raise ValueError("a variant's name cannot be blank")
    return name


def _as_logged(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest(name, sorted(available_timezones()))
        raise ValueError(f"{name!r} is not a time zone. {hint}") from None
    return name


def _distinct(names: list[str]) -> list[str]:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise ValueError(f"{name!r} is listed twice")
    return names


def _not_a_number(value: Any) -> Any:
    # pydantic would read 20260301 as seconds since 1970.
    if isinstance(value, int | float) or (isinstance(value, str) and value.isdigit()):
        raise ValueError("write a date as 2026-03-01")
    return value


def _as_written(end: datetime) -> str:
    return end.date().isoformat() if end.time() == time() else end.isoformat()


def _not_a_url(path: str) -> str:
    if fault := url_fault(path):
        raise ValueError(fault)
    return path


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read true as 1
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _distinct_variants(split: Any) -> Any:
    if isinstance(split, dict):
        _distinct(list(map(as_name, split)))
    return split


def _or_adaptive(split: Any) -> Any:
    if isinstance(split, str) and split != ADAPTIVE:
        raise ValueError('use "adaptive" or a table such as { control = 0.5, treatment = 0.5 }')
    return split if isinstance(split, str) else _SHARES.validate_python(split)


def _some_share(split: dict[str, float]) -> dict[str, float]:
    if not any(split.values()):
        raise ValueError("gives no variant a share")
    return split


def _enough_memory(size: ByteSize) -> ByteSize:
    if size < 256_000_000:
        raise ValueError('the least is "256MB"')
    return size


def _at_midnight(value: Any) -> Any:
    return datetime.combine(value, time()) if type(value) is date else _not_a_number(value)


def _prior(value: Any) -> Any:
    if isinstance(value, str) and value not in ("history", "flat"):
        raise ValueError('use "history", "flat" or a table such as { mean = 0, sd = 0.05 }')
    return value if isinstance(value, str) else NormalPrior.model_validate(value)


def _time(value: Any) -> Any:
    if not (isinstance(value, dict | UnixTime) or (isinstance(value, str) and value)):
        raise ValueError('name a column, or one of Unix times: { column = "ts", epoch = "ms" }')
    return value if isinstance(value, str) else UnixTime.model_validate(value)


def _unlike(derived: dict[str, str]) -> dict[str, str]:
    _distinct([name.casefold() for name in derived])  # SQL ignores case
    return derived


def _unit(value: Any) -> Any:
    columns = list(value.values()) if isinstance(value, dict) else [value]
    if not columns or not all(isinstance(column, str) and column for column in columns):
        raise ValueError('name a column, or one for each id type: { user = "user_id" }')
    return value


def _two_units(value: Any) -> Any:
    if not isinstance(value, dict) or len(set(_unit(value).values())) != 2 or len(value) != 2:
        raise ValueError('name two columns: { device = "anonymous_id", user = "user_id" }')
    return value


def _not_all(names: list[str]) -> list[str]:
    if "all" in names:
        raise ValueError("a dimension cannot be named 'all': results use that for everyone")
    return names


def _tags(value: Any) -> Any:
    """Commas separate tags, as they do in the result tables."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        return value
    return list(dict.fromkeys(filter(None, map(as_name, ",".join(texts).split(",")))))


def _texts(value: Any) -> Any:
    """A fault does not show the value, which may be a secret."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) and text for text in texts):
        raise ValueError("should be a list of texts, none of them empty")
    return list(dict.fromkeys(texts))


def _folder_url(url: str) -> str:
    if not re.fullmatch(r"(https?://[^/\s@?#]+|file://)(/[^?#]*)?", url):
        raise ValueError("give the address of the report's folder, such as https://example.com/ab/")
    return url.removesuffix("index.html").rstrip("/") + "/"


Text = Annotated[str, Field(min_length=1)]
Location = Annotated[Text, AfterValidator(_not_a_url)]
Moment = Annotated[datetime, BeforeValidator(_at_midnight)]
Variant = Annotated[Text, BeforeValidator(_variant, json_schema_input_type=Text | float | bool)]
Texts = Annotated[list[str], BeforeValidator(_texts, json_schema_input_type=list[str] | str)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Names = Annotated[list[Text], AfterValidator(_distinct)]
Dimensions = Annotated[Names, Field(max_length=limits.DIMENSIONS), AfterValidator(_not_all)]
Share = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Days = Annotated[int, Field(ge=0, le=limits.DAYS), BeforeValidator(_not_a_flag)]
Split = Annotated[
    dict[Variant, Annotated[float, Field(ge=0, strict=True)]],
    Field(max_length=limits.VARIANTS),
    BeforeValidator(_distinct_variants),
]
CupedMode = Literal["multi", "classic", "off"]
MetricType = Literal["mean", "proportion", "ratio", "quantile", "funnel"]
SQL_KEYS = ("where", "exclude_units")  # of an experiment


def is_binary(kind: str | None) -> bool:
    """Whether each unit's value is 0 or 1."""
    return kind in ("proportion", "funnel")


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


_SHARES = TypeAdapter(Split, config=ConfigDict(allow_inf_nan=False, defer_build=True))


class UnixTime(Keys):
    column: Text
    epoch: Literal["s", "ms", "us", "ns"]


Time = Annotated[Text | UnixTime, BeforeValidator(_time)]


class TableKeys(FileOptions):
    model_config = Keys.model_config

    table: Text | None = None
    sql: Text | None = None
    file: Location | None = None
    unit: Annotated[str | dict[str, str], BeforeValidator(_unit)]
    time: Time | None = None
    where: Text | None = None
    derived: Annotated[dict[Text, Text], AfterValidator(_unlike)] | None = None
    timezone: Zone | None = None
    daily: bool | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.table, self.sql, self.file)) != 1:
            raise ValueError("set exactly one of table, sql and file")
        if self.table and "@" in self.table:  # DuckDB's error would repeat a password
            _not_a_url(self.table)
        if self.file is None and (stray := self.model_fields_set & set(FileOptions.model_fields)):
            raise ValueError(f"{min(stray)} applies only with file")
        return self

    @property
    def origin(self) -> str:
        return self.table or self.sql or self.file or ""

    @property
    def selection(self) -> object:
        """All that says which rows and values these are, for fingerprints."""
        shape = [self.where, self.derived]
        return [self.origin, *shape] if any(shape) else self.origin

    @property
    def time_column(self) -> str | None:
        return self.time.column if isinstance(self.time, UnixTime) else self.time


class SourceKeys(TableKeys):
    time: Time
    late_days: Days | None = None


class IdentityKeys(SourceKeys):
    unit: Annotated[dict[str, str], BeforeValidator(_two_units)]


class AttributeKeys(TableKeys):
    columns: Annotated[Names, Field(min_length=1)]


class ExposureKeys(SourceKeys):
    experiment: Text | None = None
    variant: Text
    ignore_variants: Annotated[list[Variant], Field(default_factory=list)]
    dimensions: Annotated[Dimensions, Field(default_factory=list)]

    @property
    def tables(self) -> "dict[str, ExposureKeys]":
        """By their place in the config. For several, see exposures.py."""
        return {"exposures": self}


class MetricKeys(Keys):
    type: MetricType
    source: Text | None = None
    value: Text | None = None
    where: Text | None = None
    aggregate: Literal["sum", "count_distinct", "max"] = "sum"
    formula: Annotated[Text, Field(max_length=limits.FORMULA_LENGTH)] | None = None
    numerator: Text | None = None
    denominator: Text | None = None
    quantile: Share | None = None
    steps: Annotated[list[Text], Field(min_length=2)] | None = None
    window_days: Annotated[Positive, Field(le=limits.DAYS)] | None = None
    delay_days: Annotated[float, Field(ge=0, le=limits.DAYS, strict=True)] = 0
    include_open: bool = False
    cap_quantile: Share | None = None
    floor_quantile: Share | None = None
    covariates: Annotated[Names, Field(max_length=20)] = []
    beta_prior: tuple[Positive, Positive] = (1, 1)
    better: Literal["higher", "lower"] = "higher"
    label: str | None = None
    description: str | None = None
    format: str | None = None


class NormalPrior(Keys):
    mean: float = 0
    sd: Positive


class Outcome(Keys):
    decision: Literal["shipped", "dropped"]
    on: Annotated[date, BeforeValidator(_not_a_number)] | None = None
    note: str | None = None


class PhaseKeys(Keys):
    begins: Annotated[Moment, Field(alias="from")]
    split: Annotated[Split, AfterValidator(_some_share)]


class SwitchbackKeys(Keys):
    washout_minutes: Annotated[float, Field(ge=0, le=limits.DAYS * 1440, strict=True)] = 0


class DefaultKeys(Keys):
    control: Variant | None = None
    split: Annotated[Split | Literal["adaptive"], BeforeValidator(_or_adaptive)] | None = None
    sticky: bool | None = None
    primary_metric: Text | None = None
    guardrails: dict[str, Annotated[float, Field(ge=0, strict=True)]] = {}
    metrics: Names = []
    novelty_metrics: Names = []
    dimensions: Dimensions | None = None
    covariates: Annotated[Names, Field(max_length=limits.COVARIATES)] = []
    cuped: CupedMode = "multi"
    pre_period_days: Days | None = None
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    planned_days: Annotated[Days, Field(ge=1)] | None = None
    lift_prior: Annotated[Literal["history", "flat"] | NormalPrior, BeforeValidator(_prior)] = (
        "history"
    )
    where: Text | None = None
    exclude_units: Text | None = None
    unit_type: Text | None = None
    traffic_floor: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    label: str | None = None
    owner: str | None = None
    tags: Annotated[list[str], BeforeValidator(_tags, json_schema_input_type=list[str] | str)] = []


class ExperimentKeys(DefaultKeys):
    key: Annotated[Text, BeforeValidator(_as_logged)] | None = None
    start_date: Moment
    end_date: Annotated[Moment, PlainSerializer(_as_written, when_used="json")] | None = None
    phases: Annotated[list[PhaseKeys], Field(max_length=limits.PHASES)] | None = None
    trigger: Text | None = None
    kind: Literal["holdout"] | None = None
    measure_from: Moment | None = None
    cluster: Text | None = None
    switchback: SwitchbackKeys | None = None
    hypothesis: str | None = None
    link: str | None = None
    outcome: Outcome | None = None

    @model_validator(mode="before")
    @classmethod
    def _starts_with_its_first_phase(cls, keys: Any) -> Any:
        match keys:
            case {"phases": [{"from": begins}, *_]}:
                return {"start_date": begins} | keys
        return keys


class GroupKeys(Keys):
    """Read before the keys that may name a group."""

    metric_groups: dict[str, Annotated[Names, Field(min_length=1)]] = {}


class RegistryKeys(Keys):
    sql: Text
    allow_sql: bool = False


class IncludeKeys(Keys):
    """Read before the rest, as is NotifyKeys when the rest is at fault."""

    include: Texts = []


class NotifyKeys(Keys):
    notify: Annotated[Texts, Field(repr=False)] = []


class ProjectKeys(IncludeKeys, NotifyKeys, GroupKeys):
    warehouse: Location | None = None
    setup: Annotated[Text | None, Field(repr=False)] = None
    timezone: Zone = "UTC"
    results: Location | None = None
    export: Location | None = None
    report: Location = "report"
    cache: Location | Literal[False] = ".abstats"
    report_url: Annotated[str, AfterValidator(_folder_url)] | None = None
    memory_limit: Annotated[ByteSize, AfterValidator(_enough_memory)] | None = None
    lock_wait_seconds: Annotated[float, Field(ge=0)] = 600
    late_days: Days = 3
    dask_scheduler: Text | None = None
    defaults: DefaultKeys = Field(default_factory=DefaultKeys)
    exposures: ExposureKeys
    identities: IdentityKeys | None = None
    attributes: dict[str, AttributeKeys] = {}
    sources: dict[str, SourceKeys] = {}
    metrics: dict[str, MetricKeys] = {}
    experiments: dict[str, ExperimentKeys] = {}
    registry: RegistryKeys | None = None

    def written(self) -> dict[str, Any]:
        """The keys, each exposure table's under its own place."""
        tables = {place: keys.model_dump() for place, keys in self.exposures.tables.items()}
        return tables | self.model_dump(exclude={"exposures"})
