"""Brings logged arrays into a space's shapes and dtypes, or says what is wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.envs.masks import ActionMask

FLAG = spaces.Discrete(2, dtype=np.int8)
REWARD = spaces.Box(-np.inf, np.inf, (), np.float32)


def conform(field: str, space: spaces.Space, data: Any, is_action: bool) -> specs.Nest:
    """Returns a nest of arrays [N, ...]. Arrays that are right already are not copied.

    Box observations may lie outside their bounds, as those of many environments do.
    """
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return _conform_leaf(field, space, data, is_action)
    if isinstance(data, list | tuple) and isinstance(space, spaces.Tuple):
        data = dict(enumerate(data))
    parts = {str(k): v for k, v in data.items()} if isinstance(data, Mapping) else {}
    result = {}
    for key, child in specs.children(space).items():
        if str(key) not in parts:
            raise errors.UserError(
                f"The dataset has no '{field}/{key}', which {space} needs."
            )
        result[key] = conform(f"{field}/{key}", child, parts[str(key)], is_action)
    return result if isinstance(space, spaces.Dict) else tuple(result.values())


def length(field: str, nest: specs.Nest) -> int:
    lengths = {
        name: len(leaf) for name, leaf in specs.named_leaves(field, nest).items()
    }
    if len(set(lengths.values())) > 1:
        raise errors.UserError(
            f"The dataset's {field} have unequal lengths: {lengths}."
        )
    return next(iter(lengths.values()))


def check_legal(
    mask: ActionMask, legal: np.ndarray, action: specs.Nest, where: str = ""
) -> None:
    """Refuses an action that `legal`, from `ActionMask.legal`, rules out."""
    if (rows := np.flatnonzero(mask.forbids(legal, action))).size:
        value = specs.map_nest(lambda leaf: leaf[rows[0]].tolist(), action)
        raise errors.UserError(
            f"The dataset's {where}actions, row {rows[0]}: {value} is ruled out by that row's "
            "action_mask."
        )


def _conform_leaf(field: str, leaf: Any, data: Any, is_action: bool) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        raise errors.UserError(
            f"The dataset's {field} have rows of unequal shapes."
        ) from None
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise errors.UserError(
            f"The dataset's {field} must be an array of numbers, not {array.dtype} of shape "
            f"{array.shape}."
        )
    if len(array) and _squeezed(array.shape[1:]) != _squeezed(leaf.shape):
        raise errors.UserError(
            f"The dataset's {field} have rows of shape {array.shape[1:]}, but {leaf} needs "
            f"{leaf.shape}."
        )
    array = array.reshape(len(array), *leaf.shape)
    if array.dtype.kind == "f":
        _refuse(field, array, ~np.isfinite(array), "is not finite")
        if leaf.dtype.kind != "f":
            _refuse(
                field, array, array != np.round(array), f"is not whole, as {leaf} needs"
            )
        elif array.dtype != leaf.dtype:
            _refuse(field, array, abs(array) > np.finfo(leaf.dtype).max, "is too large")
            array = array.astype(leaf.dtype)
    # A Box observation needs its bounds only where the cast below could wrap around.
    may_wrap = leaf.dtype.kind != "f" and array.dtype != leaf.dtype
    if is_action or not isinstance(leaf, spaces.Box) or may_wrap:
        low, high = specs.value_range(leaf)
        _refuse(field, array, (array < low) | (array > high), f"is outside {leaf}")
    return array.astype(leaf.dtype, copy=False)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _refuse(field: str, array: np.ndarray, bad: np.ndarray, reason: str) -> None:
    if bad.any():
        row = np.unravel_index(bad.argmax(), bad.shape)[0]
        value = np.array2string(array[row], threshold=8)
        raise errors.UserError(f"The dataset's {field}, row {row}: {value} {reason}.")
