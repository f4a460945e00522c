"""Wrappers for `make_env.wrappers`: ours, and Gymnasium's under their own names."""

import logging
from collections.abc import Mapping
from typing import Any

import gin
import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs import masks

_log = logging.getLogger(__name__)

_MASK_METHOD = "action_masks"


class ActionMaskWrapper(gym.Wrapper):
    """Adds the 'action_mask' that agents look for to the observation.

    An observation that is not a Dict moves to the key 'observation'.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.size = masks.count_choices(specs.nest_of(env.action_space))
        if not self.size:
            raise errors.UserError(
                f"{type(self).__name__} needs Discrete or MultiDiscrete actions, not "
                f"{env.action_space}."
            )
        self._is_dict = isinstance(env.observation_space, gym.spaces.Dict)
        self.observation_space = gym.spaces.Dict(
            self.with_mask(env.observation_space, gym.spaces.MultiBinary(self.size))
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.with_mask(observation, self._mask(info, terminated=False)), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = self.with_mask(observation, self._mask(info, terminated))
        return observation, reward, terminated, truncated, info

    def find(self, info: Mapping[str, Any], terminated: bool) -> Any:
        """Returns the environment's mask. After a termination, it may return None."""
        raise NotImplementedError

    def _mask(self, info: dict[str, Any], terminated: bool) -> np.ndarray:
        mask = self.find(info, terminated)
        if mask is None and terminated:
            return np.ones(self.size, np.int8)
        flat = masks.flatten(mask, self.action_space)
        if flat.dtype.kind not in "biuf" or len(flat) != self.size:
            raise errors.UserError(
                f"{type(self).__name__} found the mask {mask!r}, but {self.action_space} "
                f"needs a 0 or a 1 for each of its {self.size} discrete choices."
            )
        return (flat != 0).astype(np.int8)

    def with_mask(self, observation: Any, mask: Any) -> dict[str, Any]:
        fields = dict(observation) if self._is_dict else {"observation": observation}
        return {**fields, specs.ACTION_MASK: mask}


@gin.configurable(denylist=["env"])
class ActionMaskFromInfo(ActionMaskWrapper):
    """A wrapper that copies the action mask from `info` into the observation.

    The observation becomes a Dict with the key `'action_mask'`. If it was not a Dict, it
    moves to the key `'observation'`.

    Args:
        env: The environment to wrap, which `make_env` gives.
        key: The key of `info` that holds the mask.
    """

    def __init__(self, env: gym.Env, key: str = "action_mask") -> None:
        super().__init__(env)
        self._key = key

    def find(self, info: Mapping[str, Any], terminated: bool) -> Any:
        info = info or {}
        if self._key not in info and not terminated:
            raise errors.UserError(
                f"The environment's info has no '{self._key}', only {list(info)}. "
                "Bind ActionMaskFromInfo.key."
            )
        return info.get(self._key)


@gin.configurable(denylist=["env"])
class ActionMaskFromMethod(ActionMaskWrapper):
    """A wrapper that asks a method of the environment for the action mask, as sb3-contrib does.

    It changes the observation as `ActionMaskFromInfo` does.

    Args:
        env: The environment to wrap, which `make_env` gives.
        method: The name of the method that returns the mask.
    """

    def __init__(self, env: gym.Env, method: str = _MASK_METHOD) -> None:
        super().__init__(env)
        if not env.has_wrapper_attr(method):
            raise errors.UserError(
                f"{env.unwrapped} has no method '{method}'. Bind "
                "ActionMaskFromMethod.method."
            )
        self._method = env.get_wrapper_attr(method)

    def find(self, info: Mapping[str, Any], terminated: bool) -> Any:
        return None if terminated else self._method()


def warn_of_unread_mask(env: gym.Env, info: Mapping[str, Any]) -> bool:
    """Warns, and returns True, if the environment has a mask that agents will not see."""
    if specs.ACTION_MASK in specs.children(env.observation_space):
        return False
    if not masks.count_choices(specs.nest_of(env.action_space)):
        return False
    if env.has_wrapper_attr(_MASK_METHOD):
        source = f"{_MASK_METHOD}()"
        fix = "[@ActionMaskFromMethod]"
    elif specs.ACTION_MASK in info:
        source = f"info['{specs.ACTION_MASK}']"
        fix = "[@ActionMaskFromInfo]"
    elif _MASK_METHOD in info:
        source = f"info['{_MASK_METHOD}']"
        fix = f"[@ActionMaskFromInfo] and ActionMaskFromInfo.key = '{_MASK_METHOD}'"
    else:
        return False
    _log.warning(
        "Nothing reads the environment's %s, so illegal actions will be sent. Bind "
        "make_env.wrappers = %s.",
        source,
        fix,
    )
    return True


for _name in (
    "AddRenderObservation",
    "ClipReward",
    "FilterObservation",
    "FlattenObservation",
    "GrayscaleObservation",
    "RepeatAction",
    "RescaleAction",
    "ResizeObservation",
    "TimeAwareObservation",
):
    gin.external_configurable(getattr(gym.wrappers, _name), module="gymnasium.wrappers")
