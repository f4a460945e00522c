"""Starts a new run from another run's weights."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from tfagents_lite import errors, specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.saving import weights_file
from tfagents_lite.experiment import checkpoints

_log = logging.getLogger(__name__)


def as_trained(
    spec: specs.EnvSpec, source: Path, checkpoint: str | int, is_whole: bool
) -> specs.EnvSpec:
    """Returns `spec` with images read as the weights in `source` read them.

    It has their spaces and labels too, if those came from a dataset or if there is no
    environment.

    Args:
        is_whole: Whether all the weights are to be loaded, and not only the encoder's.
    """
    try:
        saved = checkpoints.read_weights(source, checkpoint)
    except errors.UserError:
        return spec  # Loading those weights will say what is wrong.
    trained = specs.EnvSpec.from_json(saved["spec"])
    spec = spec.with_layout_of(trained)
    has_env = spec.action_space is not specs.UNKNOWN
    if not is_whole or (has_env and not trained.labels):
        return spec
    if has_env and (misfit := trained.misfit(spec)):
        raise errors.UserError(
            f"The weights in {source} do not fit this environment: {misfit}"
        )
    if trained.action_space != spec.action_space or trained.labels.choices:
        _log.info(
            "The policy keeps the actions that it has in %s: %s.%s",
            source,
            trained.labels.describe_actions(trained.action_space),
            f" The environment's are {spec.action_space}." * has_env,
        )
    return spec.with_spaces_of(trained)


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
    if not source:
        return
    source = Path(source).expanduser()
    saved = checkpoints.read_weights(source, checkpoint, agent.spec)
    route = weights_file.Route.ENCODER if parts else weights_file.Route.WARM_START
    weights_file.load(agent, saved, source, route)
    what = "encoder" if parts else "weights"
    _log.info("Starting from the %s of %s at step %d.", what, source, saved["step"])
