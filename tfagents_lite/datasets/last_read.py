"""Remembers the last dataset that was read, so that a run reads it once.

One that was read for its spaces is held until it is taken. After that, a file's is found
only while its user keeps it, so no memory outlives a run. A command that builds many
configurations keeps a file's dataset for all of them, with `keeping_files`.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfagents_lite import specs
from tfagents_lite.datasets.dataset import Dataset


class Identity:
    """Tells a source, as it is now, and the options that it is read with."""

    def __init__(self, source: Any, options: str) -> None:
        self._source = source  # While it is kept, no other object has its id.
        self.is_file = isinstance(source, Path) and source.is_file()
        self.key: tuple[Any, ...] = (options, id(source))
        if self.is_file:
            stat = source.stat()
            self.key = (options, source.resolve(), stat.st_size, stat.st_ctime_ns)


_last: tuple[Identity, Callable[[], Dataset | None]] | None = None


def hold(identity: Identity, data: Dataset) -> None:
    global _last
    _last = (identity, lambda: data)


def note(identity: Identity, data: Dataset) -> None:
    """Other sources than files may change unseen, and so are forgotten."""
    global _last
    _last = (identity, weakref.ref(data)) if identity.is_file else None


def take(identity: Identity, spec: specs.EnvSpec) -> Dataset | None:
    global _last
    last, _last = _last, None
    data = last[1]() if last and last[0].key == identity.key else None
    return data if data is not None and data.spec == spec else None


# Within `keeping_files`: the last file that was read, how it was read, and its dataset.
_kept: list[tuple[Any, Dataset]] | None = None


@contextlib.contextmanager
def keeping_files() -> Iterator[None]:
    """Within the block, a file is read again only if it or the way to read it has changed."""
    global _kept
    outer, _kept = _kept, []
    try:
        yield
    finally:
        _kept = outer


def kept_or_read(identity: Identity, how: Any, read: Callable[[], Dataset]) -> Dataset:
    if _kept is None or not identity.is_file:
        return read()
    key = (identity.key, how)
    if not _kept or _kept[0][0] != key:
        _kept.clear()  # First, so that two are not in memory at once.
        _kept.append((key, read()))
    return _kept[0][1]
