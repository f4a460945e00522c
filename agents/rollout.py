"""The steps that PPO has collected since its last update."""

from typing import Any

import numpy as np

from tfagents_lite import specs
from tfagents_lite.networks.preprocessing import merge_moments


class Rollout:
    """Arrays [T, N, ...] for T steps of N environments, of which `size` steps are filled.

    Attributes:
        observation: Stacked, and not normalised.
        action: Raw, and not clipped.
        last_value: Where an episode was truncated, the value of its last observation.
        memory: [T / sequence_length, N, M]: what the actor held as each sequence began.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        shape: tuple[int, int],
        sequence_length: int,
        action_size: int,
        memory_size: int,
    ) -> None:
        self.size = 0
        self.observation = spec.blank_stack(*shape)
        self.action = np.zeros((*shape, action_size), np.float32)
        self.first, self.terminated, self.truncated = np.zeros((3, *shape), bool)
        self.log_prob, self.value, self.reward, self.last_value = np.zeros(
            (4, *shape), np.float32
        )
        self.memory = np.zeros(
            (shape[0] // sequence_length, shape[1], memory_size), np.float32
        )
        self._sequence_length = sequence_length

    def sequences(self, array: np.ndarray) -> np.ndarray:
        """Cuts [T, N, ...] into [sequences, sequence_length, ...], in the order of `memory`."""
        cut = array.reshape(-1, self._sequence_length, *array.shape[1:]).swapaxes(1, 2)
        return cut.reshape(-1, self._sequence_length, *array.shape[2:])

    def state(self) -> dict[str, Any]:
        return {"size": self.size, "arrays": [array.copy() for array in self._filled()]}

    def restore(self, state: dict[str, Any]) -> None:
        self.size = state["size"]
        for array, saved in zip(self._filled(), state["arrays"], strict=True):
            array[:] = saved

    def _filled(self) -> list[np.ndarray]:
        arrays = [
            *specs.leaves(self.observation),
            *(self.action, self.first, self.terminated, self.truncated),
            *(self.log_prob, self.value, self.reward, self.last_value),
        ]
        begun = -(-self.size // self._sequence_length)
        return [array[: self.size] for array in arrays] + [self.memory[:begun]]


class RewardScaler:
    """Divides rewards by the running deviation of the discounted return."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        self._gamma = gamma
        self._returns = np.zeros(num_envs)
        self._moments = (0.0, 0.0, 1.0)

    def scale(self, reward: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Takes in a rollout's rewards [T, N], and returns them scaled and within +-10."""
        returns = np.zeros(reward.shape)
        for t in range(len(reward)):
            self._returns = returns[t] = (
                self._gamma * self._returns * ~first[t] + reward[t]
            )
        self._moments = merge_moments(*self._moments, returns.reshape(-1))
        return np.clip(reward / np.sqrt(self._moments[2] + 1e-8), -10, 10)

    def state(self) -> dict[str, Any]:
        return {"returns": self._returns, "moments": self._moments}

    def restore(self, state: dict[str, Any]) -> None:
        self._returns, self._moments = state["returns"], tuple(state["moments"])
