"""Reads what an environment returns: each value as it was meant, or refused by name.

This runs at every step, so a value that has the right type already takes a short path.
"""

import math
import numbers
import reprlib
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs

LARGEST = float(np.finfo(np.float32).max)  # Networks and replay compute in float32.
_FINITE = "Observations and rewards must be finite, and fit in float32."
_NUMBERS = (float, int, np.floating, np.integer)
_COUNTED = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_FORMS = {
    "reset": "reset(*, seed, options) must return (observation, info), with a dict as info.",
    "step": (
        "step must return (observation, reward, terminated, truncated, info), with a "
        "dict as info."
    ),
}
_OLD_FORMS = {
    "reset": " Only the old Gym API took no seed, and returned the observation alone.",
    "step": " Only the old Gym API returned 4 values, with one `done`.",
}

Flags = Sequence[bool] | np.ndarray


class BadResult(errors.UserError):
    """Environment `row` of a batch gave `what`, which breaks `rule`.

    `row` is None if a batch as a whole has the wrong form.
    """

    def __init__(self, what: str, rule: str, row: Any = 0) -> None:
        super().__init__(what, rule, row)
        self.what = what
        self.rule = rule
        self.row = row

    def in_row(self, row: int) -> "BadResult":
        return BadResult(self.what, self.rule, row)

    def __str__(self) -> str:
        return f"Environment {self.row} gave {self.what}. {self.rule}"


def reset(
    env: Any, seed: Any, options: dict[str, Any] | None = None
) -> tuple[Any, Mapping[str, Any]]:
    """Returns the observation, which an `ObservationReader` has yet to check, and the info."""
    try:
        result = (
            env.reset(seed=seed, options=options) if options else env.reset(seed=seed)
        )
    except Exception as error:
        _explain(error, "reset")
        raise
    check_form(result, "reset", 2)
    return result


def step(env: gym.Env, action: Any) -> tuple[Any, float, bool, bool, Any]:
    """Returns the five values. An `ObservationReader` has yet to check the first."""
    result: Any
    try:
        result = env.step(action)
    except Exception as error:
        _explain(error, "step")
        raise
    if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
        check_form(result, "step", 5)
    observation, reward, terminated, truncated, info = result
    if type(reward) is not float or not -LARGEST <= reward <= LARGEST:
        reward = read_reward(reward)
    if type(terminated) is not bool:
        terminated = _flag("terminated", terminated)
    if type(truncated) is not bool:
        truncated = _flag("truncated", truncated)
    return observation, reward, terminated, truncated, info


def read_reward(value: Any, row: int = 0) -> float:
    if not isinstance(value, _NUMBERS):
        array = as_array(value)
        if array.size != 1 or not _is_number(array.item()):
            what = f"{_described(value)} as its reward"
            raise BadResult(what, "It must be one number.", row)
        value = array.item()
    reward = float(value)
    if not -LARGEST <= reward <= LARGEST:
        raise BadResult(f"{reward} in its reward", _FINITE, row)
    return reward


def rows_of(batch: Any, batch_size: int, name: str) -> Any:
    """Returns a list, a tuple or an array of `batch_size` rows, or refuses it."""
    rows = batch if isinstance(batch, list | tuple) else np.asarray(batch)
    if getattr(rows, "ndim", 1) == 0 or len(rows) != batch_size:
        rule = f"With batch_size={batch_size}, that needs {batch_size} rows."
        raise BadResult(f"{_described_batch(batch)} as its {name}", rule, None)
    return rows


def lives(info: Mapping[str, Any]) -> int:
    """Returns `info['lives']`, or 0 if that is missing or is not a count."""
    count = info.get("lives", 0)
    if type(count) is int:
        return count
    array = as_array(count)
    is_count = (
        array.size == 1 and array.dtype.kind in "iuf" and np.isfinite(array).all()
    )
    return int(array.item()) if is_count else 0


