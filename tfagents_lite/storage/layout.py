"""The names in a run folder.

A run reads, changes and deletes only what has one of these exact names. Anything else, at
any depth, is the user's.
"""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from tfagents_lite import errors

STEP_PATTERN = r"step-([0-9]{12})"
WEIGHTS = "weights.npz"
STATE = "state.npz"
AGENT = "agent.npz"  # What `agent.save` writes.
TAG_PREFIXES = {"metrics": "train", "evaluations": "eval"}
"""What TensorBoard and the trackers put before the columns of each table."""

_EVENTS_PATTERN = r"events\.out\.tfevents\.([0-9]+)\.tfagents-lite"


class Layout:
    """Where each part of the run in `root` is. Nothing here creates a file."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.record = root / "run.json"
        self.config = root / "config.gin"
        self.lock = root / ".lock"
        self.tensorboard = root / "tensorboard"
        self.trackers = root / "trackers"
        self.checkpoints = root / "checkpoints"
        self.partial_checkpoint = self.checkpoints / ".partial"
        self.replay = self.checkpoints / "replay"
        self.best = self.checkpoints / "best.npz"
        self.kept = self.checkpoints / "weights"

    def table(self, name: str) -> Path:
        return self.root / f"{name}.csv"

    def tracker_log(self, package: str) -> Path:
        return self.trackers / f"{package}.log"

    def new_edited_table(self, name: str) -> Path:
        """Returns a free name for the user's version of a table."""
        return _first_free(self.root, f"{name}.edited-{{}}.csv")

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / _step_name(step)

    def saved_checkpoints(self) -> dict[int, Path]:
        """Returns the checkpoints' folders by step, oldest first."""
        return {
            step: folder
            for step, folder in numbered(self.checkpoints, STEP_PATTERN).items()
            if (folder / WEIGHTS).exists() or (folder / STATE).exists()
        }

    def new_damaged_checkpoint(self, folder: Path) -> Path:
        """Returns a free name for a damaged checkpoint, which is the user's from then on."""
        name = f"damaged-{folder.name}"
        if not os.path.lexists(self.checkpoints / name):
            return self.checkpoints / name
        return _first_free(self.checkpoints, f"{name}-{{}}")

    def kept_weights(self, step: int) -> Path:
        return self.kept / f"{_step_name(step)}.npz"

    def all_kept_weights(self) -> dict[int, Path]:
        return numbered(self.kept, rf"{STEP_PATTERN}\.npz")

    def new_event_file(self) -> Path:
        """Returns a name that sorts last, as a running TensorBoard needs."""
        return self.tensorboard / f"events.out.tfevents.{time.time_ns()}.tfagents-lite"

    def event_files(self) -> list[Path]:
        return list(numbered(self.tensorboard, _EVENTS_PATTERN).values())

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Goes around every change to the folder, to explain one that fails."""
        try:
            yield
        except OSError as error:
            raise errors.UserError(
                f"Could not write to {self.root}: {error.strerror or error}. Any earlier "
                "checkpoint is intact. Make room or allow writing there, and run the same "
                "command again."
            ) from error


def _step_name(step: int) -> str:
    return f"step-{step:012d}"


def numbered(folder: Path, pattern: str) -> dict[int, Path]:
    """Returns the entries whose whole name matches, in order of the number in it."""
    found = {}
    for path in folder.glob("*"):
        if match := re.fullmatch(pattern, path.name):
            found[int(match[1])] = path
    return dict(sorted(found.items()))


def _first_free(folder: Path, template: str) -> Path:
    paths = (folder / template.format(number) for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))
