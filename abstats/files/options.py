"""The options that settle what a file leaves open."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class FileOptions(BaseModel):
    """How to read a data file. None leaves the matter to the file's own contents."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    sheet: str | None = None
    header_row: int | None = Field(default=None, ge=1)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                "a".encode(name)
            except LookupError:
                raise ValueError(f"unknown encoding {name!r}; try cp1252 or utf-16") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = _NAMED_DELIMITERS.get(given.lower(), given)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise ValueError("a delimiter is one ASCII character such as ';', or 'tab' or 'space'")
        return delimiter
