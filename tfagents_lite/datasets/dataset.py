"""Logged episodes in memory, in the rows of a replay."""

import zlib
from collections.abc import Iterable

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.replay import gather

ROW_BYTES = 11  # The reward, the age and three flags.


class Dataset:
    """Episodes end to end, in the row layout of replay's `Storage` with one environment.

    A row holds an observation and, if an action was taken from it, that step. Frames are
    held once, and stacked when read. The arrays may be the caller's own: do not write to them.

    Attributes:
        spec: The spaces that the arrays are in.
        observation: A nest of arrays [R, ...] of single frames, as `action` is of actions.
        reward: Float32 [R], or None if the data has none. It is 0 in a row with no action.
        terminated: Which rows hold a step that nothing follows: do not bootstrap.
        age: Int32 [R], the steps since the episode began.
        has_action: Which rows can be cloned.
        is_step: Which rows are transitions. The next row then holds the next observation,
            or repeats this one after a termination whose last observation was not logged.
        lacks_last_observations: Whether any row is such a repeat.
        starts: The first row of each episode. Where a replay has lost an episode's
            beginning, that row's `age` is not 0.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        observation: specs.Nest,
        action: specs.Nest,
        reward: np.ndarray | None,
        terminated: np.ndarray,
        first: np.ndarray,
        has_action: np.ndarray,
        age: np.ndarray | None = None,
        lacks_last_observations: bool = False,
    ) -> None:
        """Takes arrays [R, ...] as they are. `first` marks the rows that are `starts`."""
        check_not_empty(has_action)
        self.spec = spec
        self.observation = specs.map_nest(np.ascontiguousarray, observation)
        self.action = specs.map_nest(np.ascontiguousarray, action)
        self.reward = None if reward is None else np.ascontiguousarray(reward)
        self.has_action = has_action
        self.is_step = has_action & ~np.roll(first, -1)
        self.terminated = terminated & self.is_step
        self.lacks_last_observations = lacks_last_observations
        self.starts = np.flatnonzero(first)
        self.age = rows_since(first) if age is None else age

    def __len__(self) -> int:
        return len(self.age)

    @property
    def nbytes(self) -> int:
        return len(self) * (self.spec.step_bytes + ROW_BYTES)

    def stacks(self, rows: np.ndarray) -> specs.Nest:
        """Returns the observations that an actor would have seen at `rows` [B]."""
        return gather.observations(self.spec, self.observation, self.age[rows], rows)

    def fingerprint(self) -> int:
        """Returns a checksum of all the data, by which a resume knows it again."""
        steps = (self.reward, self.terminated, self.age, self.has_action, self.is_step)
        return checksum(specs.leaves((self.observation, self.action, *steps)))


def check_not_empty(has_action: np.ndarray) -> None:
    if not has_action.any():
        raise errors.UserError("The dataset is empty: it holds no action.")


def checksum(arrays: Iterable[np.ndarray]) -> int:
    value = 0
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array).data, value)
    return value


def rows_since(first: np.ndarray) -> np.ndarray:
    """Returns, as int32, how far each row is from the last one that `first` marks."""
    steps = np.ones(len(first), np.int32)
    starts = np.flatnonzero(first)
    steps[starts] = 1 - np.diff(
        starts, prepend=starts[0] - 1
    )  # Each takes the sum back to 0.
    return np.cumsum(steps, dtype=np.int32, out=steps)


class RowPlan:
    """Makes room, after some of N logged rows, for a row that holds a last observation.

    Attributes:
        added: Which of the logged rows [N] get such a row after them.
        is_logged: Which of the dataset's rows [R] are logged ones.
    """

    def __init__(self, added: np.ndarray) -> None:
        self.added = added
        before = np.flatnonzero(added)
        self.added_rows = before + np.arange(1, len(before) + 1)
        self.is_logged = np.ones(len(added) + len(before), bool)
        self.is_logged[self.added_rows] = False

    def spread(self, logged: np.ndarray) -> np.ndarray:
        """From [N, ...] to [R, ...], with zeros in the added rows. It copies only if it must."""
        if not len(self.added_rows):
            return logged
        rows = np.zeros((len(self.is_logged), *logged.shape[1:]), logged.dtype)
        rows[self.is_logged] = logged
        return rows

    def repeat_observations(self, observation: specs.Nest) -> None:
        """Fills each added row of `observation` [R, ...] with the row before it."""
        for leaf in specs.leaves(observation):
            leaf[self.added_rows] = leaf[self.added_rows - 1]
