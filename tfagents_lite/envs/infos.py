"""Reads the numbers that `Runner.info_keys` names out of an environment's infos."""

import functools
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfagents_lite import errors

_ABSENT = object()


def read(info: Mapping[str, Any], key: str) -> float | None:
    """Returns None if the info lacks the key, and NaN if it holds None there.

    'a/b' and 'a.b' name `info['a']['b']`, unless the info has that very key.
    """
    value = _find(info, key)
    if value is _ABSENT:
        return None
    if value is None:
        return math.nan
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    try:
        return float(value)
    except (TypeError, ValueError):
        hint = ""
        if isinstance(value, Mapping) and value:
            hint = f" Name a value inside it, as in '{key}/{next(iter(value))}'."
        raise errors.UserError(
            f"Runner.info_keys names '{key}', which is {reprlib.repr(value)} and not a "
            f"number.{hint}"
        ) from None


def names(info: Mapping[str, Any]) -> set[str]:
    """Returns every key that leads to a value, nested ones as 'a/b'."""
    found = set()
    for key, value in info.items():
        if isinstance(value, Mapping):
            found |= {f"{key}/{name}" for name in names(value)}
        else:
            found.add(str(key))
    return found


def copied(value: Any) -> Any:
    """Copies an info's dicts and arrays. Other objects may not allow it, and are shared."""
    if isinstance(value, Mapping):
        return {key: copied(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def _find(info: Mapping[str, Any], key: str) -> Any:
    if key in info:
        return info[key]
    for outer, inner in _splits(key):
        if isinstance(part := info.get(outer), Mapping):
            if (value := _find(part, inner)) is not _ABSENT:
                return value
    return _ABSENT


@functools.cache
def _splits(key: str) -> list[tuple[str, str]]:
    text = str(key)
    return [(text[:i], text[i + 1 :]) for i, mark in enumerate(text) if mark in "/."]
