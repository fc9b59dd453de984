"""Auditing as a user does: write the units, and run the commands that are printed."""

import json
import math
import shlex

from typer.testing import CliRunner

from abstats.cli import app

# All that one day's units decide.
ESTIMATES = [
    *("units", "clusters", "mean", "adjusted_mean", "control_mean", "cuped", "theta"),
    *("raw_effect", "raw_effect_se", "raw_p_value", "variance_reduction", "p_value"),
    *(f"{name}{part}" for name in ("effect", "lift") for part in ("", "_se", "_lower", "_upper")),
    *("chance_to_beat_control", "chance_to_be_best", "expected_loss"),
]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(shop, experiment, file, *options):
    return invoke("units", experiment, "--out", file, *options, "--config", shop.path)


def analysed(output):
    """The rows of every printed command, by metric, dimension, segment and variant."""
    commands = [shlex.split(line)[1:] for line in output.splitlines() if not line.startswith("#")]
    rows = (row for c in commands for row in json.loads(invoke(*c, "--format", "json").stdout))
    return {_key(row): row for row in rows}


def differences(shop, experiment, day, found):
    stored = shop.table("results", experiment=experiment, as_of=day)
    stored = [row for row in stored.to_dicts() if row["units"] and row["status"] != "unsupported"]
    assert stored
    for row in stored:
        if (key := _key(row)) not in found:
            yield f"{key}: no row"
            continue
        for column in ESTIMATES:
            if not _close(row[column], found[key][column]):
                yield f"{key}: {column} is {found[key][column]}, not {row[column]}"


def _key(row):
    return row["metric"], row["dimension"], row["segment"], row["variant"]


def _close(left, right):
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-8)
    return left == right
