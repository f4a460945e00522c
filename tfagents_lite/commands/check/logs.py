"""Describes the dataset that an agent learns from, and warns of what is odd in it."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents import Agent, BCAgent
from tfagents_lite.commands import resources


def with_rewards(agent: Agent) -> datasets.Dataset | None:
    """Returns the agent's dataset, with the arrays that a clone skips if those are sound."""
    data = resources.dataset_of(agent)
    if data is not None and data.reward is None:
        with contextlib.suppress(errors.UserError):
            return datasets.read(agent._settings.dataset, agent.spec)
    return data


def advice(agent: Agent, data: datasets.Dataset) -> Iterator[str]:
    if data.reward is not None and not isinstance(agent, BCAgent):
        if not (np.ptp(data.reward[data.is_step]) or data.terminated.any()):
            yield (
                "Every logged step has the same reward and no episode terminates, so no "
                "action can be better than another."
            )
    names = data.spec.labels.action_columns
    for i, column in enumerate(specs.element_columns(data.action)):
        if not np.ptp(column[data.has_action].astype(float)):
            yield (
                f"The action {repr(names[i]) if names else f'element {i}'} never changes "
                "in the dataset, so nothing shows what another value would do."
            )
