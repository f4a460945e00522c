"""Builds the backend of a batched simulator, from an id or a factory."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from tfagents_lite import errors
from tfagents_lite.envs import construction, vector_results, vector_wrappers
from tfagents_lite.envs.backends.rounds import RoundsBackend
from tfagents_lite.envs.backends.vector import VectorBackend, can_reset_some

_LIMIT = "max_episode_steps"


def make_backend(
    source: str | Callable[..., Any],
    num_envs: int,
    kwargs: dict[str, Any],
    wrappers: Sequence[Callable[..., Any]],
    max_episode_steps: int | None,
    step_cap: int | None,
) -> VectorBackend:
    """The arguments are those of `make_env`."""
    source, kwargs, wrappers = construction.copied((source, kwargs, wrappers))
    if "num_envs" in kwargs:
        raise errors.UserError(
            "make_env.kwargs cannot set num_envs: bind Runner.num_envs instead."
        )
    creator = _creator_of(source) if isinstance(source, str) else source
    if not construction.takes(creator, "num_envs"):
        raise errors.UserError(
            f"With make_env.batched, {construction.name_of(creator)} is called with "
            "num_envs=, which it does not take. If it makes one environment, bind "
            "make_env.batched = False."
        )
    construction.check_arguments(creator, kwargs)
    if max_episode_steps and construction.takes(creator, _LIMIT):
        kwargs[_LIMIT] = max_episode_steps  # The backend sees that it is obeyed.
    if isinstance(source, str):
        spec = construction.look_up(source)
        if spec.max_episode_steps and not construction.takes(creator, _LIMIT):
            raise errors.UserError(
                f"{spec.id} is registered with a time limit, which Gymnasium passes to "
                f"{construction.name_of(creator)}. Give that the argument {_LIMIT}."
            )
        env = gym.make_vec(spec, num_envs, "vector_entry_point", **kwargs)
    else:
        env = source(num_envs=num_envs, **kwargs)
    _check_is_batched("With make_env.batched, the environment factory", env, num_envs)
    with contextlib.ExitStack() as unless_made:
        unless_made.callback(env.close)
        for wrapper in wrappers:
            env = vector_wrappers.apply(wrapper, env)
            _check_is_batched(
                "With make_env.batched, each of make_env.wrappers", env, num_envs
            )
        vector_results.autoreset_mode(env)  # It refuses one that does not say.
        construction.check_no_running_statistics(env)
        if max_episode_steps and _LIMIT not in kwargs and not can_reset_some(env):
            raise errors.UserError(
                f"make_env.{_LIMIT} cannot end an episode of {env.unwrapped}, which resets "
                f"its copies by itself. Give {construction.name_of(creator)} the argument "
                f"{_LIMIT}, and truncate episodes there."
            )
        unless_made.pop_all()
    env = vector_wrappers.InNumPy(env)
    if step_cap:
        return RoundsBackend(env, max_episode_steps, step_cap)
    return VectorBackend(env, max_episode_steps)


def _creator_of(env_id: str) -> Callable[..., Any]:
    creator: Any = construction.look_up(env_id).vector_entry_point
    if creator is None:
        raise errors.UserError(
            f"make_env.batched is True, but {env_id} is registered with no "
            "vector_entry_point. To step copies of it one by one, bind "
            "make_env.batched = False."
        )
    if isinstance(creator, str):
        return gym.envs.registration.load_env_creator(creator)
    return creator


def _check_is_batched(maker: str, env: Any, num_envs: int) -> None:
    if not isinstance(env, VectorEnv):
        raise errors.UserError(
            f"{maker} must return a gymnasium.vector.VectorEnv, not {env!r}."
        )
    for name in ("num_envs", "single_observation_space", "single_action_space"):
        if not hasattr(env, name):
            raise errors.UserError(
                f"{type(env.unwrapped).__name__} must set self.{name}, as every VectorEnv does."
            )
    if env.num_envs != num_envs:
        raise errors.UserError(
            f"{maker} must return {num_envs} copies when it is asked for that many, not "
            f"{env.num_envs}. Training, evaluation and `check` each ask for their own number."
        )
