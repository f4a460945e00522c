"""The return against hours, and the columns that --plot names: means and ranges over seeds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import scores
from tfagents_lite.reports.runs import EVALUATIONS, METRICS, Run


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


def rows(
    seeds: Sequence[Run], columns: Sequence[tuple[str, str]], width: int
) -> Iterator[dict[str, Any]]:
    """Yields a point for each window of `width` steps, at the mean step of its rows."""
    for log, column in columns:
        series = [run.logs[log][column] for run in seeds if column in run.logs[log]]
        if not series:
            continue
        steps = np.concatenate([one.steps for one in series])
        count = int(steps.max()) // width + 1
        middles = scores.window_means(steps, steps, width, count)
        means = [scores.window_means(s.steps, s.values, width, count) for s in series]
        for middle, window in zip(middles, np.transpose(means)):
            values = window[np.isfinite(window)]
            if len(values):
                yield {
                    "log": log,
                    "column": column,
                    "step": round(middle),
                    "runs": len(values),
                    "value": float(values.mean()),
                    "low": float(values.min()),
                    "high": float(values.max()),
                }


def against_hours(seeds: Sequence[Run], points: int) -> Iterator[dict[str, Any]]:
    """Yields the training return in each of `points` windows of time, at its middle."""
    games = []
    for run in seeds:
        timed = np.isfinite(run.seconds)
        games.append((run.seconds[timed], run.returns[timed]))
    longest = max(seconds.max(initial=0) for seconds, _ in games)
    if longest <= 0:
        return
    means = [
        scores.window_means(np.ceil(seconds / longest * points), returns, 1, points)
        for seconds, returns in games
    ]
    for k, window in enumerate(np.transpose(means)):
        values = window[np.isfinite(window)]
        if len(values):
            yield {
                "hours": float((k + 0.5) / points * longest / 3600),
                "runs": len(values),
                "return": float(values.mean()),
                "low": float(values.min()),
                "high": float(values.max()),
            }
