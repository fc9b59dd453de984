"""A JSON Schema of the config, for editors: the keys' models, described as the reference has them.

python -m abstats.config.json_schema docs
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from abstats.config.keys import ProjectKeys

PATH = Path(__file__).with_name("abstats.schema.json")  # docs/ links to it

Meanings = dict[str, str]  # by key


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and editors see its dates, with or without a time, as text."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if value is not None}

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d"}

    datetime_schema = date_schema

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def document(reference: str) -> str:
    """`reference` is the text of docs/config.md."""
    schema = ProjectKeys.model_json_schema(schema_generator=_ForToml)
    schema.pop("required", None)  # an included file has only some sections
    experiment = schema["$defs"]["ExperimentKeys"]
    experiment["anyOf"] = [{"required": experiment.pop("required")}, {"required": ["phases"]}]
    table = schema["properties"]["exposures"]
    several = {"type": "array", "items": table, "minItems": 1}
    schema["properties"]["exposures"] = {"anyOf": [table, several]}
    sections = [_meanings(section) for section in re.split(r"(?m)^## ", reference)]
    for model in (schema, *schema["$defs"].values()):
        model.pop("description", None)
        keys = model["properties"]
        # A key such as `where` is in several sections. The model's own has most of its other keys.
        nearest = sorted(sections, key=lambda meanings: -len(meanings.keys() & keys.keys()))
        for key, about in keys.items():
            if meaning := next((meanings[key] for meanings in nearest if key in meanings), None):
                about["description"] = meaning
    head = {"$schema": _ForToml.schema_dialect, "title": "abstats.toml"}
    return json.dumps(head | schema | head, indent=1, ensure_ascii=False) + "\n"


def _meanings(section: str) -> Meanings:
    """From the table rows that start with keys: their last cells, without links."""
    found = {}
    for keys, meaning in re.findall(r"(?m)^\| (`\[*\w.*?) \|(?:.*\|)? ([^|]+) \|$", section):
        for key in re.findall(r"`\[*(\w+)", keys):
            found[key] = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", meaning)
    return found


if __name__ == "__main__":
    reference = (Path(sys.argv[1]) / "config.md").read_text(encoding="utf-8")
    PATH.write_text(document(reference), encoding="utf-8")
