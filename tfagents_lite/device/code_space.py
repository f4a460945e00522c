"""Refuses to compile when the process has no room for more code, where XLA would abort it.

TensorFlow never frees what XLA has compiled. Each kernel takes some of the memory mappings
that Linux allows a process, and a run takes a few hundred.
"""

import sys
from pathlib import Path

from tfagents_lite import errors

_MAPPINGS = Path("/proc/self/maps")
_LIMIT = Path("/proc/sys/vm/max_map_count")
_FOR_ONE_PROGRAM = 2_000


def check() -> None:
    if sys.platform != "linux" or not _LIMIT.exists():
        return
    limit = int(_LIMIT.read_text())
    if _MAPPINGS.read_bytes().count(b"\n") + _FOR_ONE_PROGRAM > limit:
        raise errors.UserError(
            "This process has no room for more compiled code, as TensorFlow keeps that of "
            "every earlier run. Go on in a new process, or use `sweep` or `tune`, which give "
            f"each run its own. The limit is Linux's vm.max_map_count, which is {limit:,}."
        )
