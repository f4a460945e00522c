"""Everything a run reports: CSV files, TensorBoard, its progress and callbacks."""

import collections
import itertools
import logging
import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment.callbacks import Callbacks
from tfagents_lite.experiment.logs.events import EventFile
from tfagents_lite.experiment.logs.progress import Progress
from tfagents_lite.experiment.logs.tables import Table
from tfagents_lite.storage.layout import TAG_PREFIXES, Layout

_log = logging.getLogger(__name__)

_COLUMNS = {
    "episodes": ("step", "return", "length", "seconds", "env", "truncated"),
    "metrics": ("step", "seconds", "steps_per_second", "episodes", "mean_return"),
    "evaluations": ("step",),
}
_RECENT_EPISODES = 100


class Reporter:
    """Writes a run's logs. Call `restore` if the run resumes, and then `start`."""

    def __init__(
        self, layout: Layout, info_keys: Sequence[str], callbacks: Callbacks
    ) -> None:
        self._layout = layout
        self._callbacks = callbacks
        self._tables = {
            name: Table(layout, name, columns) for name, columns in _COLUMNS.items()
        }
        self._recent_returns = collections.deque[float](maxlen=_RECENT_EPISODES)
        # Each key's sum and count since the last row of metrics.
        self._infos = {key: [0.0, 0] for key in info_keys}
        self._unseen_keys = set(info_keys)
        self._has_stepped = False  # An offline run never does.
        self._last_row_step = 0
        self._last_row_seconds = 0.0

    def restore(self, step: int, state: dict[str, Any]) -> None:
        """Reads the logs as they were at a checkpoint, or refuses. It writes nothing."""
        for name, table in self._tables.items():
            table.load(state["sizes"][name], step)
        self._recent_returns.extend(state["recent"])
        for key in self._infos.keys() & state["infos"].keys():
            self._infos[key] = state["infos"][key]
        self._last_row_step = step
        self._last_row_seconds = state["seconds"]

    def start(self, progress: Progress, keep_later_rows: bool = False) -> None:
        """Winds the logs on disk back to the checkpoint, or to nothing."""
        self._progress = progress
        self._origin = time.monotonic() - self._last_row_seconds
        for table in self._tables.values():
            table.start(keep_later_rows)
        self._events = EventFile(self._layout)
        for name, prefix in TAG_PREFIXES.items():
            self._events.write(prefix, self._tables[name].rows())

    def note_step(self, step: int, envs: EnvBatch) -> None:
        """Logs the games that the last step finished, and adds up its infos."""
        self._has_stepped = True
        for key, entry in self._infos.items():
            values, present = envs.info(key)
            known = values[present & ~np.isnan(values)]
            entry[0] += float(known.sum())
            entry[1] += len(known)
        if (games := envs.games) is None:
            return
        scores = games.score.tolist()
        rows = list(
            zip(
                itertools.repeat(step),
                scores,
                games.length.tolist(),
                itertools.repeat(round(self._seconds(), 3)),
                games.env.tolist(),
                games.truncated.astype(int).tolist(),
            )
        )
        self._recent_returns.extend(scores)
        self._progress.note_return(statistics.fmean(self._recent_returns))
        self._tables["episodes"].extend(rows)
        if self._callbacks.hooks["on_episode"]:
            for cells in rows:
                row = dict(zip(_COLUMNS["episodes"], cells))
                self._callbacks.call_with_row("on_episode", row)

    def note_metrics(
        self, step: int, metrics: dict[str, float], logged: dict[str, float]
    ) -> None:
        """Writes a row of the agent's `metrics`, and of what callbacks have `logged`."""
        seconds = self._seconds()
        speed = (step - self._last_row_step) / (seconds - self._last_row_seconds)
        self._last_row_step = step
        self._last_row_seconds = seconds
        row = {
            "step": step,
            "seconds": round(seconds, 3),
            "steps_per_second": round(speed, 1),
            "episodes": self._tables["episodes"].size,
        }
        if self._recent_returns:
            row["mean_return"] = statistics.fmean(self._recent_returns)
        row |= metrics | self._take_info_means()
        if taken := logged.keys() & {*row, *_COLUMNS["metrics"]}:
            raise errors.UserError(
                f"run.log needs a name of its own: the run logs '{taken.pop()}' itself."
            )
        row |= logged
        self._write("metrics", "on_metrics", row)
        self._progress.note_metrics(row)

    def note_evaluation(
        self, step: int, result: dict[str, float], provisional: bool
    ) -> None:
        """Writes a row. Checkpoints do not count one that is `provisional`."""
        summary = ", ".join(f"{name} {value:.4g}" for name, value in result.items())
        _log.info("Evaluation at step %s: %s", f"{step:,}", summary)
        self._write("evaluations", "on_evaluation", {"step": step, **result})
        self._tables["evaluations"].size -= provisional

    def evaluations(self) -> list[dict[str, Any]]:
        """Returns the rows of `evaluations.csv`, as text."""
        return self._tables["evaluations"].rows()

    def state(self) -> dict[str, Any]:
        """Puts the logs safely on disk, and returns where they stand."""
        for table in self._tables.values():
            table.sync()
        return {
            "sizes": {name: table.size for name, table in self._tables.items()},
            "seconds": self._seconds(),
            "recent": list(self._recent_returns),
            "infos": self._infos,
        }

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _take_info_means(self) -> dict[str, float]:
        means = {}
        for key, (total, count) in self._infos.items():
            if count:
                means[f"info/{key}"] = total / count
                self._infos[key] = [0.0, 0]
            elif self._has_stepped and key in self._unseen_keys:
                _log.warning(
                    "Runner.info_keys: no info has had the key '%s' so far.", key
                )
        self._unseen_keys.clear()
        return means

    def _write(self, table: str, hook: str, row: dict[str, Any]) -> None:
        self._tables[table].append(row)
        self._events.write(TAG_PREFIXES[table], [row])
        self._callbacks.call_with_row(hook, row)
