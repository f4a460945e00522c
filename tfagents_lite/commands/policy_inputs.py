"""Reads what a loaded policy is given, and checks it as training checks an environment."""

import reprlib
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs import results
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.specs import labels


class PolicyInputs:
    """Gives batches. With no `batch_size`, it takes single values and gives batches of one.

    Each reader takes the name of the `method` that was called, for its messages, and
    `first`: which rows begin an episode. `wrapped` says whether the run has wrappers.
    """

    def __init__(
        self, spec: specs.EnvSpec, batch_size: int | None, wrapped: bool
    ) -> None:
        self._spec = spec
        self._wrapped = wrapped
        self._batch_size = batch_size
        self._mask = ActionMask(spec) if spec.has_action_mask else None
        self._reader = results.ObservationReader(spec.observation_space)

    def observation(self, method: str, given: Any, first: np.ndarray) -> specs.Nest:
        size = self._batch_size
        if self._is_by_column(given):
            given = self._from_columns(method, given)
        try:
            if size:
                frame = self._reader.read_batch(given, size)
            else:
                frame = self._reader.read([given])
            if self._mask:
                # A vector environment also hands over an episode's last observation,
                # which may allow no action. So in a batch, only its first must allow one.
                self._mask.check_playable(frame, first if size else None)
        except results.BadResult as error:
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
            size = self._batch_size
            rows = results.rows_of(given, size, "reward") if size else [given]
            for row in np.flatnonzero(~first).tolist():
                rewards[row] = results.read_reward(rows[row], row)
        except results.BadResult as error:
            raise errors.UserError(self._message(method, error)) from None
        return rewards

    def _is_by_column(self, given: Any) -> bool:
        """A pandas row is such a mapping too. A Dict observation stays one."""
        if not (self._spec.labels.observation_columns and hasattr(given, "keys")):
            return False
        keys = specs.children(self._spec.observation_space).keys()
        are_columns = keys == set(self._spec.labels.observation_columns)
        return are_columns or not (keys and keys == set(given.keys()))

    def _from_columns(self, method: str, given: Any) -> Any:
        space, size = self._spec.observation_space, self._batch_size
        names = self._spec.labels.observation_columns
        keys = {labels.fold(key): key for key in given.keys()}
        frame = specs.zeros(space, size or 1)
        for name, column in zip(names, specs.element_columns(frame)):
            key = name if name in given.keys() else keys.get(labels.fold(name))
            if key is None:
                raise errors.UserError(
                    f"{method} was given no '{name}'. The policy reads {list(names)}."
                )
            values = _with_flags_read(np.asarray(given[key]))
            fits = values.dtype.kind in "biuf" and values.size == len(column)
            if fits:
                with np.errstate(all="ignore"):
                    column[:] = values.reshape(-1)
                fits = column.dtype.kind == "f" or (column == values.reshape(-1)).all()
            if not fits:
                raise errors.UserError(
                    f"{method} was given {reprlib.repr(given[key])} for '{name}', and needs "
                    f"{len(column)} number(s) of {column.dtype}."
                )
        return frame if size else specs.unbatch(frame)[0]

    def _message(self, method: str, error: results.BadResult) -> str:
        has_row = self._batch_size and error.row is not None
        place = f", in row {error.row}" if has_row else ""
        return f"{method} was given {error.what}{place}. {error.rule}"


def _with_flags_read(values: np.ndarray) -> np.ndarray:
    """Reads yes and no, and the like, as training read them in a table."""
    if values.dtype.kind not in "UO":
        return values
    places = labels.indices((*labels.NO, *labels.YES), values.astype(str).ravel())
    return places >= len(labels.NO) if (places >= 0).all() else values
