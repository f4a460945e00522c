"""Shows how far a sweep has come, from the logs in its folder."""

import logging
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

import tqdm

from tfagents_lite.sweeps.job import Job

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30
_TAIL_BYTES = 4096


class Progress:
    """A bar of all runs' steps on a terminal, and plain lines in a log."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._open = set(jobs)
        self._count = len(jobs)
        self._total = sum(job.steps for job in jobs)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._bar = tqdm.tqdm(
            initial=self._steps(), total=self._total, unit="step", disable=None
        )

    def note_end(self, job: Job, failure: str | None) -> None:
        self._open.remove(job)
        if failure:
            _log.warning("%s failed: %s", job.name, failure)
        else:
            _log.info("%s finished (%s).", job.name, self._runs())

    def refresh(self) -> None:
        if not self._bar.disable:
            self._bar.set_postfix_str(self._runs(), refresh=False)
            self._bar.update(self._steps() - self._bar.n)
        elif time.monotonic() >= self._next_line:
            self._next_line += _SECONDS_BETWEEN_LINES
            _log.info(f"Step {self._steps():,} of {self._total:,}; {self._runs()}.")

    def close(self) -> None:
        self._bar.close()

    def _runs(self) -> str:
        return f"{self._count - len(self._open)} of {self._count} runs ended"

    def _steps(self) -> int:
        left = (
            job.steps - _last_step(job.folder / "metrics.csv") for job in self._open
        )
        return self._total - sum(max(steps, 0) for steps in left)


def _last_step(metrics: Path) -> int:
    if not metrics.exists():
        return 0
    with metrics.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return max(map(int, re.findall(rb"\n(\d+),", file.read())), default=0)
