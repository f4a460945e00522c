"""Reads run folders, finished or not."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfagents_lite import errors
from tfagents_lite.reports import configs, measures, scores
from tfagents_lite.reports.configs import Settings
from tfagents_lite.settings import redaction
from tfagents_lite.storage import csv_logs

METRICS = "metrics.csv"
EVALUATIONS = "evaluations.csv"
PRESET_FOLDER = "preset="
"""How the name starts of the folder in which `sweep --presets` keeps a preset's runs."""
UNNAMED = "(unnamed)"
"""The `env` of a run that gives no id."""
_FINAL_EPISODES = 100
_EPISODE_COLUMNS = ("step", "return", "length", "env", "seconds")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One run's results so far.

    Attributes:
        settings: Those that shape a score, apart from the environment and the seed.
        episodes: Each training episode's `step`, `score`, `length`, `env` and `seconds`, in
            the order in which they ended. If the log does not say, `seconds` is NaN and
            `env` is -1.
        num_envs: How many copies of the environment it trains on.
        early_episodes: How many of `episodes` ended before every copy had finished an episode.
        goal: The step at which the run is to stop.
        reached: The last step that the logs show.
        finished: Whether it has saved at its goal, or a callback has ended it.
        evaluation: The last row of evaluations.csv. A finished run has none unless that
            row is of its end.
        environment: The configurables that are known to make its environment.
        unexplained_steps: Those in no logged episode, where nothing shows that no row is lost.
        logs: For metrics.csv and evaluations.csv, the `step` and `value` of each finite
            number, by the name of its column.
        best_by: The run's `Runner.best_by`.
        tune: The folder of the tune that the run is part of.
        trial: Its name, if it is one of that tune's trials and not a run on a fresh seed.
        preset: The name of its preset, if `sweep --presets` made its folder.
    """

    name: str
    env: str
    seed: int | None
    settings: Settings
    episodes: np.recarray
    num_envs: int
    early_episodes: int
    goal: int
    reached: int
    finished: bool
    evaluation: dict[str, str]
    environment: frozenset[str]
    unexplained_steps: int
    logs: dict[str, dict[str, np.recarray]]
    best_by: str | None
    tune: Path | None
    trial: str | None
    preset: str | None

    @property
    def first_scored_step(self) -> float | None:
        """The step by which every copy had finished an episode, if the run has got there."""
        later = self.episodes.step[self.early_episodes :]
        return later[0] if len(later) else None

    @functools.cached_property
    def final_return(self) -> float | None:
        """The mean return of its last training episodes."""
        count = len(self.episodes)
        (mean,) = self.mean_returns(np.array([count - _FINAL_EPISODES, count]))
        return None if math.isnan(mean) else float(mean)

    def mean_returns(self, edges: np.ndarray) -> np.ndarray:
        """Returns `scores.span_means` of `episodes`. No span includes the early episodes."""
        edges = edges.clip(min=self.early_episodes)
        return scores.span_means(self.episodes.score, self.episodes.env, edges)


Groups = dict[tuple[str, str], list[Run]]
"""The seeds of each configuration and environment."""


@dataclasses.dataclass(frozen=True)
class BadRun:
    """A run that cannot be scored."""

    name: str
    reason: str


def final_scores(runs: Sequence[Run], measure: str) -> list[float]:
    """Returns the score of each run that has one. Higher is better."""
    if measure == measures.TRAINING:
        found = [run.final_return for run in runs]
    else:
        found = [measures.score(run.evaluation, measure) for run in runs]
    return [score for score in found if score is not None]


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
        name = _without_secrets(path, None)
        try:
            settings = configs.read_settings(path / "config.gin")
            name = _without_secrets(path, settings)
            runs.append(_read(path, name, settings))
        except errors.UserError as error:
            runs.append(BadRun(name, str(error).replace(str(path), name)))
    return runs


def _without_secrets(folder: Path, settings: Settings | None) -> str:
    """Hides each VALUE that may be a secret, where a sweep named a folder NAME=VALUE."""
    secrets = {n for n, v in (settings or {}).items() if redaction.redact(n, v) != v}
    arguments = tuple(name.rpartition("/")[2] for name in secrets)

    def hide(match: re.Match[str]) -> str:
        name, value = match.groups()
        is_macro = "." not in name
        is_unknown = settings is None and not re.fullmatch(r"[\d.e+-]+", value)
        if name.endswith(arguments) or (is_macro and secrets) or is_unknown:
            return f"{name}={redaction.HIDDEN}"
        return match[0]

    return re.sub(r"([\w.]+)=([^/\\]+)", hide, str(folder))


def _read(folder: Path, name: str, settings: Settings) -> Run:
    # The metrics come first, as a live run counts an episode there only after logging it.
    metrics = csv_logs.read(folder / METRICS)
    episodes = _read_episodes(folder / "episodes.csv")
    _check_none_lost(folder, episodes, metrics)

    goal = _integer(settings, "Runner.steps", 0) or 0
    logged = [int(row["step"]) for row in metrics.rows]
    reached = int(max([0, *episodes.step[-1:], *logged]))
    if not logged and 0 < goal - reached < 2 * episodes.length.max(initial=0):
        reached = goal  # Only the episodes were kept, and the last one was still open.
    num_envs = _integer(settings, "Runner.num_envs", 1) or 1
    is_counted = "episodes" in metrics.columns
    env = settings.get("make_env.env")
    evaluations = csv_logs.read(folder / EVALUATIONS)
    best_by = settings.get("Runner.best_by")
    record = configs.read_record(folder / "run.json", settings)
    if record.only_trackers:
        settings = settings | {configs.CALLBACKS: []}
    if record.ended_by_callback:
        end = reached = max(reached, record.saved_step or 0)
    else:
        end = goal
    # The last row of metrics is logged before the last evaluation and checkpoint.
    finished = reached >= end and (
        record.saved_step is None or record.saved_step >= end
    )
    latest = max(evaluations.rows[::-1], key=lambda row: int(row["step"]), default={})
    is_stale = finished and int(latest.get("step", 0)) < end
    tune, trial = _place_in_tune(folder.resolve())
    return Run(
        name=name,
        env=redaction.redact("", env) if isinstance(env, str) else UNNAMED,
        seed=_integer(settings, "Runner.seed", 0),
        settings=configs.shaping(settings) | record.earlier_values,
        episodes=episodes,
        num_envs=num_envs,
        early_episodes=_early_episodes(episodes, num_envs),
        goal=goal,
        reached=reached,
        finished=finished,
        evaluation={} if is_stale else latest,
        environment=record.environment,
        unexplained_steps=0 if is_counted else _steps_in_no_episode(episodes, num_envs),
        logs={METRICS: _series(metrics), EVALUATIONS: _series(evaluations)},
        best_by=best_by if isinstance(best_by, str) else None,
        tune=tune,
        trial=trial,
        preset=_preset_in_sweep(folder.resolve()),
    )


def _preset_in_sweep(folder: Path) -> str | None:
    """Below a preset's folder, a sweep has NAME=VALUE levels, perhaps ENV, and seed-N."""
    if not re.fullmatch(r"seed-\d+", folder.name):
        return None
    for depth, above in enumerate(folder.parents):
        if above.name.startswith(PRESET_FOLDER):
            return above.name.removeprefix(PRESET_FOLDER) or None
        if depth and "=" not in above.name:
            break
    return None


