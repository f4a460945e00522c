"""An agent in a folder of its own, for a loop that has no run folder.

`agent.npz` holds all but the replay's rows, which are in the chunks of `replay/`.
"""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfagents_lite import archive, errors, specs
from tfagents_lite.networks import weights
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.journal import Journal

if TYPE_CHECKING:
    from tfagents_lite.agents.base import Agent

_FILE = "agent.npz"
_REPLAY = "replay"


def save(agent: "Agent", folder: Path) -> None:
    """An earlier save stays whole until this one is."""
    saved: dict[str, Any] = {
        "num_envs": agent.task.num_envs,
        "spec": agent.spec.to_json(),
        "parts": weights.export(agent.parts),
        "state": agent.state(),
        "replay": None,
    }
    weights.check_finite(saved["parts"], agent.steps)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if agent.replay is None:
            archive.save(folder / _FILE, saved)
            return
        journal = Journal(folder / _REPLAY, agent.replay.storage)
        chunks = journal.write(str(time.time_ns()))  # A name that no earlier save has.
        saved["replay"] = {
            **agent.replay.state(),
            "chunks": chunks,
            "ring_size": agent.replay.storage.ring_size,
        }
        archive.save(folder / _FILE, saved)
        with contextlib.suppress(
            OSError
        ):  # The next save deletes what this one cannot.
            journal.commit(chunks)
    except OSError as error:
        raise errors.UserError(
            f"Could not write to {folder}: {error.strerror}. An earlier save is intact."
        ) from error


def load(agent: "Agent", folder: Path, weights_only: bool) -> None:
    if not (folder / _FILE).is_file():
        raise errors.UserError(
            f"{folder} has no {_FILE}, so agent.save did not write it. For a folder that "
            "`train` wrote, use tfagents_lite.load."
        )
    saved = archive.load(folder / _FILE)
    if difference := specs.EnvSpec.from_json(saved["spec"]).difference(agent.spec):
        raise errors.UserError(f"{folder} does not fit this environment: {difference}")
    if weights_only:
        agent.warm_start(saved["parts"])
        return
    if saved["num_envs"] != agent.task.num_envs:
        raise errors.UserError(
            f"{folder} was saved with {saved['num_envs']} environment(s), and this agent has "
            f"{agent.task.num_envs}. Give weights_only=True to load only the weights."
        )
    agent.prepare()
    replay = agent.replay if saved["replay"] else None
    if replay is not None:
        if replay.sampler.state().keys() != saved["replay"]["sampler"].keys():
            raise errors.UserError(f"{folder} was saved with another replay_scheme.")
        _check_room(replay, saved["replay"], folder)
    weights.restore(agent.parts, saved["parts"])
    agent.restore(saved["state"])
    if replay is not None:
        Journal(folder / _REPLAY, replay.storage).read(saved["replay"]["chunks"])
        replay.restore(saved["replay"])


def _check_room(replay: ReplayBuffer, saved: dict[str, Any], folder: Path) -> None:
    """Rows keep their places in a ring of another size only if neither ring wraps."""
    ours = replay.storage.ring_size
    theirs = saved["ring_size"]
    if ours != theirs and saved["storage"]["counts"].max() > min(ours, theirs):
        raise errors.UserError(
            f"The replay in {folder} has room for {theirs:,} frames of each environment, and "
            f"this agent's for {ours:,}. Give it the same replay_capacity and total_steps, or "
            "give weights_only=True."
        )
