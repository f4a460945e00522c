"""Reads what a loaded policy is given, and checks it as training checks an environment."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.envs.results import BadResult, ObservationReader, read_reward


class PolicyInputs:
    """Gives batches. With no `batch_size`, it takes single values and gives batches of one.

    Each reader takes the name of the `method` that was called, for its messages, and
    `first`: which rows begin an episode. `wrapped` says whether the run has wrappers.
    """

    def __init__(
        self, spec: specs.EnvSpec, batch_size: int | None, wrapped: bool
    ) -> None:
        self._wrapped = wrapped
        self._batch_size = batch_size
        self._mask = ActionMask(spec) if spec.has_action_mask else None
        self._reader: ObservationReader | _BatchReader
        if batch_size is None:
            self._reader = ObservationReader(spec.observation_space)
        else:
            self._reader = _BatchReader(spec.observation_space, batch_size)

    def observation(self, method: str, given: Any, first: np.ndarray) -> specs.Nest:
        try:
            frame = self._reader.read(given if self._batch_size else [given])
            self._check_mask(frame, first)
        except (BadResult, _BadBatch) as error:
            message = self._message(method, error)
            if isinstance(given, tuple) and given[1:] and isinstance(given[-1], dict):
                message += " Pass only the first value that reset or step returns."
            elif self._wrapped:
                message += (
                    " A loaded policy does not apply the run's make_env.wrappers."
                )
            raise errors.UserError(message) from None
        return frame

    def reward(self, method: str, given: Any, first: np.ndarray) -> np.ndarray:
        if given is None:
            raise errors.UserError(
                f"This policy reads the last reward: call {method}(observation, "
                "reward=reward)."
            )
        rewards = np.zeros(len(first), np.float32)
        try:
            rows = _rows(given, len(first), "reward") if self._batch_size else [given]
            for row in np.flatnonzero(~first).tolist():
                try:
                    rewards[row] = read_reward(rows[row])
                except BadResult as error:
                    raise error.of(row) from None
        except (BadResult, _BadBatch) as error:
            raise errors.UserError(self._message(method, error)) from None
        return rewards

    def _check_mask(self, frame: specs.Nest, first: np.ndarray) -> None:
        """A vector environment also hands over an episode's last observation.

        That may allow no action. So in a batch, only an episode's first must allow one.
        """
        if not self._mask:
            return
        if not self._batch_size:
            self._mask.check_playable(frame)
        elif first.any():
            rows = np.flatnonzero(first)
            try:
                self._mask.check_playable(specs.take(frame, rows))
            except BadResult as error:
                raise error.of(int(rows[error.row])) from None

    def _message(self, method: str, error: "BadResult | _BadBatch") -> str:
        if isinstance(error, _BadBatch):
            return f"{method} was given {error}"
        place = f", in row {error.row}" if self._batch_size else ""
        return f"{method} was given {error.what}{place}. {error.rule}"


class _BadBatch(Exception):
    """A batch as a whole has the wrong form."""


class _BatchReader:
    """Reads a batch in the space's structure, whose every leaf has the rows first."""

    def __init__(
        self, space: spaces.Space, batch_size: int, name: str = "observation"
    ) -> None:
        self._space = space
        self._batch_size = batch_size
        self._name = name
        self._leaf = ObservationReader(space, name)
        self._children = {
            key: _BatchReader(child, batch_size, f"{name}/{key}")
            for key, child in specs.children(space).items()
        }

    def read(self, given: Any) -> specs.Nest:
        children = self._children
        if isinstance(self._space, spaces.Dict):
            if isinstance(given, Mapping) and children.keys() <= given.keys():
                return {key: child.read(given[key]) for key, child in children.items()}
            form = f"one dict with the keys {list(children)}"
        elif isinstance(self._space, spaces.Tuple):
            # Not a list, which may as well hold the rows.
            if isinstance(given, tuple) and len(given) == len(children):
                return tuple(child.read(given[i]) for i, child in children.items())
            form = f"one tuple of {len(children)} parts"
        else:
            return self._leaf.read(_rows(given, self._batch_size, self._name))
        raise _BadBatch(
            f"{_described(given)} as its {self._name}. A batch of this space is {form}, "
            f"each with {self._batch_size} rows."
        )


def _rows(given: Any, batch_size: int, name: str) -> Any:
    rows = given if isinstance(given, list | tuple) else np.asarray(given)
    if getattr(rows, "ndim", 1) == 0 or len(rows) != batch_size:
        raise _BadBatch(
            f"{_described(given)} as its {name}. With batch_size={batch_size}, that "
            f"needs {batch_size} rows."
        )
    return rows


def _described(given: Any) -> str:
    if isinstance(given, np.ndarray):
        return f"an array of shape {given.shape}"
    if isinstance(given, Mapping):
        return f"a dict with the keys {list(given)}"
    if isinstance(given, list | tuple):
        return f"a {type(given).__name__} of {len(given)}"
    return reprlib.repr(given)
