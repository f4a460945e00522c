"""Looks through an environment's wrappers, and into Gymnasium's vectorisers."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym


def layers(env: Any) -> Iterator[Any]:
    """Yields the wrappers, outermost first, and then the environment.

    After a `SyncVectorEnv` come the layers of its first copy.
    """
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        yield from layers(env.envs[0])
