"""Finds the binding that `--dataset` stands for."""

import functools
import inspect
from typing import Any

import gin

from tfagents_lite import errors
from tfagents_lite.config import values


def name_for(bound_agent: Any) -> str:
    """Returns the name of the `dataset` argument of what `Runner.agent` is bound to."""
    agent = values.unwrap(bound_agent)
    if agent is None:
        raise errors.UserError(
            "--dataset needs an agent. Give a preset, as in --gin_files=iql."
        )
    if values.is_reference(agent):
        agent = agent.configurable.wrapped
    while isinstance(agent, functools.partial):
        agent = agent.func
    # A subclass may pass its keywords on to the class that declares them.
    for maker in inspect.getmro(agent) if inspect.isclass(agent) else [agent]:
        configurable = callable(maker) and gin.config._inverse_lookup(maker)
        if configurable and "dataset" in _parameters(configurable.wrapped):
            return f"{configurable.selector}.dataset"
    raise errors.UserError(
        f"--dataset is for an agent that learns from logs, and "
        f"{getattr(agent, '__name__', agent)} has no configurable argument `dataset`. Use "
        "the preset bc, iql, td3_bc or cql, or one of DQN, SAC or TD3."
    )


def _parameters(maker: Any) -> Any:
    function = maker.__init__ if inspect.isclass(maker) else maker
    return inspect.signature(function).parameters
