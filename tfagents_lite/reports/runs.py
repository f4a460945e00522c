"""Reads run folders, finished or not."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfagents_lite import csv_logs, errors
from tfagents_lite.reports.configs import (
    Settings,
    earlier_values,
    read_settings,
    shaping,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One run's results so far.

    Attributes:
        settings: Those that shape learning, apart from the environment and the seed.
        steps: Where each training game ended, in order; `returns` are their scores.
        goal: The step at which the run is to stop.
        reached: The last step that the logs show.
        evaluation: The mean return of the latest evaluation.
        unexplained_steps: Those in no logged game, where nothing shows that no row is lost.
    """

    name: str
    env: str
    seed: int | None
    settings: Settings
    steps: np.ndarray
    returns: np.ndarray
    goal: int
    reached: int
    evaluation: float | None
    unexplained_steps: int

    @property
    def finished(self) -> bool:
        return self.reached >= self.goal


@dataclasses.dataclass(frozen=True)
class BadRun:
    """A run that cannot be scored."""

    name: str
    reason: str


@dataclasses.dataclass(frozen=True)
class _Games:
    """The columns of episodes.csv, in the order in which the games ended."""

    steps: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    envs: np.ndarray


def find(folders: Sequence[str]) -> list[Run | BadRun]:
    """Returns the runs in or below `folders`, each once."""
    found: dict[Path, Path] = {}
    for folder in (Path(name).expanduser() for name in folders):
        inside = []
        for parent, children, files in os.walk(folder):
            children.sort()
            if len({"config.gin", "episodes.csv", "run.json"} & set(files)) >= 2:
                inside.append(Path(parent))
                children.clear()
        if not inside:
            raise errors.UserError(
                f"{folder} holds no run: no folder there has config.gin and episodes.csv."
            )
        found |= {path.resolve(): path for path in inside}
    runs: list[Run | BadRun] = []
    for path in found.values():
        try:
            runs.append(_read(path))
        except errors.UserError as error:
            runs.append(BadRun(str(path), str(error)))
    return runs


def _read(folder: Path) -> Run:
    settings = read_settings(folder / "config.gin")
    # The metrics come first, as a live run counts a game there only after logging it.
    metrics = csv_logs.read(folder / "metrics.csv")
    games = _read_games(folder / "episodes.csv")
    _check_none_lost(folder, games, metrics)

    goal = _integer(settings, "Runner.steps", 0) or 0
    logged = [int(row["step"]) for row in metrics.rows]
    reached = int(max([0, *games.steps[-1:], *logged]))
    if not logged and 0 < goal - reached < 2 * games.lengths.max(initial=0):
        reached = goal  # Only the episodes were kept, and the last one was still open.
    num_envs = _integer(settings, "Runner.num_envs", 1) or 1
    is_counted = "episodes" in metrics.columns
    env = settings.get("make_env.env")
    return Run(
        name=str(folder),
        env=env if isinstance(env, str) else "(unnamed)",
        seed=_integer(settings, "Runner.seed", 0),
        settings=shaping(settings) | earlier_values(folder / "run.json"),
        steps=games.steps,
        returns=games.returns,
        goal=goal,
        reached=reached,
        evaluation=_latest_evaluation(folder / "evaluations.csv"),
        unexplained_steps=0 if is_counted else _steps_in_no_game(games, num_envs),
    )


def _integer(settings: Settings, name: str, default: int) -> int | None:
    value = settings.get(name, default)
    return value if isinstance(value, int) else None


def _read_games(path: Path) -> _Games:
    log = csv_logs.read(path)
    steps = _column(path, log, "step")
    returns = _column(path, log, "return")
    lengths = _column(path, log, "length")
    envs = np.array([row.get("env", "") for row in log.rows], str)
    first_lines: dict[tuple[float, str], int] = {}
    for step, env, line in zip(steps, envs, log.lines):
        first = first_lines.setdefault((step, env), line)
        if env and first != line:
            raise errors.UserError(f"{path}, line {line}: it repeats line {first}.")
    order = np.lexsort((envs, steps))  # A spreadsheet may have sorted them otherwise.
    return _Games(steps[order], returns[order], lengths[order], envs[order])


def _column(path: Path, log: csv_logs.Log, name: str) -> np.ndarray:
    """Returns a column that must have a finite number in every row."""
    if log.columns and name not in log.columns:
        raise errors.UserError(f"{path} has no column '{name}', only {log.columns}.")
    for line, row in zip(log.lines, log.rows):
        if not (row[name] and math.isfinite(float(row[name]))):
            raise errors.UserError(
                f"{path}, line {line}: {name} is {row[name]!r}, and must be a finite number."
            )
    return np.array([float(row[name]) for row in log.rows])


def _check_none_lost(folder: Path, games: _Games, metrics: csv_logs.Log) -> None:
    """Each row of metrics.csv says how many games had ended by its step."""
    for row in reversed(metrics.rows):
        kept = np.searchsorted(games.steps, int(row["step"]), side="right")
        ended = float(row.get("episodes") or 0)
        if kept < ended:
            raise errors.UserError(
                f"{folder / 'episodes.csv'} has lost rows: it holds {kept} of the "
                f"{ended:.0f} games that metrics.csv counts by step {row['step']}."
            )


def _steps_in_no_game(games: _Games, num_envs: int) -> int:
    """Counts the steps, before each environment's last game ended, that no row covers."""
    total = 0
    for env in np.unique(games.envs):
        own = games.envs == env
        total += max(games.steps[own][-1] // num_envs - games.lengths[own].sum(), 0)
    return int(total)


def _latest_evaluation(path: Path) -> float | None:
    scored = {
        int(row["step"]): float(row["mean_return"])
        for row in csv_logs.read(path).rows
        if row.get("mean_return")
    }
    return scored[max(scored)] if scored else None
