"""The manual's examples, run in order in a folder that holds the files they name.

Shell and Python blocks must succeed. A text block after one is output that it must print, and a
TOML block in the tutorial is what its config must hold. Of the README, only abstats lines are run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from abstats.tools.init.write import write_starter
from tests import kit

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/analyze.md", "docs/auditing.md", "docs/python.md", "docs/tutorial.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash", "shell", "console")
NEEDS_PREFECT = re.compile(r"^abstats (demo|run|backfill)(?!.*--no-prefect)|abstats\.flows", re.M)


def blocks(page):
    found = BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    if page != "README.md":
        return found
    return [("sh", abstats_lines(code)) for language, code in found if language in SHELLS]


def abstats_lines(code):
    """The lines that run abstats and end by themselves, and those that enter the demo's folder."""
    lines = (
        re.sub(r"^(\$ )?(\S*bin/)?", "", line) for line in code.replace("\\\n", " ").split("\n")
    )
    return "\n".join(line for line in lines if re.match(r"abstats (?!serve)|cd \S*demo\b", line))


def furnish(folder):
    """A warehouse, a file of units, and a stand-in for dbt."""
    kit.Shop(folder).populate(experiments=["new_checkout"])
    rng = np.random.default_rng(0)
    habit = rng.gamma(2, 1, 400)
    visits = rng.poisson(habit, (2, 400)) + 1
    spend = (visits * rng.gamma(4, 1, (2, 400))).round(2)
    units = {
        "user_id": range(400),
        "group": ["A", "B"] * 200,
        "country": rng.choice(["KR", "US"], 400),
        "spend": spend[0],
        "spend_before": spend[1],
        "visits": visits[0],
        "visits_before": visits[1],
        "converted": rng.integers(0, 2, 400),
    }
    pl.DataFrame(units).write_csv(folder / "test.csv")
    (folder / "dbt").write_text("#!/bin/sh\n")
    (folder / "dbt").chmod(0o755)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), str(folder), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def lines(text):
    return {" ".join(line.split()) for line in text.splitlines()} - {""}


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, request):
    found = blocks(page)
    shell = "\n".join(code for language, code in found if language in SHELLS).strip()
    python = "\n".join(code for language, code in found if language == "python")
    if not shell + python:
        pytest.skip(f"{page} has no examples")
    if NEEDS_PREFECT.search(f"{shell}\n{python}"):
        request.getfixturevalue("prefect_server")
    furnish(tmp_path)
    config = tmp_path / "abstats.toml"
    if "abstats init" not in shell:
        write_starter(tmp_path / "warehouse.duckdb", config)

    printed = run(["bash", "-euo", "pipefail", "-c", shell], tmp_path) if shell else ""
    if python:
        (tmp_path / "example.py").write_text(python, encoding="utf-8")
        printed += run([sys.executable, "example.py"], tmp_path)
    for language, code in found:
        if language in ("text", "toml"):
            actual = printed if language == "text" else config.read_text(encoding="utf-8")
            assert not lines(code) - lines(actual), actual
