"""Asks an environment what a step would have earned, had it had another goal.

The convention is that of Gymnasium-Robotics.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs.layers import layers


class Goals:
    """Calls `compute_reward` and `compute_terminated`, on batches of goals [B, ...].

    Args:
        env: The environment, or where it is in other processes, what makes a copy of it.
    """

    def __init__(self, env: Any, clip_rewards: bool) -> None:
        self._env = env
        self._clip_rewards = clip_rewards
        self._takes_batches = dict.fromkeys(
            ["compute_reward", "compute_terminated"], True
        )

    def check(self) -> None:
        if self._owner("compute_reward") is None:
            raise errors.UserError(
                "Hindsight needs the environment's compute_reward(achieved_goal, "
                f"desired_goal, info), and {self._layers[-1]} has none."
            )

    def reward(self, achieved: specs.Nest, desired: specs.Nest) -> np.ndarray:
        """Returns the rewards [B] that a learner would have seen."""
        reward = self._call("compute_reward", achieved, desired).astype(float)
        for wrapper in reversed(self._layers[: self._owner("compute_reward")]):
            if isinstance(wrapper, gym.RewardWrapper):
                reward = np.array([wrapper.reward(x) for x in reward], float)
            elif isinstance(wrapper, gym.vector.VectorRewardWrapper):
                reward = np.asarray(wrapper.rewards(reward), float)
        return reward.clip(-1, 1) if self._clip_rewards else reward

    def terminated(self, achieved: specs.Nest, desired: specs.Nest) -> np.ndarray:
        """Returns where the goal ends the episode: nowhere, if the environment does not say."""
        if self._owner("compute_terminated") is None:
            return np.zeros(len(specs.leaves(achieved)[0]), bool)
        return self._call("compute_terminated", achieved, desired).astype(bool)

    @functools.cached_property
    def _layers(self) -> list[Any]:
        """Where the copies are in other processes, one more is made here to be asked."""
        found = list(layers(self._env))
        if isinstance(found[-1], gym.vector.AsyncVectorEnv):
            found.append(found[-1].env_fns[0])
        if callable(found[-1]):
            copy = found.pop()()
            weakref.finalize(self, copy.close)
            found += layers(copy)
        return found

    def _owner(self, method: str) -> int | None:
        return next((i for i, x in enumerate(self._layers) if hasattr(x, method)), None)

    def _call(
        self, method: str, achieved: specs.Nest, desired: specs.Nest
    ) -> np.ndarray:
        """The convention asks for a method that takes batches, but many take only one goal."""
        function: Callable[..., Any] = getattr(
            self._layers[self._owner(method) or 0], method
        )
        count = len(specs.leaves(achieved)[0])
        if self._takes_batches[method]:
            try:
                result = np.asarray(function(achieved, desired, np.full(count, {})))
                if result.shape == (count,):
                    return result
            except Exception:
                pass  # If it has another cause, the calls below raise it again.
            self._takes_batches[method] = False
        pairs = zip(specs.unbatch(achieved), specs.unbatch(desired))
        try:
            return np.array([function(*pair, {}) for pair in pairs]).reshape(count)
        except KeyError as error:
            raise errors.UserError(
                f"The environment's {method} reads info[{error}], and replay keeps no info. "
                "For hindsight, make that value a part of achieved_goal."
            ) from error
