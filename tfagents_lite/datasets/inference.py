"""Takes spaces from the values in a dataset, or from `Columns.action_space`."""

import collections
import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.specs import labels
from tfagents_lite.specs.labels import Choices

MOST_CHOICES = 32  # A column with more distinct whole numbers than this is a quantity.
_MOST_WORDS = 1_000
_MOST_STATES = 10_000
# Float32 is enough for a reading if it rounds by less than this share of its range.
_RESOLUTION = 1e-4


class Bounds(NamedTuple):
    low: float
    high: float


class Values:
    """What one column holds. It sees the column piece by piece.

    Args:
        most_choices: With more distinct whole numbers than this, it is a quantity.
    """

    def __init__(self, name: str, most_choices: int = MOST_CHOICES) -> None:
        self._name = name
        self._most_choices = most_choices
        self._whole: set[int] | None = set() if most_choices else None
        self._words = collections.Counter[str]()
        self.bounds = Bounds(math.inf, -math.inf)

    def add_numbers(self, values: np.ndarray) -> None:
        if not len(values):
            return
        low, high = self.bounds
        self.bounds = Bounds(min(low, values.min()), max(high, values.max()))
        if self._whole is not None and not (values % 1).any():
            self._whole.update(map(int, np.unique(values)[: self._most_choices + 1]))
            if len(self._whole) <= self._most_choices:
                return
        self._whole = None

    def add_words(self, counts: Mapping[str, int]) -> None:
        self._words.update(counts)
        if len(self._words) > _MOST_WORDS:
            raise errors.UserError(
                f"The dataset's '{self._name}' holds over {_MOST_WORDS:,} different texts, "
                f"such as '{next(iter(counts))}'. An action is a plain number, or one of a "
                "few words."
            )

    def kind(self) -> Bounds | Choices:
        if self._words:  # Each is spelled as it most often is.
            rising = sorted(self._words, key=lambda word: (self._words[word], word))
            spellings = {labels.fold(word): word for word in rising}
            return tuple(spellings[key] for key in sorted(spellings))
        return tuple(sorted(self._whole)) if self._whole else self.bounds


def box(low: Any, high: Any) -> spaces.Box:
    """Returns a Box in float32, unless that would lose the changes of a large reading."""
    low, high = np.array([low, high], np.float64)
    size = np.maximum(abs(low), abs(high))
    is_lost = (low < high) & (size * np.finfo("f").eps > _RESOLUTION * (high - low))
    dtype = np.float64 if (is_lost | (size > np.finfo("f").max)).any() else np.float32
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


def with_actions(
    spec: specs.EnvSpec, kinds: Sequence[Bounds | Choices] | spaces.Space, origin: str
) -> specs.EnvSpec:
    """Returns `spec` with a space for action columns of these kinds, or with that space."""
    space, choices = (kinds, ()) if isinstance(kinds, spaces.Space) else _join(kinds)
    changed = dataclasses.replace(spec.labels, choices=choices, actions_from=origin)
    return dataclasses.replace(spec, action_space=space, labels=changed)


def observed_kinds(columns: Sequence[Values]) -> list[Bounds | Choices]:
    """Beside a quantity, a column of whole numbers is taken for a quantity too."""
    kinds = [column.kind() for column in columns]
    are_numbers = not any(map(labels.has_words, kinds))
    if are_numbers and any(isinstance(kind, Bounds) for kind in kinds):
        return [column.bounds for column in columns]
    return kinds


def declared_kinds(given: Any, count: int) -> list[Bounds | Choices] | spaces.Space:
    """Reads `Columns.action_space`, for an action of `count` columns."""
    if isinstance(given, spaces.Space):
        return given
    if isinstance(given, np.ndarray | range):
        given = np.asarray(given).tolist()
    is_list = isinstance(given, list | tuple) and given
    if is_list and all(isinstance(part, Mapping | list | tuple) for part in given):
        if len(given) != count:
            raise errors.UserError(
                f"Columns.action_space describes {len(given)} columns, and the action has "
                f"{count}."
            )
        return [_declared(part, 1)[0] for part in given]
    return _declared(given, count)


