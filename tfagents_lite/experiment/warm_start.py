"""Starts a new run from another run's weights."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from tfagents_lite import errors, specs
from tfagents_lite.agents.base import Agent
from tfagents_lite.experiment import checkpoints

_log = logging.getLogger(__name__)


def check_parts(parts: Any) -> None:
    is_list = isinstance(parts, list | tuple)
    if parts is not None and not (is_list and list(parts) == ["encoder"]):
        raise errors.UserError(
            f"Runner.warm_start_parts must be None, for everything, or ['encoder'], not "
            f"{parts!r}."
        )


def as_trained(
    spec: specs.EnvSpec, source: Path, checkpoint: str | int
) -> specs.EnvSpec:
    """Returns `spec` with images read as the weights in `source` read them."""
    try:
        saved = checkpoints.read_weights(source, checkpoint)
    except errors.UserError:
        return spec  # Loading those weights will say what is wrong.
    return spec.with_layout_of(specs.EnvSpec.from_json(saved["spec"]))


def load(
    agent: Agent,
    source: str | os.PathLike[str] | None,
    checkpoint: str | int,
    parts: Sequence[str] | None,
) -> None:
    """Gives the agent the weights of the run in `source`, if there is one."""
    if parts and not source:
        raise errors.UserError(
            "Runner.warm_start_parts needs Runner.warm_start, the run to take them from."
        )
    if source:
        load_parts = _load_encoder if parts else _load_all
        load_parts(agent, Path(source).expanduser(), checkpoint)


def _load_all(agent: Agent, source: Path, checkpoint: str | int) -> None:
    saved = checkpoints.read_weights(source, checkpoint)
    try:
        fresh = agent.warm_start(saved["parts"])
        checkpoints.check_spaces(saved, agent.spec, str(source))
    except errors.UserError as error:
        trained = specs.EnvSpec.from_json(saved["spec"], agent.spec)
        if trained.action_space == agent.spec.action_space:
            raise
        raise errors.UserError(
            f"{error}\nThe actions differ. To take only the encoder, bind "
            "Runner.warm_start_parts = ['encoder']."
        ) from None
    _log.info("Starting from the weights of %s at step %d.", source, saved["step"])
    for part in fresh:
        _log.info(
            "That run has no %s network: this one's %s head starts fresh.", part, part
        )


def _load_encoder(agent: Agent, source: Path, checkpoint: str | int) -> None:
    """The other run must have had the same observations. Its actions do not matter."""
    saved = checkpoints.read_weights(source, checkpoint)
    trained = specs.EnvSpec.from_json(saved["spec"], agent.spec)
    if difference := _inputs(trained).difference(_inputs(agent.spec)):
        raise errors.UserError(
            f"The encoder in {source} does not fit this environment: {difference}"
        )
    agent.warm_start_encoder(saved["parts"])
    _log.info("Starting from the encoder of %s at step %d.", source, saved["step"])


def _inputs(spec: specs.EnvSpec) -> specs.EnvSpec:
    """Returns the spec with nothing of its actions.

    A mask's size follows the actions. An encoder that reads it shows that in its weights.
    """
    observations = spec.observation_space
    parts = specs.children(observations)
    if spec.has_action_mask and len(parts) > 1:
        del parts[specs.ACTION_MASK]
        observations = gym.spaces.Dict(list(parts.items()))
    return dataclasses.replace(
        spec, observation_space=observations, action_space=specs.UNKNOWN
    )
