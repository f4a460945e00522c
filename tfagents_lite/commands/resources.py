"""Estimates the memory and the disk that a run takes."""

import math
from typing import NamedTuple

from tfagents_lite import datasets
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.bc import BCAgent
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.networks import weights

_PROCESS_BYTES = 1_000_000_000  # TensorFlow, the compiled graphs and their buffers.
_BYTES_PER_WEIGHT = 4
# A checkpoint holds the weights, their targets and Adam's two moments.
_COPIES_IN_CHECKPOINT = 4
_CHECKPOINTS = 3  # Two are kept, and a third exists while it is written.


class Needs(NamedTuple):
    memory: int  # About this many bytes.
    disk: int  # At most this many.


def dataset_of(agent: Agent) -> datasets.Dataset | None:
    """Returns the data that the agent learns from, if it has any. This may read it."""
    if isinstance(agent, BCAgent):
        return agent.experience.data
    logs = agent.experience.logs if isinstance(agent, ComposedAgent) else None
    return None if logs is None else logs.data


def estimate(runner: Runner, agent: Agent) -> Needs:
    """The agent need not be prepared, so its replay need not fit this machine."""
    layers = [layer for part in agent.parts.values() for layer in part]
    count = sum(math.prod(variable.shape) for variable in weights.variables(layers))
    weight_bytes = _BYTES_PER_WEIGHT * count
    checkpoint_bytes = _CHECKPOINTS * _COPIES_IN_CHECKPOINT * weight_bytes
    weights_files = 1  # The best weights.
    if runner.keep_weights_period:
        weights_files += runner.steps // runner.keep_weights_period
    experience = agent.experience.bytes if isinstance(agent, ComposedAgent) else 0
    saved_experience = experience if runner.save_replay else 0
    logged = 0 if (data := dataset_of(agent)) is None else data.nbytes
    return Needs(
        memory=_PROCESS_BYTES + checkpoint_bytes + experience + logged,
        disk=checkpoint_bytes + weights_files * weight_bytes + saved_experience,
    )
