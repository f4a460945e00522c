"""A trained policy for the user's own loop."""

import os
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.agents.base import Agent, Mode
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.envs.results import BadResult, ObservationReader, read_reward


class Policy:
    """Acts in one environment, and keeps its own frame stack and memory."""

    def __init__(self, agent: Agent, deterministic: bool, seed: int) -> None:
        self.observation_space = agent.spec.observation_space
        self.action_space = agent.spec.action_space
        self._reads_reward = agent.memory_feedback is not None
        self._reader = ObservationReader(self.observation_space)
        self._mask = ActionMask(agent.spec) if agent.spec.has_action_mask else None
        self._actor = agent.make_actor(
            1, Mode.DETERMINISTIC if deterministic else Mode.SAMPLE
        )
        # Traced now, while the run's bindings are in force. Ones make a legal action mask.
        frame = specs.map_nest(np.ones_like, specs.zeros(self.observation_space, 1))
        epsilon = self._actor.epsilon
        self._actor.epsilon = 0.0
        self._actor.act(frame, np.array([True]))
        self._actor.epsilon = epsilon
        self._actor.seed(seed)
        self._first = True

    def reset(self) -> None:
        """Says that the next observation begins an episode."""
        self._first = True

    def act(self, observation: Any, reward: float | None = None) -> Any:
        """Returns the action for one observation, both as the environment has them.

        Args:
            reward: What came with the observation. Only a policy that reads it needs it,
                and not at an episode's start.
        """
        frame = self._read(observation)
        if self._reads_reward and not self._first:
            self._actor.reward = _read_reward(reward)
        action = self._actor.act(frame, np.array([self._first]))
        self._first = False
        return specs.unbatch(action)[0]

    def _read(self, observation: Any) -> specs.Nest:
        """Returns a batch of one, checked as training checks an environment's."""
        try:
            frame = self._reader.read([observation])
            if self._mask:
                self._mask.check_playable(frame)
        except BadResult as error:
            message = f"act was given {error.what}. {error.rule}"
            if isinstance(observation, tuple) and observation[1:]:
                if isinstance(observation[-1], dict):
                    message += " Pass only the first value that reset or step returns."
            raise errors.UserError(message) from None
        return frame


def _read_reward(reward: Any) -> np.ndarray:
    if reward is None:
        raise errors.UserError(
            "This policy reads the last reward: call act(observation, reward=reward)."
        )
    try:
        return np.array([read_reward(reward)], np.float32)
    except BadResult as error:
        raise errors.UserError(f"act was given {error.what}. {error.rule}") from None


def load(
    base_dir: str | os.PathLike[str],
    *,
    checkpoint: str | int = "last",
    deterministic: bool = True,
    seed: int = 0,
    gin_bindings: parsing.Bindings = (),
) -> Policy:
    """Returns a run's policy. It makes no environment.

    Args:
        deterministic: Whether to take the best action. Otherwise the policy is sampled, or
            is epsilon-greedy with `epsilon_eval`, from `seed`.
    """
    with open_run(base_dir, checkpoint, gin_bindings, needs_env=False) as run:
        return Policy(run.agent, deterministic, seed)
