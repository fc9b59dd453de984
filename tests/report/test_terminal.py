"""Tables in terminals of several widths."""

import re
import sys

import pytest

from abstats.report.terminal import print_table

NUMBERS = ["units", "mean", "effect", "lift", "interval", "p", "chance to beat"]
HEADERS = ["metric", "variant", *NUMBERS, "note"]
ROWS = [
    ["Page load, 90th percentile", "대조군", "21,577", "1,564 ms", *[""] * 6],
    [
        *["", "treatment", "21,621", "1,560 ms", "-4 ms", "-0.3%", "-12.7% to +11.2%", "<0.001"],
        *[">99.9%", "guardrail safe"],
    ],
]


def use_terminal(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)


def test_prose_wraps_before_a_name_does(capsys, monkeypatch):
    use_terminal(monkeypatch, 80)
    print_table(list("abcd"), [["one_page_checkout_redesign", *["some words " * 9] * 3]])
    assert "one_page_checkout_redesign" in capsys.readouterr().out


@pytest.mark.parametrize("width", [40, 72, 80, 100, 119, 120, 121, 122, 160])
def test_no_name_or_number_is_broken(width, capsys, monkeypatch):
    use_terminal(monkeypatch, width)
    print_table(HEADERS, ROWS, NUMBERS, above=["metric"], below=["note"])
    printed = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert max(map(len, printed.splitlines())) <= width
    assert [cell for row in ROWS for cell in row if cell not in printed] == []
