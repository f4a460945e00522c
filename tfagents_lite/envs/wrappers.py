"""Wrappers for `make_env.wrappers`: ours, and Gymnasium's under their own names."""

from typing import Any

import gin
import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs


@gin.configurable(denylist=["env"])
class ActionMaskFromInfo(gym.Wrapper):
    """Moves `info[key]` to the observation's 'action_mask', where agents look for it.

    An observation that is not a Dict moves to the key 'observation'.
    """

    def __init__(self, env: gym.Env, key: str = "action_mask") -> None:
        super().__init__(env)
        actions = env.action_space
        if not isinstance(actions, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            raise errors.UserError(
                f"ActionMaskFromInfo needs Discrete or MultiDiscrete actions, not {actions}."
            )
        self._key, self._size = key, gym.spaces.flatdim(actions)
        self._is_dict = isinstance(env.observation_space, gym.spaces.Dict)
        self.observation_space = gym.spaces.Dict(
            self._with_mask(env.observation_space, gym.spaces.MultiBinary(self._size))
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, self._mask(info, needed=True)), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self._with_mask(observation, self._mask(info, not terminated))
        return observation, reward, terminated, truncated, info

    def _with_mask(self, observation: Any, mask: Any) -> dict[str, Any]:
        fields = (
            observation.items() if self._is_dict else [("observation", observation)]
        )
        return {**dict(fields), specs.ACTION_MASK: mask}

    def _mask(self, info: dict[str, Any], needed: bool) -> np.ndarray:
        if self._key in info:
            return np.hstack(info[self._key]).astype(np.int8)
        if needed:
            raise errors.UserError(
                f"The environment's info has no '{self._key}', only {sorted(info)}. "
                "Bind ActionMaskFromInfo.key."
            )
        return np.ones(self._size, np.int8)


for _name in (
    "ClipReward",
    "FilterObservation",
    "FlattenObservation",
    "GrayscaleObservation",
    "RescaleAction",
    "ResizeObservation",
    "TimeAwareObservation",
):
    gin.external_configurable(getattr(gym.wrappers, _name), module="gymnasium.wrappers")
