"""The report's files: safe names, atomic writes, and no harm to files that are not ours."""

import hashlib
import re
from pathlib import Path

from abstats.errors import AbstatsError
from abstats.files.write import replacing

_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,79}")
_HEAD = 200  # bytes: enough for any mark and stamp


def slug(name: str) -> str:
    """For a file or a link: this name's alone, even where case and accents are folded."""
    if _PLAIN.fullmatch(name):
        return name
    readable = "-".join(re.findall(r"[a-z0-9_]+", name.lower()))[:60] or "experiment"
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def page_name(experiment: str) -> str:
    return f"{slug(experiment)}.html"


def begins(path: Path, mark: str) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD).startswith(mark.encode())
    except (FileNotFoundError, IsADirectoryError):
        return False


def claim(path: Path, mark: str) -> None:
    """Refuse to go on if the file is there and does not begin as ours do."""
    if path.exists() and not begins(path, mark):
        raise AbstatsError(
            f"{path} was not written by abstats, and the report would replace it. Move it, or"
            " choose another folder with --out or the config's `report`."
        )


def write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
