"""Dopamine's `OutOfGraphPrioritizedReplayBuffer`. docs/agents/replay.md lists the differences."""

from collections.abc import Sequence
from typing import Any

import gin
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tfagents_lite.replay.circular_replay_buffer import (
    OutOfGraphReplayBuffer,
    ReplayElement,
    _require,
)
from tfagents_lite.replay.sum_tree import SumTree

__all__ = ["OutOfGraphPrioritizedReplayBuffer", "ReplayElement"]


@gin.configurable
class OutOfGraphPrioritizedReplayBuffer(OutOfGraphReplayBuffer):
    """Dopamine's prioritized replay, a subclass of `OutOfGraphReplayBuffer`.

    It samples in proportion to the `priority` that `add` requires, and applies no
    exponent. The last array of a batch, `sampling_probabilities`, holds the raw
    priorities.

    `help(OutOfGraphReplayBuffer)` describes the settings.
    """

    def __init__(
        self,
        observation_shape: tuple[int, ...],
        stack_size: int,
        replay_capacity: int,
        batch_size: int,
        update_horizon: int = 1,
        gamma: float = 0.99,
        max_sample_attempts: int = 1000,
        extra_storage_types: Sequence[ReplayElement] | None = None,
        observation_dtype: DTypeLike = np.uint8,
        terminal_dtype: DTypeLike = np.uint8,
        action_shape: tuple[int, ...] = (),
        action_dtype: DTypeLike = np.int32,
        reward_shape: tuple[int, ...] = (),
        reward_dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(
            observation_shape,
            stack_size,
            replay_capacity,
            batch_size,
            update_horizon,
            gamma,
            max_sample_attempts,
            extra_storage_types,
            observation_dtype,
            terminal_dtype,
            action_shape,
            action_dtype,
            reward_shape,
            reward_dtype,
        )
        self.sum_tree = SumTree(replay_capacity)

    def get_add_args_signature(self) -> list[ReplayElement]:
        return [
            *super().get_add_args_signature(),
            ReplayElement("priority", (), np.float32),
        ]

    def get_transition_elements(
        self, batch_size: int | None = None
    ) -> list[ReplayElement]:
        elements = super().get_transition_elements(batch_size)
        shape = elements[0].shape[:1]
        return [*elements, ReplayElement("sampling_probabilities", shape, np.float32)]

    def set_priority(self, indices: np.ndarray, priorities: ArrayLike) -> None:
        """Sets the priorities at these indices, which must be int32."""
        _check_indices(indices)
        self.sum_tree.set(indices, priorities)

    def get_priority(self, indices: np.ndarray) -> np.ndarray:
        """Returns the priorities at these indices, which must be int32."""
        _check_indices(indices)
        _require(indices.ndim > 0, "Indices must be an array.")
        return self.sum_tree.get(indices).astype(np.float32)

    def _check_row(self, row: dict[str, np.ndarray]) -> None:
        if not 0 <= row["priority"] < np.inf:
            raise ValueError(
                f"A priority must be finite and non-negative, not {row['priority']}."
            )

    def _write(self, row: dict[str, np.ndarray], is_padding: bool) -> int:
        self.sum_tree.set(self.cursor(), row["priority"])
        return super()._write(row, is_padding)

    def _column(self, name: str, rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        if name == "sampling_probabilities":
            return self.sum_tree.get(rows)
        return super()._column(name, rows, shape)

    def _draw(self, count: int, stratified: bool) -> np.ndarray:
        # Redraws are independent: a whole stratum may be invalid.
        if stratified:
            return self.sum_tree.stratified_sample(count)
        return self.sum_tree.find(np.random.random(count) * self.sum_tree.total())

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "sum_tree": self.sum_tree.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.sum_tree.restore(state["sum_tree"])


def _check_indices(indices: np.ndarray) -> None:
    dtype = np.asarray(indices).dtype
    _require(dtype == np.int32, f"Indices must be int32, not {dtype}.")
