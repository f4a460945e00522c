"""Turns SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import signal
import threading
from typing import Any, Self


class StopSignals:
    """Holds the first signal back until the block ends. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if kind is None and self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if kind is None and self.received:
            raise SystemExit(128 + self.received)

    def _note(self, number: int, frame: Any) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
