"""The names of segments."""

from collections.abc import Iterable

ALL = "all"
NULL_SEGMENT = "(null)"
OTHER_SEGMENT = "(other)"


def segment_names(values: Iterable[str]) -> list[str]:
    """A value that is spelt like a reserved name is put in quotes, so that the two stay apart."""
    return [f'"{value}"' if value in (NULL_SEGMENT, OTHER_SEGMENT) else value for value in values]
