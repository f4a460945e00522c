"""Dopamine's `OutOfGraphReplayBuffer`: the same arguments, methods, indices and tuples.

docs/agents/replay.md lists the differences. Agents use `ReplayBuffer` instead.
"""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin
import numpy as np
from numpy.typing import DTypeLike

from tfagents_lite import errors
from tfagents_lite.replay import gather
from tfagents_lite.replay.storage import reserving
from tfagents_lite.storage import archive


class ReplayElement(NamedTuple):
    """Describes one field of Dopamine's buffers. Both of their modules have this class.

    Attributes:
        name: The field's name.
        shape: The shape of one step's value.
        type: Its NumPy dtype.
    """

    name: str
    shape: Sequence[int]
    type: DTypeLike


def invalid_range(
    cursor: int, replay_capacity: int, stack_size: int, update_horizon: int
) -> np.ndarray:
    """Returns the indices whose stack or horizon would straddle the cursor."""
    return (cursor + np.arange(-update_horizon, stack_size)) % replay_capacity


@gin.configurable
class OutOfGraphReplayBuffer:
    """Dopamine's uniform replay, with the same arguments, methods, indices and tuples.

    It is for code that was written for Dopamine, and the agents do not use it. It is one
    ring of frames, with `stack_size - 1` rows of zeros before each episode. It draws from
    NumPy's global generator, so `np.random.seed` fixes its samples.

    Args:
        observation_shape: The shape of one frame, as a tuple.
        stack_size: How many frames a sampled state holds.
        replay_capacity: How many rows the ring has.
        batch_size: How many transitions a batch holds by default.
        update_horizon: The n of n-step returns.
        gamma: The discount for each step.
        max_sample_attempts: How many invalid draws a batch may meet before it raises
            `RuntimeError`.
        extra_storage_types: A `ReplayElement` for each extra field that `add` will be
            given. With None, there are no such fields.
        observation_dtype: The dtype that frames are stored in.
        terminal_dtype: The dtype that terminal flags are stored in.
        action_shape: The shape of one action. It is empty for a single number.
        action_dtype: The dtype that actions are stored in.
        reward_shape: The shape of one reward. It is empty for a single number.
        reward_dtype: The dtype that rewards are stored in.
        checkpoint_duration: `save` deletes the file from this many iterations before.
        keep_every: The file of an iteration that is a multiple of this is never deleted.
            With None, no file is spared.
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
        checkpoint_duration: int = 4,
        keep_every: int | None = None,
    ) -> None:
        _require(
            isinstance(observation_shape, tuple), "observation_shape must be a tuple."
        )
        errors.check_integers(1, stack_size=stack_size, update_horizon=update_horizon)
        if replay_capacity < update_horizon + stack_size:
            raise ValueError(
                f"There is not enough capacity ({replay_capacity}) to cover update_horizon "
                f"({update_horizon}) and stack_size ({stack_size})."
            )
        self._stack_size = stack_size
        self._replay_capacity = replay_capacity
        self._batch_size = batch_size
        self._update_horizon = update_horizon
        self._gamma = gamma
        self._max_sample_attempts = max_sample_attempts
        self._checkpoint_duration = checkpoint_duration
        self._keep_every = keep_every
        self._elements = [
            ReplayElement("observation", observation_shape, observation_dtype),
            ReplayElement("action", action_shape, action_dtype),
            ReplayElement("reward", reward_shape, reward_dtype),
            ReplayElement("terminal", (), terminal_dtype),
            *(extra_storage_types or ()),
        ]
        signature = self.get_storage_signature()
        row_bytes = sum(
            math.prod(e.shape) * np.dtype(e.type).itemsize for e in signature
        )
        with reserving(replay_capacity, row_bytes):
            self._store = {
                name: np.zeros((replay_capacity, *shape), dtype)
                for name, shape, dtype in signature
            }
        self._is_padding = np.zeros(replay_capacity, bool)
        self._timed_out = np.zeros(replay_capacity, bool)
        self._episode_is_over = True
        self.add_count = np.array(0)
        self.episode_end_indices: set[int] = set()

    @property
    def invalid_range(self) -> np.ndarray:
        return invalid_range(
            self.cursor(), self._replay_capacity, self._stack_size, self._update_horizon
        )

    def get_storage_signature(self) -> list[ReplayElement]:
        return list(self._elements)

    def get_add_args_signature(self) -> list[ReplayElement]:
        return self.get_storage_signature()

    def get_transition_elements(
        self, batch_size: int | None = None
    ) -> list[ReplayElement]:
        """Describes what `sample_transition_batch` returns."""
        size = self._batch_size if batch_size is None else batch_size
        frame, action, reward, terminal, *extras = self._elements
        state = ReplayElement("state", (*frame.shape, self._stack_size), frame.type)
        step = [state, action, reward]
        following = [element._replace(name=f"next_{element.name}") for element in step]
        elements = [
            *step,
            *following,
            terminal,
            ReplayElement("indices", (), np.int32),
            *extras,
        ]
        return [
            ReplayElement(name, (size, *shape), dtype)
            for name, shape, dtype in elements
        ]

    def add(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        terminal: Any,
        *args: Any,
        priority: float | None = None,
        episode_end: bool = False,
    ) -> None:
        """Stores one frame and what followed it. `episode_end` marks a time limit."""
        given = (observation, action, reward, terminal, *args)
        given += () if priority is None else (priority,)
        signature = self.get_add_args_signature()
        if len(given) != len(signature):
            raise ValueError(
                f"Add expects {len(signature)} elements, received {len(given)}"
            )
        row = {}
        for (name, shape, dtype), value in zip(signature, given):
            row[name] = np.asarray(value, dtype)
            if row[name].shape != tuple(shape):
                raise ValueError(
                    f"{name} has shape {row[name].shape}, expected {tuple(shape)}"
                )
        self._check_row(row)
        if self._episode_is_over:
            for _ in range(self._stack_size - 1):
                self._write(
                    {name: np.zeros_like(value) for name, value in row.items()}, True
                )
        index = self._write(row, False)
        self._episode_is_over = bool(terminal or episode_end)
        if self._episode_is_over:
            self.episode_end_indices.add(index)
            self._timed_out[index] = not terminal

    def is_empty(self) -> bool:
        return int(self.add_count) == 0

    def is_full(self) -> bool:
        return int(self.add_count) >= self._replay_capacity

    def cursor(self) -> int:
        return int(self.add_count) % self._replay_capacity

    def get_range(
        self, array: np.ndarray, start_index: int, end_index: int
    ) -> np.ndarray:
        """Returns `array[start_index:end_index]`, wrapping around the ring."""
        _require(end_index > start_index, "end_index must be larger than start_index")
        inside = end_index >= 0 and start_index < self._replay_capacity
        _require(
            inside, f"The range {start_index} to {end_index} is outside the buffer."
        )
        written = self.is_full() or end_index <= self.cursor()
        _require(written, f"Index {start_index} has not been added.")
        return array[np.arange(start_index, end_index) % self._replay_capacity]

    def get_observation_stack(self, index: int) -> np.ndarray:
        frames = self.get_range(
            self._store["observation"], index + 1 - self._stack_size, index + 1
        )
        return np.moveaxis(frames, 0, -1)

    def get_terminal_stack(self, index: int) -> np.ndarray:
        return self.get_range(
            self._store["terminal"], index + 1 - self._stack_size, index + 1
        )

    def is_valid_transition(self, index: int) -> bool:
        return 0 <= index < self._replay_capacity and bool(
            self._valid(np.array([index]))[0]
        )

    def sample_index_batch(self, batch_size: int) -> list[int]:
        """Returns valid indices, drawn with replacement."""
        indices = self._draw(batch_size, stratified=True)
        failures = 0
        while (invalid := np.flatnonzero(~self._valid(indices))).size:
            failures += invalid.size
            if failures >= self._max_sample_attempts:
                raise RuntimeError(
                    f"Max sample attempts: Tried {self._max_sample_attempts} times but only "
                    f"sampled {batch_size - invalid.size} valid indices. Batch size is {batch_size}"
                )
            indices[invalid] = self._draw(invalid.size, stratified=False)
        return indices.tolist()

    def sample_transition_batch(
        self, batch_size: int | None = None, indices: Sequence[int] | None = None
    ) -> tuple[np.ndarray, ...]:
        """Returns the arrays that `get_transition_elements` describes.

        If you give `indices`, they are not checked.
        """
        size = self._batch_size if batch_size is None else batch_size
        rows = np.asarray(
            self.sample_index_batch(size) if indices is None else indices, np.int64
        )
        _require(len(rows) == size, f"Got {len(rows)} indices for a batch of {size}.")
        store = self._store
        ahead = self._around(rows, 0, self._update_horizon)
        ends = store["terminal"][ahead] != 0
        included = np.cumsum(ends, axis=1) == ends  # Up to and with the first terminal.
        following = (rows + included.sum(axis=1)) % self._replay_capacity
        known = {
            "state": self._stacks(rows),
            "reward": gather.discounted_sums(
                store["reward"][ahead], included, self._gamma
            ),
            "next_state": self._stacks(following),
            "next_action": store["action"][following],
            "next_reward": store["reward"][following],
            "terminal": ends.any(axis=1),
            "indices": rows,
        }
        return tuple(
            np.asarray(
                known[name] if name in known else self._column(name, rows, shape), dtype
            )
            for name, shape, dtype in self.get_transition_elements(size)
        )

    def save(
        self, checkpoint_dir: str | os.PathLike[str], iteration_number: int
    ) -> None:
        """Writes one file, and deletes that of `checkpoint_duration` iterations before."""
        if not Path(checkpoint_dir).is_dir():
            raise FileNotFoundError(
                f"Cannot save the replay: no folder {checkpoint_dir}."
            )
        archive.save(
            _path(checkpoint_dir, iteration_number), self._state(), compress=True
        )
        stale = iteration_number - self._checkpoint_duration
        if not (self._keep_every and stale % self._keep_every == 0):
            _path(checkpoint_dir, stale).unlink(missing_ok=True)

    def load(self, checkpoint_dir: str | os.PathLike[str], suffix: int | str) -> None:
        """Restores what `save` wrote. If it raises an error, nothing has changed."""
        path = _path(checkpoint_dir, suffix)
        if not path.exists():
            raise FileNotFoundError(f"There is no saved replay at {path}.")
        state = archive.load(path)
        if state["layout"] != self._layout():
            raise ValueError(f"{path} holds {state['layout']}, not {self._layout()}.")
        self._restore(state)

    def _check_row(self, row: dict[str, np.ndarray]) -> None:
        """Refuses a row before any of it, or its padding, is written."""

    def _write(self, row: dict[str, np.ndarray], is_padding: bool) -> int:
        index = self.cursor()
        for name, column in self._store.items():
            column[index] = row[name]
        self._is_padding[index] = is_padding
        self._timed_out[index] = False
        self.episode_end_indices.discard(index)
        self.add_count += 1
        return index

    def _around(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        return (rows[:, None] + np.arange(start, stop)) % self._replay_capacity

    def _stacks(self, rows: np.ndarray) -> np.ndarray:
        return gather.stacks(
            self._store["observation"], self._around(rows, 1 - self._stack_size, 1)
        )

    def _column(self, name: str, rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Returns an element of a batch; zeros for one that a subclass will fill in."""
        return self._store[name][rows] if name in self._store else np.zeros(shape)

    def _valid(self, rows: np.ndarray) -> np.ndarray:
        stack = self._stack_size
        horizon = self._update_horizon
        cursor = self.cursor()
        invalid = (rows - cursor + horizon) % self._replay_capacity < stack + horizon
        if not self.is_full():
            invalid |= (rows >= cursor - horizon) | (rows < stack - 1)
        invalid |= self._is_padding[rows]
        return ~(invalid | self._timed_out[self._around(rows, 0, horizon)].any(axis=1))

    def _draw(self, count: int, stratified: bool) -> np.ndarray:
        oldest = self.cursor() - self._replay_capacity if self.is_full() else 0
        low = oldest + self._stack_size - 1
        high = self.cursor() - self._update_horizon
        if high <= low:
            raise RuntimeError(
                f"Cannot sample a batch with fewer than stack size ({self._stack_size}) + "
                f"update_horizon ({self._update_horizon}) transitions."
            )
        return np.random.randint(low, high, count) % self._replay_capacity

    def _columns(self) -> list[np.ndarray]:
        return [self._is_padding, self._timed_out, *self._store.values()]

    def _layout(self) -> str:
        added = [
            (n, tuple(s), np.dtype(t).name) for n, s, t in self.get_add_args_signature()
        ]
        return (
            f"{self._replay_capacity} rows of {added} in stacks of {self._stack_size}"
        )

    def _state(self) -> dict[str, Any]:
        return {
            "layout": self._layout(),
            "columns": [column[: int(self.add_count)] for column in self._columns()],
            "add_count": int(self.add_count),
            "episode_end_indices": sorted(self.episode_end_indices),
            "episode_is_over": self._episode_is_over,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for column, saved in zip(self._columns(), state["columns"], strict=True):
            column[: len(saved)] = saved
        self.add_count = np.array(state["add_count"])
        self.episode_end_indices = set(state["episode_end_indices"])
        self._episode_is_over = state["episode_is_over"]


def _path(folder: str | os.PathLike[str], suffix: int | str) -> Path:
    return Path(folder) / f"replay_ckpt.{suffix}.npz"


def _require(condition: bool, message: str) -> None:
    """Raises what Dopamine's assertions do, also under `python -O`."""
    if not condition:
        raise AssertionError(message)
