"""Asks a policy what it would have done at each step of a dataset."""

from typing import NamedTuple

import numpy as np

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.acting.actor import Mode
from tfagents_lite.agents.agent import Agent

_MOST_STREAMS = 1024
_BYTES_AT_ONCE = 4 << 20


class Choices(NamedTuple):
    """Each has a row for every row of the dataset."""

    action: specs.Nest
    memory: np.ndarray  # From before the step: [R, memory_size].


def act_along(agent: Agent, data: datasets.Dataset, mode: Mode, seed: int) -> Choices:
    """Shows an actor the logged episodes, in many streams at once.

    Whatever it chooses, it goes on from the logged action and reward.
    """
    spec, size = agent.spec, len(data)
    errors.check_memory(
        "The policy's memory at every logged step",
        4 * size * agent.memory_size,
        "Use fewer episodes.",
    )
    first = np.zeros(size, bool)
    first[data.starts] = True
    starts = _stream_starts(data, whole_episodes=agent.memory_size > 0)
    lengths = np.diff(starts, append=size)
    actor = agent.make_actor(len(starts), mode)
    actor.seed([seed, 4])
    choices = Choices(
        specs.zeros(spec.action_space, size),
        np.zeros((size, agent.memory_size), np.float32),
    )
    for t in range(
        1 - spec.stack_size, lengths.max()
    ):  # The first steps fill the stack.
        rows = (starts + t).clip(0, size - 1)
        if agent.memory_feedback and data.reward is not None:
            actor._last_action = specs.take(data.action, rows - 1)
            actor.reward = data.reward[rows - 1]
        decision = actor.decide(specs.take(data.observation, rows), first[rows])
        kept = (0 <= t) & (t < lengths)
        for column, chosen in zip(
            *map(specs.leaves, (choices.action, decision.action))
        ):
            column[rows[kept]] = chosen[kept]
        if decision.memory is not None:
            choices.memory[rows[kept]] = decision.memory[kept]
    choices.memory[first] = 0
    return choices


def _stream_starts(data: datasets.Dataset, whole_episodes: bool) -> np.ndarray:
    """Cuts the rows into stretches of about one length."""
    stack_bytes = data.spec.step_bytes * data.spec.stack_size
    count = np.clip(_BYTES_AT_ONCE // stack_bytes, 1, _MOST_STREAMS)
    cuts = np.arange(count) * len(data) // count
    if whole_episodes:
        cuts = data.starts[np.searchsorted(data.starts, cuts, side="right") - 1]
    return np.unique(cuts)
