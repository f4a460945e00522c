"""An agent in a folder of its own, for a loop that has no run folder.

`agent.npz` is a weights file that also holds the agent's state. The replay's rows are in
the chunks of `replay/`.
"""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfagents_lite import errors
from tfagents_lite.agents.saving import arguments, weights_file
from tfagents_lite.agents.saving.weights_file import Route
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.journal import Journal
from tfagents_lite.storage import archive, migrations
from tfagents_lite.storage.layout import AGENT

if TYPE_CHECKING:
    from tfagents_lite.agents.agent import Agent

_REPLAY = "replay"


def save(agent: "Agent", folder: Path) -> None:
    """An earlier save stays whole until this one is."""
    saved = weights_file.contents(agent)
    saved |= {"num_envs": agent.task.num_envs, "state": agent.state(), "replay": None}
    saved["arguments"] = arguments.describe(agent)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if agent.replay is None:
            archive.save(folder / AGENT, saved)
            return
        journal = Journal(folder / _REPLAY, agent.replay.storage)
        chunks = journal.write(str(time.time_ns()))  # A name that no earlier save has.
        saved["replay"] = {
            **agent.replay.state(),
            "chunks": chunks,
            "ring_size": agent.replay.storage.ring_size,
        }
        archive.save(folder / AGENT, saved)
        # The next save deletes what this one cannot.
        with contextlib.suppress(OSError):
            journal.commit(chunks)
    except OSError as error:
        raise errors.UserError(
            f"Could not write to {folder}: {error.strerror}. An earlier save is intact."
        ) from error


def load(agent: "Agent", folder: Path, weights_only: bool) -> None:
    """If it is refused, the agent is as it was."""
    if not (folder / AGENT).is_file():
        raise errors.UserError(
            f"{folder} has no {AGENT}, so agent.save did not write it. For a folder that "
            "`train` wrote, use tfagents_lite.load."
        )
    saved = migrations.read_weights(folder / AGENT, agent.spec)
    if weights_only:
        weights_file.load(agent, saved, folder, Route.WARM_START)
        return
    if saved["num_envs"] != agent.task.num_envs:
        raise errors.UserError(
            f"{folder} was saved with {saved['num_envs']} environment(s), and this agent has "
            f"{agent.task.num_envs}. Give weights_only=True to load only the weights."
        )
    agent.prepare()
    replay = agent.replay if saved["replay"] else None
    earlier_weights, earlier_state = (
        weights_file.contents(agent, finite=False),
        agent.state(),
    )
    weights_file.load(agent, saved, folder, Route.SAME_AGENT)
    try:
        if replay is not None:
            _check_replay(replay, saved["replay"], folder)
        agent.restore(saved["state"])
    except Exception:
        weights_file.load(agent, earlier_weights, folder, Route.SAME_AGENT)
        agent.restore(earlier_state)
        raise
    if replay is not None:  # Last, as it is too large to put back.
        Journal(folder / _REPLAY, replay.storage).read(saved["replay"]["chunks"])
        replay.restore(saved["replay"])


def _check_replay(replay: ReplayBuffer, saved: dict[str, Any], folder: Path) -> None:
    if replay.sampler.state().keys() != saved["sampler"].keys():
        raise errors.UserError(f"{folder} was saved with another replay_scheme.")
    # Rows keep their places in a ring of another size only if neither ring wraps.
    ours = replay.storage.ring_size
    theirs = saved["ring_size"]
    if ours != theirs and saved["storage"]["counts"].max() > min(ours, theirs):
        raise errors.UserError(
            f"The replay in {folder} has room for {theirs:,} frames of each environment, and "
            f"this agent's for {ours:,}. Give it the same replay_capacity and total_steps, or "
            "give weights_only=True."
        )
    for chunk in saved["chunks"]:
        archive.verified_bytes(folder / _REPLAY / chunk["name"])
