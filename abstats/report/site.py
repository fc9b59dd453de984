"""The HTML report and the digest."""

from datetime import date
from pathlib import Path

from abstats.warehouse.store import Store


def write_report(store: Store, folder: Path, day: date | None = None) -> Path | None:
    return None
