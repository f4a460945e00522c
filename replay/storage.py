"""Rings of rows, one ring for each environment, that hold every frame once."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfagents_lite import errors, specs


@contextlib.contextmanager
def reserving(capacity: int, row_bytes: int) -> Iterator[None]:
    """Surrounds the allocation of a replay, and refuses one that is far too large.

    Zeroed pages cost no memory until they are written, and a run may reserve twice the
    rows that it is likely to write. So only half of them must fit.
    """
    errors.check_integers(1, capacity=capacity)
    size = int(capacity) * row_bytes
    what = f"a replay of {capacity:,} frames"
    errors.check_memory(f"Half of {what}", size // 2, "Lower its capacity.")
    try:
        yield
    except MemoryError:
        raise errors.UserError(
            f"The system cannot reserve {errors.bytes_text(size)} for {what}. Lower its "
            "capacity."
        ) from None


class Storage:
    """Columns of `num_envs * ring_size` rows.

    A row holds an observation and, once an action has been taken from it, that step. So an
    episode's last observation, and the newest one, are rows that hold no step; a walk
    forward stops there and never leaves its episode.

    A row's *key* is `count * num_envs + env`, where `count` rows of that environment came
    before it. Keys never repeat, and the next row of a ring is `num_envs` keys on.

    Attributes:
        columns: Every stored array by name, nests flattened.
        is_step: Which rows hold a step whose whole stack is still stored.
        newest_keys: The key of each environment's last row.
        needs_first: Which environments have no episode open.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        capacity: int,
        num_envs: int,
        extras: Mapping[str, np.ndarray],
    ) -> None:
        self.num_envs = num_envs
        self.ring_size = capacity // num_envs
        if self.ring_size <= spec.stack_size:
            raise errors.UserError(
                f"A replay capacity of {capacity} is too small: {num_envs} environment(s) "
                f"with stacks of {spec.stack_size} need {num_envs * (spec.stack_size + 1)}."
            )
        self._distances = np.arange(spec.stack_size)
        self._following = self._distances * num_envs
        size = self.size = self.ring_size * num_envs
        # The reward, the flag of termination and the age take 9 bytes.
        self.row_bytes = spec.step_bytes + sum(v.nbytes for v in extras.values()) + 9
        with reserving(capacity, self.row_bytes):
            self.observation = specs.zeros(spec.observation_space, size)
            self.action = specs.zeros(spec.action_space, size)
            self.extras = {
                k: np.zeros((size, *v.shape), v.dtype) for k, v in extras.items()
            }
            self.reward = np.zeros(size, np.float32)
            self.terminated = np.zeros(size, bool)
            self.age = np.zeros(size, np.int32)  # Steps since the episode began.
            self.is_step = np.zeros(size, bool)
        self.columns = {
            **specs.named_leaves("observation", self.observation),
            **specs.named_leaves("action", self.action),
            **specs.named_leaves("extras", self.extras),
            "reward": self.reward,
            "terminated": self.terminated,
            "age": self.age,
        }
        self._envs = np.arange(num_envs)
        self.newest_keys = self._envs - num_envs
        self.needs_first = np.ones(num_envs, bool)
        self._taken_keys = self.newest_keys.copy()  # As of the last `take_written`.

    @property
    def counts(self) -> np.ndarray:
        """How many rows each environment has ever written."""
        return self.newest_keys // self.num_envs + 1

    @property
    def filled(self) -> int:
        """No row from this one on has been written."""
        count = _largest(self.newest_keys) // self.num_envs + 1
        return min(self.size, count * self.num_envs)

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """Returns where keys are stored. Rings are interleaved, so they fill together."""
        return keys % self.size

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """Returns the keys that written rows hold now."""
        newest = self.newest_keys[rows % self.num_envs]
        return newest - (newest - rows) % self.size

    def later(self, rows: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """Returns the rows that are `steps` on in the same rings."""
        return self.rows(rows + steps * self.num_envs)

    def steps_from(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns `count` rows [B, count] from each on, and which are steps of its episode."""
        ahead = self.later(rows[:, None], np.arange(count))
        return ahead, np.logical_and.accumulate(self.is_step[ahead], axis=1)

    def steps_left(self, rows: np.ndarray) -> np.ndarray:
        """Returns how many stored steps each row's episode has, from that row on."""
        newest = self.newest_keys[rows % self.num_envs]
        stored = (newest - rows) % self.size // self.num_envs
        ages = self.age[rows]

        def reaches(steps: Any) -> np.ndarray:
            later_ages = self.age[self.later(rows, steps)]
            return (steps <= stored) & (later_ages == ages + steps)

        stride = 64
        while reaches(stride).any():
            stride *= 2
        left = np.zeros_like(rows)
        while stride := stride // 2:  # A binary search.
            left += stride * reaches(left + stride)
        return left

    def add(
        self, step: specs.Step, extras: Mapping[str, Any]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Stores the valid steps. Returns their rows, and those that no longer hold a step."""
        if extras.keys() != self.extras.keys():
            raise ValueError(
                f"Expected extras {list(self.extras)}, not {list(extras)}."
            )
        first = step.first | self.needs_first
        ended = step.terminated | step.truncated
        envs = step.valid_rows
        if isinstance(envs, np.ndarray):
            first &= envs
            ended = np.where(envs, ended, self.needs_first)
        dropped = []
        if np.count_nonzero(first):
            frames = specs.take(step.observation, first)
            dropped.append(self._append(first, frames, 0))
        if isinstance(envs, np.ndarray):
            step = specs.take(step, envs)
            extras = {name: np.asarray(x)[envs] for name, x in extras.items()}
        rows = self.newest_keys[envs] % self.size
        _write(self.action, rows, step.action)
        for name, column in self.extras.items():
            column[rows] = extras[name]
        self.reward[rows] = step.reward
        self.terminated[rows] = step.terminated
        self.is_step[rows] = True
        dropped.append(self._append(envs, step.next_observation, self.age[rows] + 1))
        self.needs_first = ended
        return rows, dropped

    def keys_since(self, counts: np.ndarray) -> np.ndarray:
        """Returns the stored keys whose `columns` changed since `counts`, in order."""
        starts = np.maximum(counts - 1, self.counts - self.ring_size).clip(min=0)
        rings = [np.arange(a, b) for a, b in zip(starts, self.counts)]
        return np.sort(
            np.concatenate([r * self.num_envs + i for i, r in enumerate(rings)])
        )

    def take_written(self) -> np.ndarray:
        """Returns the distinct rows whose observation was written since the last call.

        At the first call, and after `restore`, these are all the rows that hold one.
        """
        taken, self._taken_keys = self._taken_keys, self.newest_keys.copy()
        reach = min(self.size, _largest(self.newest_keys - taken))
        keys = self.newest_keys - np.arange(0, reach, self.num_envs)[:, None]
        return keys[keys > taken] % self.size

    def state(self) -> dict[str, Any]:
        """Returns all that is not in `columns`."""
        return {
            "counts": self.counts,
            "is_step": np.packbits(self.is_step[: self.filled]),
            "needs_first": self.needs_first,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.newest_keys = (state["counts"] - 1) * self.num_envs + self._envs
        self.is_step[:] = False
        self.is_step[: self.filled] = np.unpackbits(state["is_step"], count=self.filled)
        self.needs_first = state["needs_first"]
        self._taken_keys = self._envs - self.num_envs

    def _append(
        self, envs: np.ndarray | slice, observation: specs.Nest, age: Any
    ) -> np.ndarray:
        """Writes observations over the oldest rows, and returns the rows that this spoils."""
        keys = self.newest_keys[envs] + self.num_envs
        self.newest_keys[envs] = keys
        spoiled = rows = keys % self.size
        if len(self._following) > 1:
            # Also those after the overwritten row whose stacks reached back to it.
            nearby = (keys[:, None] + self._following) % self.size
            spoiled = nearby[self.age[nearby] >= self._distances]
        self.is_step[spoiled] = False
        _write(self.observation, rows, observation)
        self.age[rows] = age
        return spoiled


def _largest(values: np.ndarray) -> int:
    return values.item(values.argmax())  # On a few values, `max` takes far longer.


def _write(columns: specs.Nest, rows: np.ndarray, values: specs.Nest) -> None:
    if isinstance(columns, np.ndarray) and isinstance(values, np.ndarray):
        columns[rows] = values
        return
    for column, value in zip(specs.leaves(columns), specs.leaves(values), strict=True):
        column[rows] = value