def _place_in_tune(folder: Path) -> tuple[Path | None, str | None]:
    """A tune's runs are in trials/TRIAL and in fresh/CONFIGURATION/SEED."""
    above = folder.parent
    if above.name == "trials" and above.with_name("tune.json").exists():
        return above.parent, folder.name
    if above.parent.name == "fresh" and above.parent.with_name("tune.json").exists():
        return above.parent.parent, None
    return None, None


def _series(log: csv_logs.Log) -> dict[str, np.recarray]:
    rows = sorted(log.rows, key=lambda row: int(row["step"]))
    steps = np.array([int(row["step"]) for row in rows])
    columns = {}
    for name in log.columns:
        try:
            values = np.array([float(row[name] or "nan") for row in rows])
        except ValueError:
            continue  # A column of the user's own text.
        finite = np.isfinite(values)
        if name != "step" and finite.any():
            columns[name] = _table(step=steps[finite], value=values[finite])
    return columns


def _integer(settings: Settings, name: str, default: int) -> int | None:
    value = settings.get(name, default)
    return value if isinstance(value, int) else None


def _read_episodes(path: Path) -> np.recarray:
    plain = csv_logs.read_plain(path)
    if plain and plain.columns.keys() >= set(_EPISODE_COLUMNS):
        episodes = _in_order(*(plain.columns[name] for name in _EPISODE_COLUMNS))
        if not ((np.diff(episodes.step) == 0) & (np.diff(episodes.env) == 0)).any():
            return episodes
    log = csv_logs.read(path)
    steps = _column(path, log, "step")
    returns = _column(path, log, "return")
    lengths = _column(path, log, "length")
    envs = [row.get("env", "") for row in log.rows]
    seconds = np.array([float(row.get("seconds") or "nan") for row in log.rows])
    first_lines: dict[tuple[float, str], int] = {}
    for step, env, line in zip(steps, envs, log.lines):
        first = first_lines.setdefault((step, env), line)
        if env and first != line:
            raise errors.UserError(f"{path}, line {line}: it repeats line {first}.")
    # Shorter names come first, so that environment 10 follows environment 9.
    names = sorted(set(envs), key=lambda name: (len(name), name))
    numbers = {name: number if name else -1 for number, name in enumerate(names)}
    return _in_order(
        steps, returns, lengths, np.array([numbers[x] for x in envs]), seconds
    )


