"""Chooses which stored steps go into a batch."""

from typing import Any

import gin
import numpy as np

from tfagents_lite import errors, schedules
from tfagents_lite.replay.storage import Storage
from tfagents_lite.replay.sum_tree import SumTree

_MAX_CHANGED = 256


class UniformSampler:
    """Draws every stored step equally often. It is also the interface of a sampler."""

    uses_priorities = False

    def __init__(self, storage: Storage, rng: np.random.Generator) -> None:
        self._storage = storage
        self._rng = rng

    def added(self, rows: np.ndarray, dropped: list[np.ndarray]) -> None:
        """Takes note of what `Storage.add` did."""

    def sample(
        self, batch_size: int, step: int, total_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns rows and their importance weights. The steps are for schedules."""
        storage = self._storage
        filled = storage.filled
        rows = self._rng.integers(filled, size=batch_size)
        while (misses := np.flatnonzero(~storage.is_step[rows])).size:
            rows[misses] = self._rng.integers(filled, size=misses.size)
        return rows, np.ones(batch_size, np.float32)

    def set_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        """Records new priorities for rows that hold steps."""

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass


@gin.configurable(denylist=["storage", "rng"])
class PrioritizedSampler(UniformSampler):
    """Proportional prioritized replay (arXiv:1511.05952), with Dopamine's defaults.

    An agent uses it if its `replay_scheme` is `'prioritized'`. Draws are stratified, and
    a new step enters with the largest priority so far.

    Args:
        storage: The replay's storage, which the replay gives.
        rng: The replay's random generator, which the replay gives.
        priority_exponent: A step is drawn in proportion to
            `(priority + 1e-10) ** priority_exponent`. At 0, all steps are equally likely.
        importance_exponent: A step's importance weight is its probability to the power of
            minus this, divided by the largest such weight in the batch. It is a number or
            a schedule. At 0, all weights are 1.
    """

    uses_priorities = True

    def __init__(
        self,
        storage: Storage,
        rng: np.random.Generator,
        priority_exponent: float = 0.5,
        importance_exponent: schedules.Schedule = 0.5,
    ) -> None:
        super().__init__(storage, rng)
        errors.check_numbers(0, priority_exponent=priority_exponent)
        schedules.check(importance_exponent=importance_exponent)
        self._priority_exponent = priority_exponent
        self.importance_exponent = importance_exponent
        self._tree = SumTree(storage.size, rng)
        self._changed: list[np.ndarray] = []  # Rows that the tree has yet to hear of.

    def added(self, rows: np.ndarray, dropped: list[np.ndarray]) -> None:
        self._changed += [rows, *dropped]
        if len(self._changed) > _MAX_CHANGED:
            self._catch_up()

    def sample(
        self, batch_size: int, step: int, total_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        self._catch_up()
        rows = self._tree.stratified_sample(batch_size)
        masses = self._tree.get(rows)
        exponent = schedules.value_at(self.importance_exponent, step, total_steps)
        return rows, ((masses.min() / masses) ** exponent).astype(np.float32)

    def set_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        if np.count_nonzero(priorities < 0):
            raise ValueError(
                f"A priority must not be negative: got {priorities.min()}."
            )
        self._catch_up()
        self._tree.set(rows, (priorities + 1e-10) ** self._priority_exponent)

    def state(self) -> dict[str, Any]:
        self._catch_up()
        return self._tree.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._changed.clear()
        self._tree.restore(state)

    def _catch_up(self) -> None:
        """Gives new steps the largest weight and dropped rows none, in one call."""
        if self._changed:
            rows = np.concatenate(self._changed)
            self._changed = []
            largest = self._tree.max_recorded_priority
            self._tree.set(rows, self._storage.is_step[rows] * largest)
