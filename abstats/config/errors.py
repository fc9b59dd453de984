"""Config errors that name the key and the likely fix."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from abstats.config import keys
from abstats.errors import AbstatsError, suggest

Model = TypeVar("Model", bound=BaseModel)

_SECTIONS: dict[str, type[BaseModel]] = {
    "defaults": keys.DefaultKeys,
    "exposures": keys.ExposureKeys,
    "identities": keys.IdentityKeys,
    "attributes": keys.AttributeKeys,
    "sources": keys.SourceKeys,
    "metrics": keys.MetricKeys,
    "experiments": keys.ExperimentKeys,
    "registry": keys.RegistryKeys,
}


class ConfigError(AbstatsError):
    """One or more faults, each on a line that starts with its key."""

    def in_file(self, path: object) -> "ConfigError":
        return ConfigError("\n".join(f"{path}: {line}" for line in str(self).splitlines()))


Fault = Callable[[str, str], ConfigError]  # from a key and a message


def validate(model: type[Model], values: Mapping[str, Any], *place: str) -> Model:
    """`values` as `model`, or a ConfigError. `place` is the key that they stand under."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the better clue.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise ConfigError("\n".join(_describe(fault, place) for fault in faults)) from None


def _describe(fault: Mapping[str, Any], place: tuple[str, ...]) -> str:
    path = [*place, *map(str, fault["loc"])]
    key = ".".join(path)
    if fault["type"] == "missing":
        return f"{key}: this key is required."
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key. {_hint(path)}"
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
        return f"{key}: {message}{'' if message[-1] in '.?' else '.'}"
    if fault["type"] == "too_long":
        most = fault["ctx"]["max_length"]
        return f"{key}: has {len(fault['input']):,} entries; the limit is {most}."
    if fault["type"] == "string_too_long":
        most = fault["ctx"]["max_length"]
        return f"{key}: has {len(fault['input']):,} characters; the limit is {most:,}."
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key}: should be a table of keys, not {fault['input']!r}."
    return f"{key}: {fault['msg'].removeprefix('Input ')}, not {fault['input']!r}."


def _hint(path: list[str]) -> str:
    model = _SECTIONS[path[0].partition("[")[0]] if len(path) > 1 else keys.ProjectKeys
    if issubclass(model, keys.TableKeys) and path[-2] == "time":
        return suggest(path[-1], keys.UnixTime.model_fields)
    if "lift_prior" in path[:-1]:
        model = keys.NormalPrior
    if path[2:-1] == ["outcome"]:
        model = keys.Outcome
    if path[2:-1] == ["switchback"]:
        model = keys.SwitchbackKeys
    if path[2:-2] == ["phases"]:
        return suggest(path[-1], ["from", "split"])
    if path[-1] in keys.ProjectKeys.model_fields:
        return "It belongs at the top of the file, before any [section]."
    if path[0] == "defaults" and path[-1] in keys.ExperimentKeys.model_fields:
        return "Each experiment sets its own dates, design, key and notes."
    return suggest(path[-1], model.model_fields)