def _in_order(*columns: np.ndarray) -> np.recarray:
    """Takes `_EPISODE_COLUMNS`, which a spreadsheet may have sorted otherwise."""
    episodes = _table(
        **dict(zip(("step", "score", "length", "env", "seconds"), columns))
    )
    return episodes[np.lexsort((episodes.env, episodes.step))].view(np.recarray)


def _table(**columns: np.ndarray) -> np.recarray:
    types = [(name, column.dtype) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), types)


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


def _check_none_lost(
    folder: Path, episodes: np.recarray, metrics: csv_logs.Log
) -> None:
    """Each row of metrics.csv says how many episodes had ended by its step."""
    steps = np.ascontiguousarray(episodes.step)  # Or each search would copy them.
    for row in reversed(metrics.rows):
        kept = np.searchsorted(steps, int(row["step"]), side="right")
        ended = float(row.get("episodes") or 0)
        if kept < ended:
            raise errors.UserError(
                f"{folder / 'episodes.csv'} has lost rows: it holds {kept} of the "
                f"{ended:.0f} episodes that metrics.csv counts by step {row['step']}."
            )


def _early_episodes(episodes: np.recarray, num_envs: int) -> int:
    envs, firsts = np.unique(episodes.env, return_index=True)
    if -1 in envs:
        return 0
    if len(envs) < num_envs:
        return len(episodes)
    return int((episodes.step < episodes.step[firsts.max()]).sum())


def _steps_in_no_episode(episodes: np.recarray, num_envs: int) -> int:
    """Counts the steps, before each environment's last episode ended, that no row covers."""
    _, envs = np.unique(episodes.env, return_inverse=True)
    played = np.bincount(envs, episodes.length)
    last_steps = np.zeros(len(played))
    np.maximum.at(last_steps, envs, episodes.step)
    return int((last_steps // num_envs - played).clip(min=0).sum())
