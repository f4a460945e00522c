"""The points of a report's charts: a mean and a range over seeds, in each window."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import scores
from tfagents_lite.reports.runs import EVALUATIONS, METRICS, Run

_POINTS = 40


def window_width(steps: int) -> int:
    """Returns a round number of steps, which gives a curve of `steps` up to `_POINTS`."""
    return int(scores.round_number(max(steps / _POINTS, 1)))


def windows(end: int, width: int) -> list[tuple[int, int]]:
    """Returns the bounds of each window up to `end`. The last takes in what is left over."""
    starts = range(0, max(end - width, 0) + 1, width)
    return list(itertools.pairwise([*starts, end]))


def training_returns(run: Run, end: int, width: int) -> np.ndarray:
    """Returns one run's mean return in each of `windows`. It is NaN before the first."""
    return run.mean_returns(_edges(run.episodes.step, end, width))


def against_steps(seeds: Sequence[Run], width: int) -> Iterator[dict[str, Any]]:
    """Yields the training return in each of `windows`."""
    bounds = windows(max(run.reached for run in seeds), width)
    edges = {run: _edges(run.episodes.step, run.reached, width) for run in seeds}
    for k, point in _training_points(edges):
        yield {"from_step": bounds[k][0], "step": bounds[k][1], **point}


def by_iteration(seeds: Sequence[Run], width: int) -> Iterator[dict[str, Any]]:
    """Yields the return of all episodes in each completed window, as Dopamine counts it."""
    means = [
        scores.window_means(
            r.episodes.step, r.episodes.score, width, r.reached // width
        )
        for r in seeds
    ]
    for k, point in _over_seeds(means, "return"):
        yield {"from_step": k * width, "step": (k + 1) * width, **point}


def against_hours(seeds: Sequence[Run]) -> Iterator[dict[str, Any]]:
    """Yields the training return in each window of time, at its middle."""
    # An episode with no time takes that of the one before it.
    clocks = {
        run: np.maximum.accumulate(np.nan_to_num(run.episodes.seconds, nan=-np.inf))
        for run in seeds
    }
    longest = max(clock.max(initial=0) for clock in clocks.values())
    if longest <= 0:
        return
    edges = {}
    for run, clock in clocks.items():
        times = clock / longest * _POINTS
        end = int(times.max(initial=0))
        own = _edges(times.clip(max=end), end, 1)
        # A finished run keeps its last mean, or the line would end on the slowest seed's.
        edges[run] = (
            np.pad(own, (0, _POINTS + 1 - len(own)), "edge") if run.finished else own
        )
    for k, point in _training_points(edges):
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
        num_envs = max(run.num_envs for run in seeds)
        # A row that was due at a window's end, and came just after it, stays in that window.
        due = [steps - (num_envs - 1) for steps in lined_up(series, num_envs)]
        steps = np.concatenate([one.step for one in series])
        count = int(steps.max()) // width + 1
        middles = scores.window_means(np.concatenate(due), steps, width, count)
        means = [
            scores.window_means(own, one.value, width, count)
            for own, one in zip(due, series)
        ]
        for k, point in _over_seeds(means, "value"):
            yield {"log": log, "column": column, "step": round(middles[k]), **point}


def lined_up(series: Sequence[np.recarray], num_envs: int) -> list[np.ndarray]:
    """Returns the steps of each series, with one step for rows that were due together.

    A run takes up to `num_envs` steps at once, so a row can be late by fewer than that.
    """
    starts: list[int] = []
    for step in np.unique(np.concatenate([one.step for one in series])):
        if not starts or step - starts[-1] >= num_envs:
            starts.append(step)
    return [
        np.take(starts, np.searchsorted(starts, one.step, side="right") - 1)
        for one in series
    ]


def _edges(times: np.ndarray, end: int, width: int) -> np.ndarray:
    """Returns how many of the sorted `times` lie before 0, and by each of `windows`' ends."""
    stops = [stop for _, stop in windows(end, width)]
    return np.searchsorted(times, [-1, *stops], side="right")


def _training_points(
    edges: Mapping[Run, np.ndarray],
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields the index and the spread of each window in which some seed ended an episode.

    The seeds with the shortest episodes have a mean first, so the points wait for the rest.
    """
    means = [run.mean_returns(own) for run, own in edges.items()]
    first = max(np.isfinite(own).argmax() for own in means)
    with_episodes = {k for own in edges.values() for k in np.flatnonzero(np.diff(own))}
    for k, point in _over_seeds(means, "return"):
        if k >= first and k in with_episodes:
            yield k, point


def _over_seeds(
    means: Sequence[np.ndarray], key: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields the index and the `scores.spread` of each window in which a seed has a mean."""
    for k, window in enumerate(itertools.zip_longest(*means, fillvalue=math.nan)):
        if values := [float(mean) for mean in window if math.isfinite(mean)]:
            yield k, {"runs": len(values), **scores.spread(values, key)}
