"""Gives `make_env.wrappers` their batched form, and a simulator's arrays NumPy's."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from tfagents_lite import errors, specs
from tfagents_lite.envs import infos, masks, results, vector_results, wrappers

# Gymnasium applies a wrapper of one of these kinds to each copy in turn.
_VECTORIZERS: dict[type, Any] = {
    gym.wrappers.TransformObservation: gym.wrappers.vector.VectorizeTransformObservation,
    gym.wrappers.TransformAction: gym.wrappers.vector.VectorizeTransformAction,
    gym.wrappers.TransformReward: gym.wrappers.vector.VectorizeTransformReward,
}
_WRITTEN_FOR_NUMPY = "gymnasium.wrappers.vector.vectorize_"
_ADVICE = "Give a gymnasium.vector.VectorWrapper, or bind make_env.batched = False."


def apply(wrapper: Callable[..., Any], env: VectorEnv) -> Any:
    """Wraps a batched simulator, or refuses a wrapper that has no batched form."""
    kind: Any = wrapper
    while isinstance(kind, functools.partial):
        kind = kind.func
    if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
        is_numpys = getattr(kind, "__module__", "").startswith(_WRITTEN_FOR_NUMPY)
        return _apply_batched(wrapper, _Copies(InNumPy(env) if is_numpys else env))
    if issubclass(kind, wrappers.ActionMaskWrapper):
        return _WithActionMask(InNumPy(env), wrapper)
    reason = "has no batched form"
    for base, vectorize in _VECTORIZERS.items():
        if issubclass(kind, base):
            try:
                return vectorize(_Copies(InNumPy(env)), wrapper)
            except ValueError as error:
                reason = f"Gymnasium cannot apply to this simulator ({error})"
    raise errors.UserError(
        f"make_env.wrappers has {kind.__name__}, which wraps one environment and {reason}. "
        f"{_ADVICE}"
    )


def _apply_batched(wrapper: Callable[..., Any], env: "_Copies") -> Any:
    try:
        wrapped = wrapper(env)
    except TypeError as error:
        if "gymnasium.Env" not in str(error):
            raise
        problem = "One of make_env.wrappers wraps one environment."
        raise errors.UserError(f"{problem} {_ADVICE}") from error
    is_same_step = env.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
    if is_same_step and isinstance(wrapped, VectorWrapper):
        return _LastObservationCheck(wrapped, env)
    return wrapped


class OneCopy(gym.Env):
    """Shows a simulator's spaces and methods to code that expects one environment."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space

    def has_wrapper_attr(self, name: str) -> bool:
        return self.get_wrapper_attr(name) is not None

    def get_wrapper_attr(self, name: str) -> Any:
        env: Any = self._env
        while isinstance(env, VectorWrapper) and not hasattr(env, name):
            env = env.env
        if isinstance(env, gym.vector.SyncVectorEnv) and env.envs[0].has_wrapper_attr(
            name
        ):
            return lambda: np.fromiter(env.call(name), object)
        return getattr(env, name, None)

    def __str__(self) -> str:
        return str(self._env.unwrapped)


class InNumPy(VectorWrapper):
    """Adds Gymnasium's `ArrayConversion`, if the first reset gives another framework's arrays."""

    _has_looked = False

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        if self._has_looked or not isinstance(result, tuple):
            return result
        self._has_looked = True
        for array in specs.leaves(result[0]):
            if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
                compat = errors.import_extra("array_api_compat", "array-api")
                from gymnasium.wrappers.array_conversion import array_conversion

                self.env = gym.wrappers.vector.ArrayConversion(
                    self.env, compat.array_namespace(array), np, compat.device(array)
                )
                return array_conversion(result, np)
        return result


class _Copies(VectorWrapper):
    """Gives a wrapper arrays of its own, and rewards as floats. Gymnasium's write into them.

    Attributes:
        shown: The last step's observation, its 'final_obs', and a copy of that.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        # A simulator need only have the spaces of one copy.
        self.observation_space = batch_space(env.single_observation_space, env.num_envs)
        self.action_space = batch_space(env.single_action_space, env.num_envs)

    def reset(self, **arguments: Any) -> Any:
        observation, info = _of_length(self.env.reset(**arguments), "reset", 2)
        return _copied(observation), info

    def step(self, actions: Any) -> Any:
        observation, reward, *flags, info = _of_length(
            self.env.step(actions), "step", 5
        )
        final = info.get(vector_results.FINAL_OBSERVATION)
        self.shown = (observation, final, _copied(final))
        if isinstance(reward, np.ndarray) and reward.dtype.kind in "biuf":
            reward = reward.astype(np.float64)
        return _copied(observation), reward, *flags, info

    def __getattr__(self, name: str) -> Any:
        """The wrapper was written for what lies below."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)