def _declared(given: Any, count: int) -> list[Bounds | Choices]:
    if isinstance(given, Mapping) and given.keys() == {"low", "high"}:
        try:
            low, high = (np.full(count, given[end], float) for end in ("low", "high"))
            if (low <= high).all() and np.isfinite(high - low).all():
                return list(map(Bounds, low, high))
        except (TypeError, ValueError):
            pass  # The message below says what is wanted.
    elif isinstance(given, list | tuple) and given:
        if all(isinstance(x, str | numbers.Real) and x == x for x in given):
            choices = tuple(
                x if isinstance(x, str) else float(x) if x % 1 else int(x)
                for x in given
            )
            if len({*map(labels.fold, choices)}) == len(choices):
                return [choices] * count
    raise errors.UserError(
        "Columns.action_space must be finite bounds such as {'low': 0, 'high': 100}, "
        "distinct choices such as ['off', 'on'], or a list with one of those for each of "
        f"the {count} action column(s). It has {given!r}."
    )


def _join(
    kinds: Sequence[Bounds | Choices],
) -> tuple[spaces.Space, tuple[Choices, ...]]:
    """Returns the plainest space for these columns, and the choices that it cannot show."""
    if all(isinstance(kind, Bounds) for kind in kinds):
        return box(*zip(*kinds)), ()
    parts: list[Any] = []
    choices: list[Choices] = []
    for kind in kinds:
        start = kind[0]
        if isinstance(kind, Bounds):
            parts.append(box([kind.low], [kind.high]))
            choices.append(())
        elif isinstance(start, int) and kind == (*range(start, start + len(kind)),):
            parts.append(spaces.Discrete(len(kind), start=start))
            choices.append(())
        else:
            parts.append(spaces.Discrete(len(kind)))
            choices.append(kind)
    named = tuple(choices) if any(choices) else ()
    if len(parts) == 1:
        return parts[0], named
    if named or any(isinstance(part, spaces.Box) for part in parts):
        return spaces.Tuple(parts), named
    sizes, starts = zip(*((part.n, part.start) for part in parts))
    return spaces.MultiDiscrete(list(sizes), start=list(starts)), ()


def of_arrays(
    spec: specs.EnvSpec, observations: Any, actions: Any, declared: Any
) -> specs.EnvSpec:
    """Returns `spec` with spaces for nests of arrays [N, ...], whose dtypes are a guide."""
    spec = dataclasses.replace(spec, observation_space=_space_of(observations))
    is_column = isinstance(actions, np.ndarray) and actions.size == len(actions)
    kinds: Any
    if declared is not None:
        count = sum(leaf[0].size for leaf in specs.leaves(actions))
        return with_actions(spec, declared_kinds(declared, count), labels.DECLARED)
    if not is_column:
        kinds = _space_of(actions, is_action=True)
    elif spec.has_action_mask:
        masks = specs.leaves(observations[specs.ACTION_MASK])
        kinds = spaces.Discrete(sum(mask[0].size for mask in masks))
    else:
        is_float = actions.dtype.kind == "f"
        column = Values("actions", MOST_CHOICES if is_float else _MOST_STATES)
        if actions.dtype.kind == "U":
            column.add_words(collections.Counter(actions.reshape(-1).tolist()))
        else:
            column.add_numbers(actions.reshape(-1))
        kinds = [column.kind()]
    return with_actions(spec, kinds, labels.DATA)


def _space_of(data: Any, is_action: bool = False) -> spaces.Space:
    if isinstance(data, dict):
        return spaces.Dict({key: _space_of(x, is_action) for key, x in data.items()})
    if isinstance(data, tuple):
        return spaces.Tuple(_space_of(part, is_action) for part in data)
    if data.dtype.kind == "U":
        raise errors.UserError(
            "Actions in words must be one array, with one word a step."
        )
    if data.dtype == np.uint8 and data.ndim > 1 and not is_action:
        return spaces.Box(0, 255, data.shape[1:], np.uint8)
    low, high = (np.atleast_1d(x).astype(float) for x in (data.min(0), data.max(0)))
    if data.dtype.kind != "f" and (high - low).max() < _MOST_STATES:
        sizes, starts = (high - low + 1).astype(int), low.astype(int)
        if data.ndim == 1:
            return spaces.Discrete(sizes[0], start=starts[0])
        if is_action:
            return spaces.MultiDiscrete(sizes, start=starts)
    return box(low, high)
