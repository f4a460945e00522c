"""Environments that the package registers with Gymnasium."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

_POSITIONS = np.array([1, 0, 1, 0], np.float32)


class CartPoleNoVelocity(CartPoleEnv):
    """CartPole with both velocities shown as zero, so that balancing needs memory."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation * _POSITIONS, info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *rest = super().step(action)
        return observation * _POSITIONS, *rest
