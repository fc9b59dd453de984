"""The night's decisions as Markdown for chat, which shows lists but not tables."""

from collections.abc import Sequence
from datetime import date

from abstats.report import text
from abstats.report.standing import Standing, grouped
from abstats.report.text import markdown

MARK = "**Experiment results as of "


def digest(standings: Sequence[Standing], day: date) -> str:
    lines = [f"{MARK}{text.day(day)}**"]
    for group, members in grouped(standings):
        if members:
            lines += ["", f"**{group.title} ({len(members)})**", ""]
            lines += [line for standing in members for line in _entry(standing)]
    lines += ["", "Decisions and intervals are safe to read every night."]
    return "\n".join(lines) + "\n"


def _entry(standing: Standing) -> list[str]:
    row = standing.row
    story = " ".join(filter(None, [f"{standing.decision}.", row["reason"], standing.outlook]))
    notes = standing.unsaid
    if standing.is_news:
        notes = [f"Changed overnight. {standing.changes[0]}", *notes]
    return [
        f"- **{markdown(row['label'].strip())}**: {markdown(story)}",
        *(f"  - {markdown(note)}" for note in notes),
    ]
