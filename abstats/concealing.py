"""Keeping values from the environment out of messages, where a library may have quoted them."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import PurePath

_stand_ins: dict[str, str] = {}  # for each value that this process has read, what is shown
_WRITTEN_OUT = re.compile(
    r"(?i)(://[^/:@\s]*:(?=[^\s@/]+@)"
    r"|(?:password|pwd|secret|token|sig|signature|credential|(?:access|account|api)_?key)=)"
    r"(?!\$\{\w+\})[^\s@;&'\"]+"
)


def remember(value: str, shown: str) -> None:
    """From now on, `conceal` puts `shown` in place of the value."""
    # A library may tidy it as a path, quote it as SQL or Python does, or quote only a part.
    tokens = re.findall(r"[\w-]{6,}", value)
    keys = (token for token in tokens if not re.fullmatch(r"[A-Z]?[a-z_-]+", token))
    passwords = re.findall(r"(?i)(?:password=|://[^/:@]*:)([^\s@;&]+)", value)
    whole = value, str(PurePath(value)), value.replace("'", "''"), repr(value)[1:-1]
    for form in (*whole, *keys, *passwords):
        if re.search(r"\w", form):  # a folder such as "." is no secret, and is in every sentence
            _stand_ins.setdefault(form, shown)


def without_passwords(text: str) -> str:
    """For text from the config that is stored: it may spell out a password or a signed URL."""
    return _WRITTEN_OUT.sub(r"\1***", text)


def conceal(text: str) -> str:
    if not _stand_ins:
        return text
    forms = sorted(_stand_ins, key=len, reverse=True)
    # A short value, such as "eu", is not looked for within words.
    patterns = (re.escape(f) if len(f) > 5 else rf"(?<!\w){re.escape(f)}(?!\w)" for f in forms)
    pattern = "|".join([r"\$\{\w+\}", *patterns])
    return re.sub(pattern, lambda found: _stand_ins.get(found[0], found[0]), text)


@contextlib.contextmanager
def concealed_errors() -> Iterator[None]:
    """Conceal in whatever is raised, and in the errors that its traceback would show."""
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        while error is not None:
            error.args = tuple(conceal(a) if isinstance(a, str) else a for a in error.args)
            for name in ("filename", "filename2") if isinstance(error, OSError) else ():
                if path := getattr(error, name):
                    setattr(error, name, conceal(str(path)))
            error = error.__cause__ or error.__context__
        raise


def _conceal_record(record: logging.LogRecord) -> bool:
    if _stand_ins:
        record.msg, record.args = conceal(record.getMessage()), None
    return True


logging.getLogger("abstats").addFilter(_conceal_record)
