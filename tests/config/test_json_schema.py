"""The JSON Schema is current, and agrees with abstats about what a config may hold."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from abstats.config import json_schema
from abstats.tools.demo.project import make_demo
from abstats.tools.init.write import write_starter

DOCS = Path(__file__).parents[2] / "docs"
TEXT = (DOCS / "abstats.schema.json").read_text(encoding="utf-8")
SCHEMA = json.loads(TEXT)


def faults(toml):
    """As an editor sees it, with dates as text."""
    values = json.loads(json.dumps(tomllib.loads(toml), default=str))
    return [best_match([e]).message for e in Draft202012Validator(SCHEMA).iter_errors(values)]


def test_it_is_current_and_describes_every_key():
    current = json_schema.document((DOCS / "config.md").read_text(encoding="utf-8"))
    assert current == TEXT, "Run: python -m abstats.config.json_schema docs"
    Draft202012Validator.check_schema(SCHEMA)
    keys = (item for m in (SCHEMA, *SCHEMA["$defs"].values()) for item in m["properties"].items())
    bare = [key for key, about in keys if "description" not in about]
    assert bare == [], "Give each a row in a table of docs/config.md"
    assert "entry row" in SCHEMA["$defs"]["ExperimentKeys"]["properties"]["where"]["description"]


def test_the_configs_of_the_docs_and_the_demo_fit(tmp_path):
    pages = (page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    blocks = [b for page in pages for b in re.findall(r"(?ms)^```toml\n(.*?)^```", page)]
    for config in (*blocks, make_demo(tmp_path)[0].read_text(encoding="utf-8")):
        # An example may show only some of a section's keys.
        assert [f for f in faults(config) if config not in blocks or "required" not in f] == []


@pytest.mark.parametrize(
    "toml", ["warehose = 'a'", "metrics.a.type = 'sum'", "defaults.alpha = 2", "late_days = -1"]
)
def test_a_fault_does_not(toml):
    assert faults(toml)


def test_init_points_to_a_copy_beside_its_config(shop):
    config = shop.folder / "new.toml"
    write_starter(shop.populate().warehouse, config)
    text = config.read_text(encoding="utf-8")
    [name] = re.findall(r"\A#:schema (\S+)\n", text)
    assert (shop.folder / name).read_text(encoding="utf-8") == TEXT
    assert faults(text) == []
