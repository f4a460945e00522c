"""A warm start from a policy whose weights do not fit: the agent learns to act as it does."""

import functools
from typing import Any

import numpy as np

from tfagents_lite import specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.learning.metrics import check_finite
from tfagents_lite.agents.learning.protocol import Result, Scalars

# Values reach one step further at each copy to the targets. If they reach much further, their
# errors outweigh what an action changes, and the policy's first updates make it worse.
_COPIES = 10


def can_imitate(agent: Agent) -> bool:
    return (
        isinstance(agent, ComposedAgent)
        and "dataset_fraction" in agent._settings.declared
    )


def imitate(agent: ComposedAgent, actions: specs.Nest, updates: int) -> None:
    """Teaches the agent a teacher's `actions`, one for each row of its logs, and their worth.

    So its critics know the policy before they first change it.
    """
    logs = agent.experience.logs
    assert logs

    def learn(action: specs.Nest, values: Scalars, batch: Any) -> Result:
        return agent.learner.imitate(batch, action, values), None

    update = agent.compile(
        lambda batch, *more: logs.feed(batch, functools.partial(learn, *more))[0]
    )
    copy_targets = agent.compile(agent.learner.targets.copy)
    steps = np.flatnonzero(logs.data.is_step)
    values = agent.scheduled_values()
    for done in range(1, updates + 1):
        rows = agent.host_rng.choice(steps, agent._settings.batch_size)
        batch = logs.buffer.read(rows)._replace(key=None)
        check_finite(update(batch, specs.take(actions, rows), values), agent.steps)
        if done % max(updates // _COPIES, 1) == 0:
            copy_targets()
    agent.learner.reset_optimizers(None)
    agent._start_warm(whole=True)
