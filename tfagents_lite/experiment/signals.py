"""Turns SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn, Self

_log = logging.getLogger(__name__)

# `timeout` signals its child and then its whole group, which is one request.
_ECHO_SECONDS = 0.1
_SECONDS_BEFORE_NOTICE = 1.0


class StopSignals:
    """Holds the first signal back until the block ends. A second one acts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._saving = False
        self._previous: dict[int, Any] = {}
        self._notice = threading.Timer(_SECONDS_BEFORE_NOTICE, _say_that_it_waits)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        self._notice.cancel()
        if kind is None and self.received:
            _exit(self.received)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Lets a save finish, however many SIGTERMs a scheduler sends meanwhile."""
        self._saving = True
        try:
            yield
        finally:
            self._saving = False

    def _note(self, number: int, frame: Any) -> None:
        if not self.received:
            self.received = number
            self._received_at = time.monotonic()
            self._notice.start()
        elif number == signal.SIGINT:
            _exit(number)
        elif not self._saving and time.monotonic() > self._received_at + _ECHO_SECONDS:
            _exit(number)


def _say_that_it_waits() -> None:
    _log.info(
        "Waiting for this step to end, to save and stop. A second signal stops at once, "
        "and the run then resumes from its last checkpoint."
    )


def _exit(number: int) -> NoReturn:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + number)
