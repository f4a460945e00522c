"""Reads the numbers that `Runner.info_keys` names out of an environment's infos."""

import functools
import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import errors, specs

FINAL = "final_info"
_ABSENT = object()


class Column(NamedTuple):
    """One key's value for each copy."""

    values: np.ndarray  # NaN for None.
    present: np.ndarray  # Which copies have the key. The other values mean nothing.


def read(info: Mapping[str, Any], key: str) -> float | None:
    """Returns None if the info lacks the key, and NaN if it holds None there.

    'a/b' and 'a.b' name `info['a']['b']`, unless the info has that very key.
    """
    path = _locate(info, key)
    return _number(path[-1][0][path[-1][1]] if path else _ABSENT, key)


def column(infos: Sequence[Mapping[str, Any]], key: str) -> Column:
    """Returns `read` for every copy."""
    if isinstance(infos, Batched):
        return infos.column(key)
    values = [read(info, key) for info in infos]
    return Column(np.array(values, float), np.array([x is not None for x in values]))


class Batched(Sequence[dict[str, Any]]):
    """A `VectorEnv`'s info. It is split into a dict for each copy only if one is asked for.

    Each value has a row for each copy, or is one for all. '_KEY' says which copies have KEY.

    Args:
        restarted: The copies that were reset in this step. If the info has a 'final_info',
            that describes their step, and the rest describes their next game.
    """

    def __init__(
        self, info: Mapping[str, Any], size: int, restarted: np.ndarray | None
    ) -> None:
        self._info = info
        self._size = size
        self._restarted = restarted if FINAL in info else None

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        row = range(self._size)[index]
        is_final = self._restarted is not None and self._restarted[row]
        return self._row(self._info[FINAL] if is_final else self._info, row)

    def copied(self) -> "Batched":
        """Returns one that a reset of the simulator cannot change."""
        return Batched(copied(self._info), self._size, self._restarted)

    def column(self, key: str) -> Column:
        found = self._column(self._info, key)
        if self._restarted is None:
            return found
        final = self._column(self._info[FINAL], key)
        return Column(*specs.where(self._restarted, tuple(final), tuple(found)))

    def _column(self, info: Mapping[str, Any], key: str) -> Column:
        path = _locate(info, key)
        value: Any = _ABSENT
        present = np.full(self._size, bool(path))
        for holder, name in path:  # Each level may say which copies have it.
            value = holder[name]
            present &= np.asarray(holder.get(f"_{name}", True), bool)
        if not self._has_rows(value):
            return Column(np.full(self._size, _number(value, key), float), present)
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and array.size == self._size:
            return Column(array.reshape(-1).astype(float), present)
        values = [_number(x, key) if has else None for x, has in zip(value, present)]
        return Column(np.array(values, float), present)

    def _row(self, info: Mapping[str, Any], row: int) -> dict[str, Any]:
        own = {}
        for key, value in info.items():
            is_flags = str(key).startswith("_") and key[1:] in info
            if is_flags or key in (FINAL, "final_obs"):
                continue
            if f"_{key}" in info and not info[f"_{key}"][row]:
                continue
            if isinstance(value, Mapping):
                own[key] = self._row(value, row)
            else:
                own[key] = value[row] if self._has_rows(value) else value
        return own

    def _has_rows(self, value: Any) -> bool:
        is_array = getattr(value, "ndim", 0) > 0
        return (is_array or isinstance(value, list | tuple)) and len(
            value
        ) == self._size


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


def _number(value: Any, key: str) -> float | None:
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


def _locate(info: Mapping[str, Any], key: str) -> list[tuple[Mapping[str, Any], str]]:
    """Returns each dict on the way to a key's value, with the name to take there, or []."""
    if key in info:
        return [(info, key)]
    for outer, inner in _splits(key):
        if isinstance(part := info.get(outer), Mapping):
            if rest := _locate(part, inner):
                return [(info, outer), *rest]
    return []


@functools.cache
def _splits(key: str) -> list[tuple[str, str]]:
    text = str(key)
    return [(text[:i], text[i + 1 :]) for i, mark in enumerate(text) if mark in "/."]
