"""Reads run folders, finished or not. It runs none of the code that a config imports."""

import csv
import dataclasses
import os
import re
import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gin import config_parser

from tfagents_lite import errors, presets

Settings = dict[str, Any]

_BOOKKEEPING = re.compile(
    r"Runner\.(?!(agent|num_envs|warm_start)$).*|make_env\.(env|num_workers)|.*\.jit_compile.*"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One run's results so far.

    Attributes:
        settings: Those that shape learning, apart from the environment and the seed.
        steps: Where each training game ended; `returns` are their scores.
        reached: The last step that the logs show.
        evaluation: The mean return of the latest evaluation.
    """

    name: str
    env: str
    seed: int
    settings: Settings
    steps: np.ndarray
    returns: np.ndarray
    reached: int
    finished: bool
    evaluation: float | None


def find(folders: Sequence[str]) -> list[Run]:
    """Returns the runs in or below `folders`, each once."""
    found: dict[Path, Path] = {}
    for folder in (Path(name).expanduser() for name in folders):
        inside = []
        for parent, children, files in os.walk(folder):
            children.sort()
            if {"config.gin", "episodes.csv"} <= set(files):
                inside.append(Path(parent))
                children.clear()
        if not inside:
            raise errors.UserError(
                f"{folder} holds no run: no folder there has config.gin and episodes.csv."
            )
        found |= {path.resolve(): path for path in inside}
    return [_read(path) for path in found.values()]


def read_settings(path: Path) -> Settings:
    """Returns a gin file's bindings, with references as text and macros replaced.

    It may include presets. A run's own config includes nothing.
    """
    settings: Settings = {}
    try:
        text = path.read_text(encoding="utf-8-sig")
        for statement in config_parser.ConfigParser(text, _AsText()):
            if isinstance(statement, config_parser.IncludeStatement):
                name = Path(statement.filename).with_suffix(".gin")
                settings |= read_settings(presets.FOLDER / name)
            elif isinstance(statement, config_parser.BindingStatement):
                owner = statement.selector.rpartition(".")[2]
                owner = f"{statement.scope}/{owner}".lstrip("/")
                key = (
                    f"{owner}.{statement.arg_name}"
                    if statement.arg_name
                    else f"%{owner}"
                )
                settings[key] = statement.value
    except (OSError, SyntaxError, ValueError, tokenize.TokenError) as error:
        raise errors.UserError(f"Cannot read {path}: {error}") from None

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return settings.get(value, value) if str(value).startswith("%") else value

    return {key: plain(value) for key, value in settings.items()}


def shaping(settings: Settings) -> Settings:
    return {k: v for k, v in settings.items() if not _BOOKKEEPING.fullmatch(k)}


class _AsText(config_parser.ParserDelegate):
    def configurable_reference(self, name: str, evaluate: bool) -> str:
        return "@" + re.sub(r"(\w+\.)+", "", name) + "()" * evaluate

    def macro(self, name: str) -> str:
        return f"%{name}"


def _read(folder: Path) -> Run:
    settings = read_settings(folder / "config.gin")
    steps, returns, lengths = _columns(
        folder / "episodes.csv", "step", "return", "length"
    )
    (logged,) = _columns(folder / "metrics.csv", "step")
    (evaluations,) = _columns(folder / "evaluations.csv", "mean_return", needed=False)
    reached, goal = (
        int(max([0, *steps[-1:], *logged[-1:]])),
        settings.get("Runner.steps", 0),
    )
    if not (folder / "metrics.csv").exists() and 0 < goal - reached < 2 * lengths.max(
        initial=0
    ):
        reached = goal  # Only the episodes were kept, and the last one was still open.
    return Run(
        name=str(folder),
        env=str(settings.get("make_env.env") or "(unnamed)"),
        seed=settings.get("Runner.seed", 0),
        settings=shaping(settings),
        steps=steps,
        returns=returns,
        reached=reached,
        finished=reached >= goal,
        evaluation=float(evaluations[-1]) if len(evaluations) else None,
    )


def _columns(path: Path, *names: str, needed: bool = True) -> np.ndarray:
    """Returns [columns, rows] of a log. A last row that is still being written is left out."""
    rows = []
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise errors.UserError(f"{path} is not UTF-8 text.") from None
    lines = text.splitlines()
    reader = csv.DictReader(line for line in lines if line.strip(", \t"))
    for number, row in enumerate(table := list(reader), 1):
        half_written = number == len(table) and not text.endswith("\n")
        if half_written and {None, ""} & set(map(row.get, reader.fieldnames or ())):
            break
        if not (needed or all(map(row.get, names))):
            continue
        try:
            rows.append(np.asarray_chkfinite([float(row[name]) for name in names]))
        except (KeyError, TypeError, ValueError):
            raise errors.UserError(
                f"Row {number} of {path} needs a number in each of: {', '.join(names)}."
            ) from None
    return np.reshape(rows, (-1, len(names))).T
