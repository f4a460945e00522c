"""Remembers the last file that was read, so that a run reads it once.

A dataset that was read for its spaces is held until it is taken. After that it is found
only while its user keeps it, so no memory outlives a run.
"""

import weakref
from collections.abc import Callable
from typing import Any

from tfagents_lite import specs
from tfagents_lite.datasets.dataset import Dataset

_last: tuple[Any, Callable[[], Dataset | None]] = (None, lambda: None)


def note(identity: Any, data: Dataset, until_taken: bool = False) -> None:
    """`identity` tells the file and its state, or is None for data that may change unseen."""
    global _last
    if identity is not None:
        _last = (identity, (lambda: data) if until_taken else weakref.ref(data))


def take(identity: Any, spec: specs.EnvSpec) -> Dataset | None:
    global _last
    known, find = _last
    data = find()
    if data is None or identity != known or data.spec != spec:
        _last = (None, lambda: None)
        return None
    note(identity, data)
    return data
