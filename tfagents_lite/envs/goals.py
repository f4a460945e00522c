"""Asks an environment what a step would have earned, had it had another goal.

The convention is that of Gymnasium-Robotics.
"""

import functools
import inspect
import weakref
from typing import Any

import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs.layers import layers

_REWARD, _TERMINATED = _METHODS = ("compute_reward", "compute_terminated")


class _NoInfo(dict):
    """An empty info that refuses to be read, since a default would give a wrong result."""

    def __missing__(self, key: str, *default: Any) -> Any:
        raise errors.UserError(
            f"The environment reads info[{key!r}] to judge a goal, and replay keeps no info. "
            "For hindsight, make that value a part of achieved_goal."
        )

    get = __missing__  # type: ignore[assignment]


class Goals:
    """Calls `compute_reward` and `compute_terminated`, on batches of goals [B, ...].

    Args:
        env: The environment, or where it is in other processes, what makes a copy of it.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._takes_batches = dict.fromkeys(_METHODS, True)

    def check(self) -> None:
        if self._owner(_REWARD) is None:
            raise errors.UserError(
                "Hindsight needs the environment's compute_reward(achieved_goal, "
                f"desired_goal, info), and {self._layers[-1]} has none."
            )
        for method in _METHODS:
            try:
                if self._owner(method) is not None:
                    inspect.signature(self._method(method)).bind(None, None, None)
            except TypeError:
                raise errors.UserError(
                    f"{method} must take the arguments (achieved_goal, desired_goal, info)."
                ) from None

    def reward(self, achieved: specs.Nest, desired: specs.Nest) -> np.ndarray:
        """Returns the rewards [B] that the outermost wrapper would have given."""
        reward = self._call(_REWARD, achieved, desired).astype(float)
        for wrapper in reversed(self._layers[: self._owner(_REWARD)]):
            if isinstance(wrapper, gym.RewardWrapper):
                reward = np.array([wrapper.reward(x) for x in reward], float)
            elif isinstance(wrapper, gym.vector.VectorRewardWrapper):
                reward = np.asarray(wrapper.rewards(reward), float)
        return reward

    def terminated(self, achieved: specs.Nest, desired: specs.Nest) -> np.ndarray:
        """Returns where the goal ends the episode: nowhere, if the environment does not say."""
        if self._owner(_TERMINATED) is None:
            return np.zeros(len(specs.leaves(achieved)[0]), bool)
        return self._call(_TERMINATED, achieved, desired).astype(bool)

    @functools.cached_property
    def _layers(self) -> list[Any]:
        """Where the copies are in other processes, one more is made here to be asked."""
        found = list(layers(self._env))
        if isinstance(found[-1], gym.vector.AsyncVectorEnv):
            found.append(found[-1].env_fns[0])
        if callable(found[-1]):
            copy = found.pop()()
            weakref.finalize(self, copy.close)
            copy.reset(seed=0)
            found += layers(copy)
        return found

    def _owner(self, method: str) -> int | None:
        return next((i for i, x in enumerate(self._layers) if hasattr(x, method)), None)

    def _method(self, method: str) -> Any:
        return getattr(self._layers[self._owner(method) or 0], method)

    def _call(
        self, method: str, achieved: specs.Nest, desired: specs.Nest
    ) -> np.ndarray:
        """The convention asks for a method that takes batches, but many take only one goal."""
        function = self._method(method)
        count = len(specs.leaves(achieved)[0])
        if self._takes_batches[method]:
            try:
                infos = np.full(count, _NoInfo())
                result = np.asarray(function(achieved, desired, infos))
                if result.shape == (count,):
                    return result
            except Exception:
                pass  # If it has another cause, the calls below raise it again.
            self._takes_batches[method] = False
        pairs = zip(specs.unbatch(achieved), specs.unbatch(desired))
        result = np.array([function(*pair, _NoInfo()) for pair in pairs])
        if result.size != count:
            raise errors.UserError(
                f"{method} must give one number for a goal, not the shape {result.shape[1:]}. "
                "If a wrapper stacks observations, use make_env.stack_size instead."
            )
        return result.reshape(count)
