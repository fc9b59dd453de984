import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_lists_every_package():
    """A checkout imports one that is left out, and an install does not."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.relative_to(ROOT).parts[:-1]) for path in ROOT.glob("abstats/**/*.py")}
    assert set(listed) == found | {"abstats.flows", "abstats.sql"}
