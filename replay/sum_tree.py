"""A sum tree that is updated and searched a batch at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfagents_lite import errors

_FAN_OUT = 32  # NumPy pays per call, so a wide, shallow tree beats a binary one.
_MAX_ROOTS = 1024  # One running sum of this many costs less than two more levels.
_MAX_PENDING = 1024


class SumTree:
    """Non-negative float64 weights, searched as their cumulative sum would be.

    Parents are always recomputed from their children, so rounding errors never build up
    and the tree is a function of its leaves alone. It has no single root: a search starts
    in the running sum of its top level.
    """

    def __init__(self, capacity: int, rng: np.random.Generator | None = None) -> None:
        errors.check_integers(1, capacity=capacity)
        self.max_recorded_priority = 1.0
        self._rng = rng
        self._levels: list[np.ndarray] = []  # Each [parents, _FAN_OUT]; leaves first.
        size = capacity
        while not self._levels or size > _MAX_ROOTS:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
        self._roots = np.zeros(size)
        self._root_edges = np.zeros(size + 1)  # Their running sum, from 0.
        self._parents = [level.reshape(-1) for level in self._levels[1:]] + [
            self._roots
        ]
        self._leaves = self._levels[0].reshape(-1)[:capacity]
        self._pending: list[np.ndarray] = []  # Leaves whose parents are out of date.

    def get(self, node_index: ArrayLike) -> np.ndarray:
        return self._leaves[np.asarray(node_index)]

    def set(self, node_index: ArrayLike, value: ArrayLike) -> None:
        """Sets one weight or many. Of repeated indices, the last wins."""
        values = np.asarray(value, np.float64)
        if not values.size:
            return
        # These are quicker than `max` and `min`, and find a NaN as they do.
        largest = values.item(values.argmax())
        if not (values.item(values.argmin()) >= 0 and largest < np.inf):
            bad = values[~((values >= 0) & (values < np.inf))][0]
            raise ValueError(f"A priority must be finite and non-negative, not {bad}.")
        indices = np.array(node_index)
        self._leaves[indices] = values
        self.max_recorded_priority = max(self.max_recorded_priority, largest)
        self._pending.append(indices.reshape(-1))
        if len(self._pending) > _MAX_PENDING:
            self._refresh()

    def total(self) -> float:
        self._refresh()
        return self._root_edges.item(-1)

    def find(self, masses: ArrayLike) -> np.ndarray:
        """Returns, for each mass in [0, total), the leaf whose interval holds it."""
        # At each level, rounding must not carry a mass past the last node with any weight.
        remaining = np.minimum(
            masses, math.nextafter(self.total(), 0), dtype=np.float64
        )
        nodes = self._root_edges[1:-1].searchsorted(remaining, "right")
        remaining -= self._root_edges[nodes]
        edges = np.zeros((len(nodes), _FAN_OUT + 1))
        starts = np.arange(0, edges.size, _FAN_OUT + 1)
        for level in reversed(self._levels):
            np.add.accumulate(level.take(nodes, axis=0), axis=1, out=edges[:, 1:])
            remaining = np.minimum(remaining, np.nextafter(edges[:, -1], 0))
            child = (edges[:, 1:] > remaining[:, None]).argmax(axis=1)
            remaining -= edges.take(starts + child)
            nodes = nodes * _FAN_OUT + child
        return nodes

    def sample(self, query_value: float | None = None) -> int:
        """Returns the leaf at a fraction of the total weight, by default a random one."""
        fraction = self._generator.random() if query_value is None else query_value
        if not 0 <= fraction <= 1:
            raise ValueError(f"query_value must be in [0, 1], not {query_value}.")
        return int(self.find([fraction * self._nonzero_total()])[0])

    def stratified_sample(self, batch_size: int) -> np.ndarray:
        """Draws one leaf from each of `batch_size` equal slices of the total weight."""
        fractions = (
            np.arange(batch_size) + self._generator.random(batch_size)
        ) / batch_size
        return self.find(fractions * self._nonzero_total())

    def state(self) -> dict[str, ArrayLike]:
        leaves = self._leaves[: np.flatnonzero(self._leaves).max(initial=-1) + 1]
        return {"leaves": leaves.copy(), "max": self.max_recorded_priority}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        used = len(state["leaves"])
        self._leaves[:used] = state["leaves"]
        self._leaves[used:] = 0
        self._pending = [np.arange(0, len(self._leaves), _FAN_OUT)]
        self.max_recorded_priority = float(state["max"])

    @property
    def _generator(self) -> Any:
        return self._rng or np.random  # Dopamine's callers seed the global generator.

    def _nonzero_total(self) -> float:
        if (total := self.total()) == 0:
            raise ValueError(
                "Cannot sample from an empty sum tree: every priority is 0."
            )
        return total

    def _refresh(self) -> None:
        if not self._pending:
            return
        nodes = np.concatenate(self._pending) % len(self._leaves)
        self._pending = []
        for level, parents in zip(self._levels, self._parents):
            # After a long fill, gathering each leaf's siblings would take far more memory.
            is_most = len(nodes) > len(level)
            nodes = np.arange(len(level)) if is_most else nodes // _FAN_OUT
            parents[nodes] = np.add.reduce(level.take(nodes, axis=0), axis=1)
        np.add.accumulate(self._roots, out=self._root_edges[1:])
