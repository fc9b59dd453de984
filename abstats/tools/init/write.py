"""`abstats init`: from a warehouse or a folder to a starter config."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from abstats.config import json_schema
from abstats.errors import AbstatsError, url_fault
from abstats.naming import some_of
from abstats.report.summary import counted
from abstats.report.text import printable
from abstats.tools.init.experiments import Experiment, variants_to_ignore
from abstats.tools.init.proposal import Proposal, propose
from abstats.warehouse.catalog import as_written, open_catalog
from abstats.warehouse.queries import literal

_WIDTH = 100
_ORDER = ["start_date", "phases", "end_date", "unit_type", "control"]


def write_starter(place: Path, config: Path, exposures: Sequence[str] = ()) -> list[str]:
    """Write the config, and return some lines that say what is in it."""
    if fault := url_fault(place):
        raise AbstatsError(fault)
    if config.exists():
        raise AbstatsError(f"{config} exists, and is left as it is. Pass --config with a new path.")
    folder, place = config.parent.resolve(), place.expanduser().resolve()
    with open_catalog(place, folder) as catalog:
        found = propose(catalog, exposures)
    text = _render(found, None if place.is_dir() else str(as_written(place, folder)))
    folder.mkdir(parents=True, exist_ok=True)
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    if not (schema := folder / json_schema.PATH.name).exists():
        schema.write_bytes(json_schema.PATH.read_bytes())
    return [f"Wrote {config}.", *_summary(found)]


def _summary(found: Proposal) -> Iterator[str]:
    usable = [experiment for experiment in found.experiments if not experiment.fault]
    tables = ", ".join(each.label for each in found.exposures)
    yield f"Exposures: {tables}, with {counted(len(usable), 'experiment')}."
    if found.links:
        relation, units = found.links
        yield f"Identities: {relation.label}, between {' and '.join(units)}."
    sources = ", ".join(source.name for source in found.sources)
    yield f"Sources: {sources}, with {counted(len(found.metrics), 'metric')}."
    for label, why in found.skipped.items():
        if why.endswith("like exposures"):
            yield f"{label} {why}, and is not used. To use it, pass --exposures for each table."
    for metric in found.metrics:
        if metric.warning:
            yield f"{metric.name}: {metric.warning}"
    for experiment in found.experiments:
        if experiment.fault:
            yield f"{experiment.name} is commented out: {experiment.fault}."
        else:
            yield from (f"{experiment.name}: {warning}" for warning in experiment.warnings)
    if found.sources[0].is_exposures:
        yield "No other table has rows for the exposed ids."


def _render(found: Proposal, warehouse: str | None) -> str:
    named = found.named()
    attributes = {
        each.name: (each, used)
        for each in found.attributes
        if (used := [name for name in dict.fromkeys(each.segments + each.groups) if name in named])
    }
    relations = [
        *(each.table.relation for each in found.exposures),
        *(each.table.relation for each in found.sources),
        *(each.relation for each, _ in attributes.values()),
        *([found.links.relation] if found.links else []),
    ]
    reasons: dict[str, list[str]] = {}
    for label, why in found.skipped.items():
        reasons.setdefault(why, []).append(label)
    is_typed = found.links or len({pair for own in found.units for pair in own.items()}) > 1
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(key=_key, comment=printable, literal=literal, some_of=some_of)
    return templates.get_template("abstats.toml.jinja").render(
        line=_line,
        unit=lambda columns: columns if is_typed else next(iter(columns.values())),
        found=found,
        warehouse=warehouse,
        setup=_setup([statement for relation in relations for statement in relation.setup]),
        named=named,
        attributes=attributes,
        defaults=_take_defaults(found.experiments),
        ignored=variants_to_ignore(found.experiments),
        reasons=reasons,
        experiments=sorted(found.experiments, key=lambda e: (e.start, e.name)),
    )


def _setup(statements: Sequence[str]) -> str | None:
    return "\n".join(f"{statement};" for statement in dict.fromkeys(statements)) or None


def _take_defaults(experiments: Sequence[Experiment]) -> dict[str, tuple[Any, str]]:
    """Move the commonest choice of each list out of the experiments, and put the rest in order."""
    defaults = {}
    for key in ("primary_metric", "metrics", "dimensions", "covariates"):
        having = [experiment for experiment in experiments if key in experiment.keys]
        choices = Counter(repr(experiment.keys[key]) for experiment in having)
        for experiment in having:
            if repr(experiment.keys[key]) == choices.most_common(1)[0][0]:
                defaults[key] = experiment.keys.pop(key)
    for experiment in experiments:
        first = {key: experiment.keys[key] for key in _ORDER if key in experiment.keys}
        experiment.keys = first | experiment.keys
    return {key: own for key, own in defaults.items() if own[0]}


def _line(key: str, value: Any, remark: str = "", prefix: str = "") -> str:
    """A key and its value, with a line end. Nothing if it has none."""
    if value is None:
        return ""
    if key == "derived":
        return "".join(f"derived.{_line(name, sql)}" for name, sql in value.items())
    text, remark = _toml(value), f"  # {printable(remark)}" if remark else ""
    if isinstance(value, list) and (len(text) > _WIDTH or key == "phases"):
        rows = [""]
        for item in map(_toml, value):
            if rows[-1] and (len(rows[-1] + item) > _WIDTH - 4 or key == "phases"):
                rows.append("")
            rows[-1] += f" {item},"
        text, remark = "\n ".join([f"[{remark}", *rows]) + "\n]", ""
    elif key in ("sql", "setup") and "\n" in value and _is_plain(value):
        text = f'"""\n{value}\n"""'
    return "".join(f"{prefix}{row}\n" for row in f"{_key(key)} = {text}{remark}".split("\n"))


def _is_plain(text: str) -> bool:
    return text.replace("\n", "").isprintable() and "\\" not in text and '"""' not in text


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
