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
    label = markdown(standing.row["label"].strip())
    story = " ".join(filter(None, [standing.reason, standing.outlook]))
    notes = standing.unsaid
    if standing.is_news:
        notes = [f"Changed overnight. {standing.changes[0]}", *notes]
    return [
        f"- **{label}** ({markdown(standing.decision)}): {markdown(story)}",
        *(f"  - {markdown(note)}" for note in notes),
    ]