class _LastObservationCheck(VectorWrapper):
    """Refuses a wrapper that changes observations, but not those in 'final_obs'."""

    def __init__(self, wrapped: VectorWrapper, below: _Copies) -> None:
        super().__init__(wrapped)
        self._below: _Copies | None = (
            below  # None once it has changed a last observation.
        )
        self._changes_observations = False

    def step(self, actions: Any) -> Any:
        result = observation, _, terminated, truncated, info = self.env.step(actions)
        if self._below is None:
            return result
        given, final_given, final_before = self._below.shown
        self._changes_observations |= not _are_equal(observation, given)
        final = info.get(vector_results.FINAL_OBSERVATION)
        if final is not final_given or not _are_equal(final, final_before):
            self._below = None
        elif self._changes_observations and np.any([terminated, truncated]):
            raise errors.UserError(
                f"{type(self.env).__name__} changes the observations, but not those in "
                "info['final_obs']. Under AutoresetMode.SAME_STEP it must change both, "
                "since a time limit bootstraps from the second."
            )
        return result


def _of_length(result: Any, method: str, length: int) -> Any:
    results.check_form(result, method, length)
    return result


def _copied(nest: specs.Nest) -> specs.Nest:
    return specs.map_nest(
        lambda x: copy.deepcopy(x) if isinstance(x, np.ndarray) else x, nest
    )


def _are_equal(one: Any, other: Any) -> bool:
    one, other = (
        list(x) if vector_results.is_one_by_one(x) else x for x in (one, other)
    )
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True


class _WithActionMask(VectorWrapper):
    """The batched form of `ActionMaskFromInfo` and `ActionMaskFromMethod`."""

    def __init__(self, env: VectorEnv, make_single: Callable[..., Any]) -> None:
        super().__init__(env)
        self._single: wrappers.ActionMaskWrapper = make_single(OneCopy(env))
        self.single_observation_space = self._single.observation_space
        self.observation_space = batch_space(
            self.single_observation_space, env.num_envs
        )
        self._same_step = vector_results.autoreset_mode(env) is AutoresetMode.SAME_STEP
        if self._same_step and isinstance(self._single, wrappers.ActionMaskFromMethod):
            raise errors.UserError(
                "ActionMaskFromMethod cannot see an episode's last mask under "
                "AutoresetMode.SAME_STEP. Put the mask into the observation."
            )

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        return self._single.with_mask(observation, self._masks(info, False)), info

    def step(self, actions: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        mask = self._masks(info, not self._same_step and np.all(terminated))
        if self._same_step and vector_results.FINAL_OBSERVATION in info:
            final = self._final(info, not np.any(truncated))
            info = {**info, vector_results.FINAL_OBSERVATION: final}
        observation = self._single.with_mask(observation, mask)
        return observation, reward, terminated, truncated, info

    def _final(self, info: Mapping[str, Any], terminated: bool) -> Any:
        final = info[vector_results.FINAL_OBSERVATION]
        if infos.FINAL not in info and not terminated:
            raise errors.UserError(
                f"Under AutoresetMode.SAME_STEP, info['{infos.FINAL}'] must hold the mask "
                "of a truncated episode's last observation."
            )
        mask = self._masks(info.get(infos.FINAL, {}), terminated)
        if not vector_results.is_one_by_one(final):
            return self._single.with_mask(final, mask)
        final = final.copy()
        for row in np.flatnonzero([item is not None for item in final]):
            final[row] = self._single.with_mask(final[row], mask[row])
        return final

    def _masks(self, info: Mapping[str, Any], terminated: Any) -> np.ndarray:
        """A row that has none, as after a termination, gets a mask that allows nothing."""
        shape = (self.num_envs, self._single.size)
        found = self._single.find(info, bool(terminated))
        if found is None:
            return np.zeros(shape, np.int8)
        if vector_results.is_one_by_one(found):
            found = [
                np.zeros(shape[1])
                if mask is None
                else masks.flatten(mask, self._single.action_space)
                for mask in found
            ]
        if isinstance(found, list):  # Its items are rows, and not parts of the action.
            found = results.as_array(found)
        flat = masks.flatten(found, self.single_action_space, batched=True)
        if flat.dtype.kind not in "biuf" or flat.shape != shape:
            raise errors.UserError(
                f"{type(self._single).__name__} found masks of shape {flat.shape}, but "
                f"{self.num_envs} copies of {self.single_action_space} need {shape}."
            )
        return (flat != 0).astype(np.int8)