class ObservationReader:
    """Copies observations into one nest of arrays, in the space's dtypes.

    It refuses whatever the copy would not hold faithfully. A Box may exceed its bounds, as
    those of many environments do.
    """

    def __init__(self, space: spaces.Space, name: str = "observation") -> None:
        self._space: Any = space
        self._name = name
        self._children: dict[Any, ObservationReader] | None = None
        self._range: tuple[Any, Any] | None = None
        if isinstance(space, spaces.Dict | spaces.Tuple):
            self._children = {
                key: ObservationReader(child, f"{name}/{key}")
                for key, child in specs.children(space).items()
            }
        elif isinstance(space, _COUNTED):
            self._range = specs.value_range(space)

    def read(self, items: Sequence[Any], terminated: Flags = ()) -> specs.Nest:
        """Nothing is learnt from a `terminated` row, so it may step outside its space."""
        if self._children is None:
            return self._read_leaf(items, terminated)
        for row, item in enumerate(items):
            self._check_parts(item, row)
        parts = {
            key: child.read([item[key] for item in items], terminated)
            for key, child in self._children.items()
        }
        return parts if isinstance(self._space, spaces.Dict) else tuple(parts.values())

    def read_batch(
        self,
        batch: Any,
        size: int,
        terminated: Flags = (),
        only: np.ndarray | None = None,
    ) -> specs.Nest:
        """Reads a batch in the space's structure, whose every leaf has the rows first.

        Args:
            only: The indices of the rows to read, if not all.
        """
        parts = self._children
        if parts is None:
            rows = rows_of(batch, size, self._name)
            return self.read(rows if only is None else as_array(rows)[only], terminated)
        if isinstance(self._space, spaces.Dict):
            if isinstance(batch, Mapping) and parts.keys() <= batch.keys():
                return {
                    key: parts[key].read_batch(batch[key], size, terminated, only)
                    for key in parts
                }
            form = f"one dict with the keys {list(parts)}"
        else:
            # Not a list, which may as well hold the rows.
            if isinstance(batch, tuple) and len(batch) == len(parts):
                return tuple(
                    parts[i].read_batch(batch[i], size, terminated, only) for i in parts
                )
            form = f"one tuple of {len(parts)} parts"
        rule = f"A batch of this space is {form}, each with {size} rows."
        raise BadResult(f"{_described_batch(batch)} as its {self._name}", rule, None)

    def _check_parts(self, item: Any, row: int) -> None:
        if isinstance(self._space, spaces.Dict):
            keys = self._space.spaces.keys()
            if isinstance(item, Mapping) and keys <= item.keys():
                return
            rule = f"Its space needs a dict with the keys {list(keys)}."
        else:
            is_array = isinstance(item, np.ndarray) and item.ndim > 0
            if (is_array or isinstance(item, Sequence)) and len(item) == len(
                self._space
            ):
                return
            rule = f"Its space needs a tuple of {len(self._space)} values."
        raise BadResult(f"{_described(item)} as its {self._name}", rule, row)

    def _read_leaf(self, items: Sequence[Any], terminated: Flags) -> np.ndarray:
        space = self._space
        given = as_array(items)
        if given.dtype.kind not in "biuf" or given.shape[1:] != space.shape:
            given = np.array([self._numbers(x, row) for row, x in enumerate(items)])
        array = given
        if given.dtype != space.dtype:
            with np.errstate(over="ignore", invalid="ignore"):
                array = given.astype(space.dtype)
            if array.dtype.kind != "f":
                held = _or_rows(array == given, terminated)
                self._require(held, given, "cannot hold that value")
        if array.dtype.kind == "f":
            fits = abs(array) <= LARGEST if array.itemsize > 4 else np.isfinite(array)
            self._require(fits, given, "needs finite values that fit in float32")
        elif self._range:
            lowest, highest = self._range
            inside = (array >= lowest) & (array <= highest)
            self._require(
                _or_rows(inside, terminated), given, "does not contain that value"
            )
            if True in terminated:
                array = np.clip(array, lowest, highest).astype(space.dtype)
        return array

    def _numbers(self, item: Any, row: int) -> np.ndarray:
        """Returns one observation's leaf as an array of numbers, or refuses it."""
        array = as_array(item)
        if array.dtype == object and all(map(_is_number, array.flat)):
            array = array.astype(np.float64)
        if array.dtype.kind not in "biuf" or array.shape != self._space.shape:
            raise BadResult(
                f"{_described(item)} as its {self._name}",
                f"The space {self._space} needs numbers of shape {self._space.shape}.",
                row,
            )
        return array

    def _require(self, good: np.ndarray, given: np.ndarray, rule: str) -> None:
        if np.count_nonzero(good) < good.size:  # Quicker than `all`.
            index = tuple(np.argwhere(~good)[0])
            raise BadResult(
                f"{given[index]!s} in its {self._name}",
                f"The space {self._space} {rule}.",
                int(index[0]),
            )


def _or_rows(good: np.ndarray, rows: Flags) -> np.ndarray:
    if True in rows:
        good[np.array(rows)] = True
    return good


def check_form(result: Any, method: str, length: int) -> None:
    is_sequence = isinstance(result, tuple | list)
    if is_sequence and len(result) == length:
        if isinstance(result[-1], Mapping):
            return
        what = f"{_described(result[-1])} as the info of {method}"
        raise BadResult(what, _FORMS[method])
    what = f"{len(result)} values" if is_sequence else _described(result)
    is_old = method == "reset" or (is_sequence and len(result) == 4)
    rule = _FORMS[method] + (_OLD_FORMS[method] if is_old else "")
    raise BadResult(f"{what} from {method}", rule)


def _explain(error: Exception, method: str) -> None:
    """Refuses a result that one of Gymnasium's wrappers tripped over before we saw it."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module = frame.f_globals.get("__name__", "")
    text = str(error)
    in_wrapper = module.startswith(("gymnasium.wrappers", "gymnasium.core"))
    in_caller = in_wrapper or module.startswith(
        ("tfagents_lite.envs", "gymnasium.utils")
    )
    if in_caller and ("unpack" in text or "reset() got an unexpected keyword" in text):
        is_old = method == "reset" or "got 4" in text
        rule = _FORMS[method] + (_OLD_FORMS[method] if is_old else "")
        raise BadResult(f"the wrong form of {method} ({text})", rule) from error
    if module == "gymnasium.utils.passive_env_checker":
        what = f"a result of {method} that Gymnasium's checker refuses"
        raise BadResult(what, text) from error


def _flag(name: str, value: Any) -> bool:
    # An expression such as `limit and steps >= limit` can give None.
    if value is None or isinstance(value, np.bool_):
        return bool(value)
    array = as_array(value)
    item: Any = array.item() if array.size == 1 else None
    if not (_is_number(item) and math.isfinite(item) and item == int(item)):
        raise BadResult(f"{_described(value)} as `{name}`", "It must be True or False.")
    return bool(item)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, complex)


def as_array(value: Any) -> np.ndarray:
    """Returns a copy. Rows of unequal shapes give an array that holds no number."""
    try:
        return np.array(value)
    except ValueError:
        return np.array([None])


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 4:
        return f"a {value.dtype} array of shape {value.shape}"
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)}"
    return reprlib.repr(value)


def _described_batch(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return _described(value)
