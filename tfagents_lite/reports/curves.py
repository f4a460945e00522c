"""The points of a report's charts: a mean and a range over seeds, in each window."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import scores
from tfagents_lite.reports.runs import EVALUATIONS, METRICS, Run

_POINTS = 40


def window_width(steps: int) -> int:
    """Returns a round number of steps, which gives a curve of `steps` up to `_POINTS`."""
    return int(scores.round_number(max(steps / _POINTS, 1)))


def against_steps(
    seeds: Sequence[Run], width: int, whole: bool = False
) -> Iterator[dict[str, Any]]:
    """Yields the training return in each window: if `whole`, of seeds that got through it."""
    reached = max(run.reached for run in seeds)
    means = []
    for run in seeds:
        count = run.reached // width if whole else -(-reached // width)
        means.append(scores.window_means(run.games.step, run.games.score, width, count))
    for k, point in _over_seeds(means, "return"):
        yield {"from_step": k * width, "step": min((k + 1) * width, reached), **point}


def against_hours(seeds: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """Yields the training return in each window of time, at its middle."""
    timed = [run.games[np.isfinite(run.games.seconds)] for run in seeds]
    longest = max(games.seconds.max(initial=0) for games in timed)
    if longest <= 0:
        return
    means = []
    for games in timed:
        windows = np.ceil(games.seconds / longest * _POINTS)
        means.append(scores.window_means(windows, games.score, 1, _POINTS))
    for k, point in _over_seeds(means, "return"):
        yield {"hours": float((k + 0.5) / _POINTS * longest / 3600), **point}


def find_columns(runs: Sequence[Run], names: Sequence[str]) -> list[tuple[str, str]]:
    """Returns the log and the name of each column. A name may be in both logs."""
    known = {
        log: sorted({name for run in runs for name in run.logs[log]})
        for log in (METRICS, EVALUATIONS)
    }
    columns = []
    for name in dict.fromkeys(names):
        found = [(log, name) for log in known if name in known[log]]
        if not found:
            hint = errors.suggestion(name, known[METRICS] + known[EVALUATIONS])
            lists = [
                f"{log} has: {', '.join(known[log]) or 'nothing'}." for log in known
            ]
            problem = f"No run has numbers in a column '{name}' to plot.{hint}"
            raise errors.UserError("\n".join([problem, *lists]))
        columns += found
    return columns


def of_columns(
    seeds: Sequence[Run], columns: Sequence[tuple[str, str]], width: int
) -> Iterator[dict[str, Any]]:
    """Yields a point for each window of `width` steps, at the mean step of its rows."""
    for log, column in columns:
        series = [run.logs[log][column] for run in seeds if column in run.logs[log]]
        if not series:
            continue
        steps = np.concatenate([one.step for one in series])
        count = int(steps.max()) // width + 1
        middles = scores.window_means(steps, steps, width, count)
        means = [scores.window_means(s.step, s.value, width, count) for s in series]
        for k, point in _over_seeds(means, "value"):
            yield {"log": log, "column": column, "step": round(middles[k]), **point}


def _over_seeds(
    means: Sequence[np.ndarray], key: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields the index and the `scores.spread` of each window in which a seed has a mean."""
    for k, window in enumerate(itertools.zip_longest(*means, fillvalue=math.nan)):
        if values := [float(mean) for mean in window if math.isfinite(mean)]:
            yield k, {"runs": len(values), **scores.spread(values, key)}
