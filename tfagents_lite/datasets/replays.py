"""Reads the replay that a run, or `agent.save`, left in its folder."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.datasets import checks
from tfagents_lite.datasets.dataset import (
    ROW_BYTES,
    Dataset,
    check_not_empty,
    rows_since,
)
from tfagents_lite.storage import archive, layout, migrations

_log = logging.getLogger(__name__)


def is_one(folder: Path) -> bool:
    return layout.Layout(folder).record.is_file() or (folder / layout.AGENT).is_file()


def with_spaces_of(folder: Path, spec: specs.EnvSpec) -> specs.EnvSpec:
    """The frames may be stacked in another way than they were."""
    stored = _SavedReplay(folder).spec
    if stored.stack_size > spec.stack_size == 1:
        _log.warning(
            "The run in %s saw %d frames at once, and this one sees 1. To do the same, "
            "bind make_env.stack_size.",
            folder,
            stored.stack_size,
        )
    return spec.with_layout_of(stored).with_spaces_of(stored)


def read(folder: Path, spec: specs.EnvSpec) -> Dataset:
    """Returns each environment's rows in turn, oldest first."""
    saved = _SavedReplay(folder)
    stored = saved.spec
    if difference := stored.labels.other_columns(spec.labels):
        raise errors.UserError(f"The replay in {folder} does not fit: {difference}")
    columns, first = saved.unroll()
    has_action = ~np.roll(first, -1)
    # A stack may not reach back to frames that the ring has overwritten.
    has_action &= rows_since(first) >= np.minimum(columns["age"], spec.stack_size - 1)
    check_not_empty(has_action)
    for leaf in specs.leaves(columns["action"]):
        leaf[~has_action] = leaf[has_action.argmax()]  # Such rows hold stale values.
    columns["reward"][~has_action] = 0
    action = stored.labelled(columns["action"])
    columns["action"] = checks.actions("actions", spec, action)
    columns["observation"] = checks.observations(
        "observations", spec, columns["observation"]
    )
    return Dataset(spec, **columns, first=first, has_action=has_action)


class _SavedReplay:
    """The replay of a folder's newest checkpoint. Every stored format holds it alike."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        run = layout.Layout(folder)
        if checkpoints := list(run.saved_checkpoints().values()):
            weights = migrations.read_weights(checkpoints[-1] / layout.WEIGHTS)
            self._state = archive.load(checkpoints[-1] / layout.STATE)["replay"]
            self._chunks = run.replay
        elif (folder / layout.AGENT).is_file():
            weights = migrations.read_weights(folder / layout.AGENT)
            self._state = weights["replay"]
            self._chunks = folder / run.replay.name
        else:
            raise errors.UserError(f"The run in {folder} has no checkpoint yet.")
        if not self._state:
            raise errors.UserError(
                f"{folder} holds no replay to use as a dataset. Only DQN, SAC and TD3 save "
                "one, and only with Runner.save_replay on. `record` makes a dataset of any "
                "run's policy."
            )
        self.spec = specs.EnvSpec.from_json(weights["spec"])

    def unroll(self) -> tuple[dict[str, Any], np.ndarray]:
        """Returns the columns, ring after ring, and which rows begin an episode or a ring."""
        counts = self._state["storage"]["counts"]
        num_envs = len(counts)
        # The stored flags have a bit for each row of the rings, and up to 7 to spare.
        most = 8 * len(self._state["storage"]["is_step"]) // num_envs
        oldest = np.maximum(counts - most, 0)
        ends = np.cumsum(counts - oldest)
        total = int(ends[-1])
        errors.check_memory(
            f"The replay in {self._folder}",
            total * (self.spec.step_bytes + ROW_BYTES),
            "Use a run with a smaller replay_capacity.",
        )
        columns = {
            "observation": specs.zeros(self.spec.observation_space, total),
            "action": specs.zeros(self.spec.action_space, total),
            "reward": np.zeros(total, np.float32),
            "terminated": np.zeros(total, bool),
            "age": np.zeros(total, np.int32),
        }
        named: dict[str, np.ndarray] = {}
        for name, nest in columns.items():
            named |= specs.named_leaves(name, nest)
        is_held = np.zeros(total, bool)
        for chunk in self._state["chunks"]:  # Later ones overwrite earlier ones.
            saved = archive.load(self._chunks / chunk["name"])
            count, env = np.divmod(saved["keys"], num_envs)
            kept = count >= oldest[env]
            rows = (ends[env] - counts[env] + count)[kept]
            for name, column in named.items():
                column[rows] = saved[name][kept]
            is_held[rows] = True
        first = (columns["age"] == 0) | ~np.roll(is_held, 1)
        first[(ends - counts + oldest)[counts > 0]] = True
        if is_held.all():
            return columns, first
        return specs.take((columns, first), is_held)
