"""What making single and batched environments share: ids, arguments and refusals."""

import copy
import functools
import importlib
import inspect
from typing import Any

import gymnasium as gym
import numpy as np

from tfagents_lite import errors
from tfagents_lite.envs.layers import layers

_NORMALIZERS = {
    gym.wrappers.NormalizeObservation: "normalize_observations",
    gym.wrappers.NormalizeReward: "normalize_rewards",
    gym.wrappers.vector.NormalizeObservation: "normalize_observations",
    gym.wrappers.vector.NormalizeReward: "normalize_rewards",
}


def copied(value: Any) -> Any:
    """Returns arguments that a constructor can change without the next one seeing it."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if type(value) is functools.partial:
        return functools.partial(
            value.func, *copied(value.args), **copied(value.keywords)
        )
    is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
    # Copies of a generator would all draw the same numbers.
    if is_read_only or callable(value) or isinstance(value, np.random.Generator):
        return value
    try:
        return copy.deepcopy(value)
    except Exception:  # A lock, a file or a connection.
        return value


def check_no_running_statistics(env: Any) -> None:
    for layer in layers(env):
        for wrapper, setting in _NORMALIZERS.items():
            if isinstance(layer, wrapper) and layer.update_running_mean:  # type: ignore[attr-defined]
                raise errors.UserError(
                    f"{type(layer).__name__} keeps running statistics in each copy of the "
                    "environment, so evaluation, a resume and a loaded policy would each "
                    f"see other values than training did. Remove it, and bind the agent's "
                    f"{setting} to True: those statistics are saved with the weights."
                )


def name_of(creator: Any) -> str:
    return getattr(creator, "__name__", "The environment factory")


def takes(creator: Any, keyword: str) -> bool:
    try:
        inspect.signature(creator).bind_partial(**{keyword: None})
    except TypeError:
        return False
    return True


def check_arguments(creator: Any, kwargs: dict[str, Any]) -> None:
    try:
        inspect.signature(creator).bind_partial(**kwargs)
    except TypeError as error:
        raise errors.UserError(
            f"{name_of(creator)} {error}. Its arguments are those of make_env.kwargs, and for "
            "`play` it must also take a render_mode."
        ) from None


def look_up(env_id: str) -> gym.envs.registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # The module is there, and one of its own imports failed.
            raise errors.UserError(
                f"Cannot make '{env_id}'. {errors.no_module(module)}"
            ) from None
    _register_extras(name)
    versions = [s for s in gym.registry.values() if s.id.rpartition("-v")[0] == name]
    if name in gym.registry:
        return gym.registry[name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    advice = errors.suggestion(name, gym.registry)
    if module:
        advice += (
            f" To add it, {module} must call gymnasium.register({name!r}, ItsClass)."
        )
    raise errors.UserError(f"Unknown environment '{name}'.{advice}")


def _register_extras(name: str) -> None:
    """Adds the ids of MiniGrid or MinAtar, which Gymnasium does not find by itself."""
    if name in gym.registry:
        return
    if name.startswith("MiniGrid-"):
        errors.import_extra("minigrid", "minigrid")
    if name.startswith("MinAtar/") and "MinAtar/Breakout-v0" not in gym.registry:
        errors.import_extra("minatar.gym", "minatar").register_envs()
