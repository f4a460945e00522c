"""Brings logged arrays into a space's shapes and dtypes, or says what is wrong."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.specs import labels

_log = logging.getLogger(__name__)

FLAG = spaces.Discrete(2, dtype=np.int8)
REWARD = spaces.Box(-np.inf, np.inf, (), np.float32)


def observations(field: str, spec: specs.EnvSpec, data: Any) -> specs.Nest:
    return conform(field, spec.observation_space, data, False)


def actions(field: str, spec: specs.EnvSpec, data: Any) -> specs.Nest:
    """Conforms actions, and puts the index of each word or sparse number in its place."""
    if choices := spec.labels.choices:
        parts = list(data.values()) if isinstance(data, Mapping) else data
        parts = [data] if len(choices) == 1 else parts
        if isinstance(parts, np.ndarray) and parts.ndim == 2:
            parts = parts.T
        found = [
            _indices(field, spec, *x) if x[0] else x[1] for x in zip(choices, parts)
        ]
        data = found[0] if len(choices) == 1 else found
    return conform(field, spec.action_space, data, has_firm_bounds(spec))


def has_firm_bounds(spec: specs.EnvSpec) -> bool:
    """Bounds that came from one log are no rule for another."""
    return spec.labels.actions_from != labels.DATA


def warn_of_actions_outside(data: Dataset) -> None:
    if has_firm_bounds(data.spec):
        return
    outside = np.zeros(len(data), bool)
    elements = specs.elements(data.spec.action_space)
    for element, column in zip(elements, specs.element_columns(data.action)):
        outside |= ~element.holds(column)
    if count := np.count_nonzero(outside & data.has_action):
        _log.warning(
            "%d logged action(s) lie outside %s, the bounds that the policy keeps to.",
            count,
            data.spec.action_space,
        )


def actions_in_every_row(data: Dataset) -> specs.Nest:
    """Returns the actions, with a real one in each row that has none."""
    any_action = specs.take(data.action, [data.has_action.argmax()])
    return specs.where(data.has_action, data.action, any_action)


def as_arrays(field: str, data: Any, may_be_words: bool = False) -> specs.Nest:
    """Returns a nest of finite arrays [N, ...], for data whose space is not known yet."""
    if isinstance(data, Mapping):
        parts = {str(k): as_arrays(f"{field}/{k}", v) for k, v in data.items()}
        places = [str(i) for i in range(len(parts))]
        return tuple(map(parts.get, places)) if parts.keys() == {*places} else parts
    array = _as_array(field, data, "biufU" if may_be_words else "biuf")
    if not array.size:
        raise errors.UserError(f"The dataset is empty: its {field} have no values.")
    return array


def conform(field: str, space: spaces.Space, data: Any, is_bounded: bool) -> specs.Nest:
    """Returns a nest of arrays [N, ...]. Arrays that are right already are not copied.

    Unless it `is_bounded`, a Box may lie outside its bounds, as many observations do.
    """
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return _conform_leaf(field, space, data, is_bounded)
    if isinstance(data, list | tuple) and isinstance(space, spaces.Tuple):
        data = dict(enumerate(data))
    parts = {str(k): v for k, v in data.items()} if isinstance(data, Mapping) else {}
    result = {}
    for key, child in specs.children(space).items():
        if str(key) not in parts:
            raise errors.UserError(
                f"The dataset has no '{field}/{key}', which {space} needs."
            )
        result[key] = conform(f"{field}/{key}", child, parts[str(key)], is_bounded)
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


def _indices(
    field: str, spec: specs.EnvSpec, choices: labels.Choices, data: Any
) -> np.ndarray:
    array = _as_array(field, data, "biufU")
    is_listed = spec.labels.actions_from == labels.DECLARED
    are_words = all(isinstance(x, str) and not x.isdecimal() for x in choices)
    if is_listed and are_words and array.dtype.kind in "iu":
        return array  # As an environment takes them, and as `record` writes them.
    found = labels.indices(choices, array).reshape(array.shape)
    _refuse(field, array, found < 0, f"is not one of {list(choices)}")
    return found


def _as_array(field: str, data: Any, kinds: str) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        raise errors.UserError(
            f"The dataset's {field} have rows of unequal shapes."
        ) from None
    if (
        "U" in kinds
        and array.dtype == object
        and all(isinstance(x, str) for x in array.flat)
    ):
        array = array.astype(str)  # As a column of pandas holds words.
    if array.dtype.kind not in kinds or array.ndim == 0:
        raise errors.UserError(
            f"The dataset's {field} must be an array of numbers, not {array.dtype} of shape "
            f"{array.shape}."
        )
    if array.dtype.kind == "f":
        _refuse(field, array, ~np.isfinite(array), "is not finite")
    return array


def _conform_leaf(field: str, leaf: Any, data: Any, is_bounded: bool) -> np.ndarray:
    array = _as_array(field, data, "biuf")
    if len(array) and _squeezed(array.shape[1:]) != _squeezed(leaf.shape):
        raise errors.UserError(
            f"The dataset's {field} have rows of shape {array.shape[1:]}, but {leaf} needs "
            f"{leaf.shape}."
        )
    array = array.reshape(len(array), *leaf.shape)
    if array.dtype.kind == "f":
        if leaf.dtype.kind != "f":
            _refuse(
                field, array, array != np.round(array), f"is not whole, as {leaf} needs"
            )
        elif array.dtype != leaf.dtype:
            _refuse(field, array, abs(array) > np.finfo(leaf.dtype).max, "is too large")
            array = array.astype(leaf.dtype)
    # A Box observation needs its bounds only where the cast below could wrap around.
    may_wrap = leaf.dtype.kind != "f" and array.dtype != leaf.dtype
    if is_bounded or not isinstance(leaf, spaces.Box) or may_wrap:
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
