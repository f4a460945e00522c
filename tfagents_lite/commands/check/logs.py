"""Describes the dataset that an agent learns from, and warns of what is odd in it."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents import Agent, BCAgent
from tfagents_lite.agents.composed import ComposedAgent


def dataset_of(agent: Agent) -> datasets.Dataset | None:
    """Returns a prepared agent's data, if it has any."""
    if not isinstance(agent, BCAgent):
        logs = agent.experience.logs if isinstance(agent, ComposedAgent) else None
        return None if logs is None else logs.data
    data = agent.experience.data
    if (
        data.reward is None
    ):  # A clone leaves some arrays unread, and they may be faulty.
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
