"""Everything a run reports: CSV files, TensorBoard, the progress bar and callbacks."""

import collections
import logging
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tqdm
from tensorboard.summary import Writer

from tfagents_lite import errors
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment.callbacks import Callback
from tfagents_lite.experiment.tables import Table

_log = logging.getLogger(__name__)

_COLUMNS = {
    "episodes": ("step", "return", "length", "seconds", "env", "truncated"),
    "metrics": ("step", "seconds", "steps_per_second", "episodes", "mean_return"),
    "evaluations": ("step",),
}
_TAG_PREFIXES = {"metrics": "train", "evaluations": "eval"}
_RECENT_EPISODES = 100
_SECONDS_BETWEEN_LINES = 10
_START: dict[str, Any] = {
    "sizes": dict.fromkeys(_COLUMNS, 0),
    "seconds": 0.0,
    "recent": [],
    "infos": {},
}


class Reporter:
    """Opens a run's logs as they were at `state`, or empty.

    Attributes:
        stop_requested: Whether a callback has asked to end the run.
    """

    def __init__(
        self,
        folder: Path,
        step: int,
        total_steps: int,
        info_keys: Sequence[str],
        callbacks: Sequence[Callback],
        state: dict[str, Any] | None,
    ) -> None:
        state = state or _START
        self.stop_requested = False
        self._callbacks, self._total_steps = callbacks, total_steps
        self._tables = {
            name: Table(folder / f"{name}.csv", columns, state["sizes"][name])
            for name, columns in _COLUMNS.items()
        }
        self._recent = collections.deque(state["recent"], _RECENT_EPISODES)
        self._infos = {key: state["infos"].get(key, [0.0, 0]) for key in info_keys}
        self._unseen = set(info_keys)
        self._origin = time.monotonic() - state["seconds"]
        self._last_row = (step, self._seconds())
        self._next_line = 0.0
        # Events cannot be taken back, so they are written anew from the tables.
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        self._events = Writer(str(folder / "tensorboard"))
        for name in _TAG_PREFIXES:
            for row in self._tables[name].rows():
                self._write_events(name, row)
        self._bar = tqdm.tqdm(
            initial=step, total=total_steps, unit="step", disable=None, smoothing=0.05
        )

    def advance(self, step: int) -> None:
        if not self._bar.disable:
            self._bar.update(step - self._bar.n)

    def note_step(self, step: int, envs: EnvBatch) -> None:
        """Logs the games that the last step finished, and adds up its infos."""
        for key, entry in self._infos.items():
            for info in envs.outcome.infos:
                if key in info:
                    entry[0] += _as_number(key, info[key])
                    entry[1] += 1
        for game in envs.finished:
            values = (
                step,
                game.score,
                game.length,
                round(self._seconds(), 3),
                game.env,
            )
            row = dict(zip(_COLUMNS["episodes"], (*values, int(game.truncated))))
            self._recent.append(game.score)
            self._write("episodes", "on_episode", row)
            if not self._bar.disable:
                self._bar.set_postfix_str(f"return {self._recent_return():.1f}", False)

    def note_metrics(self, step: int, metrics: dict[str, float]) -> None:
        (last_step, last_seconds), seconds = self._last_row, self._seconds()
        self._last_row = (step, seconds)
        speed = (step - last_step) / (seconds - last_seconds)
        row = {
            "step": step,
            "seconds": round(seconds, 3),
            "steps_per_second": round(speed, 1),
            "episodes": self._tables["episodes"].size,
            **({"mean_return": self._recent_return()} if self._recent else {}),
            **metrics,
        }
        for key, (total, count) in self._infos.items():
            if count:
                row[f"info/{key}"], self._infos[key] = total / count, [0.0, 0]
            elif key in self._unseen:
                _log.warning(
                    "Runner.info_keys: no info has had the key '%s' so far.", key
                )
        self._unseen.clear()
        self._write("metrics", "on_metrics", row)
        if self._bar.disable and (
            seconds >= self._next_line or step >= self._total_steps
        ):
            self._next_line = seconds + _SECONDS_BETWEEN_LINES
            left = max(self._total_steps - step, 0) / speed if speed else 0
            parts = [f"Step {step:,} of {self._total_steps:,}", f"{speed:,.0f} steps/s"]
            parts += [f"{k} {row[k]:.4g}" for k in ("mean_return", "loss") if k in row]
            _log.info(", ".join([*parts, f"{tqdm.tqdm.format_interval(left)} left"]))

    def note_evaluation(self, step: int, result: dict[str, float]) -> None:
        summary = ", ".join(f"{name} {value:.4g}" for name, value in result.items())
        _log.info("Evaluation at step %s: %s", f"{step:,}", summary)
        self._write("evaluations", "on_evaluation", {"step": step, **result})

    def state(self) -> dict[str, Any]:
        """Puts the logs safely on disk, and returns where they stand."""
        for table in self._tables.values():
            table.sync()
        return {
            "sizes": {name: table.size for name, table in self._tables.items()},
            "seconds": self._seconds(),
            "recent": list(self._recent),
            "infos": self._infos,
        }

    def close(self) -> None:
        self._bar.close()
        self._events.close()
        for table in self._tables.values():
            table.close()

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _recent_return(self) -> float:
        return statistics.fmean(self._recent)

    def _write(self, table: str, hook: str, row: dict[str, Any]) -> None:
        self._tables[table].append(row)
        if table in _TAG_PREFIXES:
            self._write_events(table, row)
            self._events.flush()
        for callback in self._callbacks:
            if hasattr(callback, hook) and getattr(callback, hook)(dict(row)):
                self.stop_requested = True

    def _write_events(self, table: str, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if name != "step" and value not in ("", None):
                tag = f"{_TAG_PREFIXES[table]}/{name}"
                self._events.add_scalar(tag, float(value), int(row["step"]))


def _as_number(key: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise errors.UserError(
            f"Runner.info_keys names '{key}', which is {value!r} and not a number."
        ) from None
