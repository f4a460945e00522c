"""Watches an agent's compiled calls: their arguments, and whose time they take."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

from tfagents_lite.agents.overlap import Overlap
from tfagents_lite.compiled import Compiled, Trace


class Calls:
    """What `watched` has seen.

    Attributes:
        arguments: Of each compiled function's last call.
    """

    def __init__(self) -> None:
        self.arguments: dict[Compiled, tuple[Any, ...]] = {}
        self._thread = threading.current_thread()
        self.restart_clock()

    def restart_clock(self) -> None:
        self._start = time.perf_counter()
        self._device: list[float] = []
        self._host_waiting: list[float] = []

    def shares(self) -> tuple[float, float]:
        """Returns the shares of the time that the host and the device were busy.

        They add up to 1, or to more under `overlap`.
        """
        seconds = time.perf_counter() - self._start
        host = 1 - sum(self._host_waiting) / seconds
        return host, min(sum(self._device) / seconds, 1.0)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        prepare, execute, wait = Compiled.prepare, Trace.execute, Overlap.wait

        def noted(compiled: Compiled, arguments: tuple[Any, ...]) -> Any:
            self.arguments[compiled] = arguments
            return prepare(compiled, arguments)

        def timed_execute(trace: Trace, tensors: Any) -> Any:
            start = time.perf_counter()
            result = execute(trace, tensors)
            self._device.append(seconds := time.perf_counter() - start)
            if threading.current_thread() is self._thread:
                self._host_waiting.append(seconds)
            return result

        def timed_wait(overlap: Overlap) -> None:
            start = time.perf_counter()
            wait(overlap)
            self._host_waiting.append(time.perf_counter() - start)

        with (
            mock.patch.object(Compiled, "prepare", noted),
            mock.patch.object(Trace, "execute", timed_execute),
            mock.patch.object(Overlap, "wait", timed_wait),
        ):
            yield
