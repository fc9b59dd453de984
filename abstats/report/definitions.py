"""An experiment's stored definition, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from abstats.report import text
from abstats.report.metrics import Row

_NAMES = {
    "cuped": "CUPED",
    "pre_period_days": "Days of history for CUPED",
    "where": "Units included",
    "exclude_units": "Units left out",
    "novelty_metrics": "Also shown by days since exposure",
    "unit_type": "Unit",
    "key": "Name in the exposures",
    "measure_from": "Rows count from",
}
_MEANINGS = {
    "alpha": "the chance of a false alarm that tests and intervals are set to",
    "planned_days": "the days over which alpha is spent",
    "traffic_floor": "the least share of traffic that a bandit would give an arm",
    "phases": "arms are compared within phases, and unless sticky a unit counts until its own ends",
    "sticky": "whether units keep their variants from phase to phase",
    "cluster": "variants were assigned to its values, so errors go by them and not by unit",
    "switchback": "a unit is a place from one switch to the next, and errors go by period",
    ("split", "adaptive"): "shares may change daily, and arms are compared within days of entry",
    "trigger": "a unit enters at its first such row after exposure, and lifts are for those units",
    ("kind", "holdout"): "it measures what has shipped already, and gets no decision to ship",
    ("cuped", "multi"): "adjusts for several measures of each unit's behaviour before exposure",
    ("cuped", "classic"): "adjusts for the same metric before exposure",
    ("cuped", "off"): "values are not adjusted",
    ("lift_prior", "history"): "shrunk lifts are pulled towards those of past experiments",
    ("lift_prior", "flat"): "lifts are not shrunk",
}


def settings(definition: Row, labels: Mapping[str, str]) -> list[tuple[str, str]]:
    """`labels` has the metrics' labels, by name."""
    # A list of units to leave out may spell out their ids, which no page shows.
    shown: dict[str, Any] = {
        **definition,
        "metrics": None,
        "metric_groups": None,
        "trigger_metric": None,
        "tables": None,
    }
    if trigger := definition.get("trigger_metric"):
        shown["trigger"] += f" ({_measure(trigger['measures'][0] | {'aggregate': 'any'})})"
    if shown.get("exclude_units"):
        shown["exclude_units"] = "Those that the config's query lists"
    return [
        (_NAMES.get(key) or text.words(key), _setting(key, value, labels) + _meaning(key, value))
        for key, value in shown.items()
        if value not in (None, [], {})
    ]


def tables(definition: Row) -> list[tuple[str, list[str]]]:
    """Each table's place in the config, and the lines of its keys, from the table or query on."""
    found = []
    for place, keys in definition.get("tables", {}).items():
        ordered = sorted(keys, key=lambda key: key not in ("table", "sql", "file"))
        written = "\n".join(f"{key} = {_written(keys[key])}" for key in ordered)
        found.append((place, written.expandtabs(4).splitlines()))
    return found


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{name} = {item}" for name, item in value.items()) + " }"
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def metric(definition: Row) -> str:
    kind, parts = definition["type"], [_measure(m) for m in definition["measures"]]
    if weights := definition.get("weights"):
        parts = [_formula(own, parts, bracket=kind == "ratio") for own in weights]
    if kind == "ratio":
        sentences = [f"Ratio: {', over '.join(parts)}."]
    elif kind == "funnel":
        sentences = [f"Share of units with, in order: {'; then '.join(parts)}."]
    elif kind == "proportion":
        sentences = [f"Share of units with {parts[0]}."]
    elif kind == "quantile":
        rows = _measure({**definition["measures"][0], "aggregate": "each"})
        sentences = [f"The {definition['quantile']:g} quantile of {rows}."]
    else:
        sentences = [f"Mean over units of {parts[0]}."]
    if window := definition.get("window"):
        end = window["delay"] + window["days"]
        counts = "from entry" if window["include_open"] else "once that has passed"
        sentences.append(
            f"From {window['delay']:g} to {end:g} days after entry; a unit counts {counts}."
        )
    for key, verb in (("cap_quantile", "Capped"), ("floor_quantile", "Floored")):
        if key in definition:
            sentences.append(f"{verb} at the {definition[key]:g} quantile.")
    if covariates := definition.get("covariates"):
        sentences.append(f"Also adjusted for {'; '.join(map(_measure, covariates))}.")
    if prior := definition.get("beta_prior"):
        sentences.append(f"Prior Beta({prior[0]:g}, {prior[1]:g}).")
    return " ".join([*sentences, f"{text.words(definition['better'])} is better."])


def _formula(weights: Sequence[float], parts: Sequence[str], bracket: bool) -> str:
    terms = [
        ("minus " if weight < 0 else "plus ")
        + (part if abs(weight) == 1 else f"{abs(weight):g} times {part}")
        for weight, part in zip(weights, parts, strict=True)
        if weight
    ]
    words = ", ".join(terms).removeprefix("plus ")
    return f"({words})" if bracket and len(terms) > 1 else words


def _measure(measure: Row) -> str:
    value = measure.get("value")
    what = {
        "sum": f"the sum of {value}" if value else "the number of rows",
        "count_distinct": f"the number of distinct {value}",
        "max": f"the largest {value}",
        "any": f"a non-zero {value}" if value else "a row",
        "each": value,
    }[measure["aggregate"]]
    where = f" where {measure['where']}" if measure.get("where") else ""
    return text.one_line(f"{what} in {measure['source']}{where}")


def _meaning(key: str, value: Any) -> str:
    meaning = _MEANINGS.get(key) or _MEANINGS.get((key, str(value)))
    return f": {meaning}" if meaning else ""


def _setting(key: str, value: Any, labels: Mapping[str, str]) -> str:
    if key in ("primary_metric", "novelty_metrics"):
        return ", ".join(labels.get(n, n) for n in ([value] if isinstance(value, str) else value))
    if key == "phases":
        parts = (
            (_setting("_date", p["from"], {}), _setting("split", p["split"], {})) for p in value
        )
        return "; ".join(f"from {begins}: {split}" for begins, split in parts)
    if key == "switchback":
        return f"with a washout of {value['washout_minutes']:g} minutes"
    if key == "sticky":
        return "yes" if value else "no"
    if key == "split" and isinstance(value, Mapping):
        return ", ".join(f"{arm} {100 * v / sum(value.values()):.3g}%" for arm, v in value.items())
    if key == "guardrails":
        return "; ".join(f"{labels.get(n, n)} at most {100 * v:g}% worse" for n, v in value.items())
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {v}" for name, v in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if key.endswith(("_date", "_from")):
        return str(value).removesuffix("T00:00:00").replace("T", " ")
    return text.one_line(str(value))
