"""The cache's folder and its index of blocks. Nothing in it is trusted without a check."""

import contextlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from abstats.cache.blocks import Block
from abstats.cache.files import SUFFIX, unusable
from abstats.config.project import Project
from abstats.errors import LockedError
from abstats.warehouse.ids import id_hashing
from abstats.warehouse.streams import Stream, Survey, digest

log = logging.getLogger("abstats")

FORMAT = 1  # of the arrays in a block's files: raise it when they change
_INDEX = "index"
_IGNORE_ALL = "*\n"


class Cache:
    """Files that no block names are scratch, and last until the next `tidy`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._blocks: dict[tuple[str, str | None], list[Block]] = defaultdict(list)
        for block in _read_index(folder / _INDEX):
            self._blocks[block.source, block.experiment].append(block)
        self._confirmed: set[Block] = set()
        self._new: set[Block] = set()

    def blocks(self, stream: Stream) -> list[Block]:
        """Those whose days the warehouse still holds exactly as they were."""
        return [
            block
            for block in self._blocks[stream.source, stream.experiment]
            if block.first in stream.span and block.stop - 1 in stream.span
            if block.fingerprint == stream.digest(block.days)
        ]

    def confirm(self, survey: Survey) -> None:
        self._confirmed.update(block for stream in survey.streams for block in self.blocks(stream))

    def add(self, block: Block) -> None:
        self._blocks[block.source, block.experiment].append(block)
        self._new.add(block)

    def drop(self, blocks: Iterable[Block]) -> None:
        for block in list(blocks):
            self._blocks[block.source, block.experiment].remove(block)

    def drop_unconfirmed(self) -> None:
        """Nothing else could tell whether they hold rows that have been erased."""
        self.drop(block for block in self._all() if block not in self._confirmed)

    def tidy(self, keep_new: bool = True) -> None:
        """Save the index, and delete every other file."""
        if keep_new:
            self._confirmed |= self._new
        else:
            self.drop(self._new.intersection(self._all()))
        self._new = set()
        named = {file.name for block in self._all() for file in block.files}
        for path in self.folder.glob(f"*{SUFFIX}"):
            if path.name not in named:
                with contextlib.suppress(OSError):  # the next run tries again
                    path.unlink()
        text = _BLOCKS.dump_json(self._all()).decode()
        with contextlib.suppress(OSError):
            (self.folder / _INDEX).write_text(f"{_seal(text)}\n{text}", encoding="utf-8")

    def _all(self) -> list[Block]:
        return [block for own in self._blocks.values() for block in own]


@contextlib.contextmanager
def open_cache(project: Project | None) -> Iterator[Cache]:
    """The project's cache or, if it has none that can be used, a folder that is gone afterwards."""
    with contextlib.ExitStack() as stack:
        folder = None
        if project and project.cache:
            try:
                folder = stack.enter_context(_claimed(project.cache, project.path.stem))
            except OSError as error:  # which includes its being in use
                log.info("The cache cannot be used, so all rows are read again: %s", error)
        if folder is None:
            try:
                scratch = tempfile.TemporaryDirectory(prefix="abstats-", ignore_cleanup_errors=True)
            except OSError as error:
                raise unusable(Path(error.filename or "TMPDIR"), error) from None
            yield Cache(Path(stack.enter_context(scratch)))
            return
        cache, looked = Cache(folder), True
        try:
            yield cache
        except (LockedError, KeyboardInterrupt, SystemExit):
            looked = False  # so the next run may find the blocks good
            raise
        finally:
            if looked:
                cache.drop_unconfirmed()
            cache.tidy()


@contextlib.contextmanager
def _claimed(root: Path, name: str) -> Iterator[Path]:
    """A folder of abstats's own, since `root` may hold other files, or serve other configs."""
    from filelock import FileLock

    folder = root / f"{name}-rows"
    if not root.exists():
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / ".gitignore").write_text(_IGNORE_ALL)
    folder.mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)
    (folder / ".gitignore").write_text(_IGNORE_ALL)
    with FileLock(folder / "lock", timeout=0, thread_local=False):
        yield folder


_BLOCKS = TypeAdapter(list[Block])


def _seal(text: str) -> str:
    """It changes with the index, and with anything that would have made its files differ."""
    return digest(text, FORMAT, version("abstats"), id_hashing())


def _read_index(path: Path) -> list[Block]:
    with contextlib.suppress(OSError, ValueError):
        seal, text = path.read_text(encoding="utf-8").split("\n", 1)
        if seal == _seal(text):
            return _BLOCKS.validate_json(text)
    return []
