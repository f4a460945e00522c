"""Says which entry of an `action_mask` belongs to which choice of an action.

An environment lays its mask out in the action space's own order. A policy lays its logits
out in the order of `specs.leaves`, which sorts a Dict's keys.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.envs.results import BadResult


class ActionMask:
    """Reads the mask of a spec that has one.

    Attributes:
        columns: For each choice, in the order of the logits, its place among the mask's
            leaves when those are flattened and joined in the order of `specs.leaves`.
    """

    def __init__(self, spec: specs.EnvSpec) -> None:
        mask = specs.nest_of(spec.observation_space)[specs.ACTION_MASK]
        actions = self._actions = specs.nest_of(spec.action_space)
        sizes = [math.prod(leaf.shape) for leaf in specs.leaves(mask)]
        places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        places = specs.from_leaves(mask, places[: len(sizes)])
        self.columns = _columns(places, actions, "action")
        # An action is one decision or several, each among some choices.
        self._decisions = [
            (name, count)
            for name, leaf in specs.named_leaves("action", actions).items()
            for count in specs.choices(leaf)
        ]
        self._starts = np.cumsum([0, *(count for _, count in self._decisions)])[:-1]

    def legal(self, observation: specs.Nest) -> np.ndarray:
        """Returns bool [B, choices], in the order of the logits, for single frames."""
        leaves = specs.leaves(observation[specs.ACTION_MASK])
        rows = np.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], axis=1)
        return rows[:, self.columns] != 0

    def forbids(self, legal: np.ndarray, action: specs.Nest) -> np.ndarray:
        """Returns bool [B]: which actions make a choice that `legal` rules out."""
        chosen = [
            (values - leaf.start).astype(np.int64).reshape(len(values), -1)
            for leaf, values in zip(specs.leaves(self._actions), specs.leaves(action))
            if specs.choices(leaf)
        ]
        if not chosen:
            return np.zeros(len(legal), bool)
        columns = self._starts + np.concatenate(chosen, axis=1)
        return np.any(~np.take_along_axis(legal, columns, axis=1), axis=1)

    def check_playable(
        self, observation: specs.Nest, rows: np.ndarray | None = None
    ) -> None:
        """Refuses frames that leave some decision with no legal choice.

        Args:
            rows: Which frames to check, as bool [B], if not all.
        """
        playable = np.logical_or.reduceat(self.legal(observation), self._starts, axis=1)
        if rows is not None:
            playable[~rows] = True
        if not playable.all():
            row, decision = np.argwhere(~playable)[0].tolist()
            name, count = self._decisions[decision]
            start = self._starts[decision]
            entries = self.columns[start : start + count]
            raise BadResult(
                "an action_mask that allows no action",
                f"The entries {entries.min()} to {entries.max()}, of '{name}', are all 0. "
                "Until an episode ends, every decision needs a legal choice.",
                row,
            )


def count_choices(actions: specs.Nest) -> int:
    """Returns the length of a mask for a nest of action spaces."""
    return sum(sum(specs.choices(leaf)) for leaf in specs.leaves(actions))


def flatten(mask: Any, actions: spaces.Space, batched: bool = False) -> np.ndarray:
    """Returns a mask that is flat, or nested as the actions are, in their own order."""
    if isinstance(mask, dict) and isinstance(actions, spaces.Dict):
        pairs = [(mask[key], actions[key]) for key in actions if key in mask]
    elif isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        children = list(specs.children(actions).values())
        if len(children) != len(mask):
            children = [actions] * len(mask)
        pairs = list(zip(mask, children))
    else:
        array = np.asarray(mask)
        return array.reshape(*array.shape[:1], -1) if batched else array.ravel()
    parts = [flatten(part, space, batched) for part, space in pairs]
    return np.concatenate(parts, axis=-1) if parts else np.zeros(0)


def _columns(places: specs.Nest, actions: specs.Nest, name: str) -> np.ndarray:
    """Returns the mask's `places` in the order of the logits of `actions`."""
    if isinstance(places, dict) and isinstance(actions, dict):
        if places.keys() <= actions.keys():
            return _joined(
                {
                    key: _columns(places.get(key, ()), child, f"{name}/{key}")
                    for key, child in actions.items()
                }
            )
    elif isinstance(places, tuple) and isinstance(actions, dict | tuple):
        keys = list(actions) if isinstance(actions, dict) else range(len(actions))
        sizes = [count_choices(actions[key]) for key in keys]
        if sizes == [len(_joined(part)) for part in places]:
            return _joined(
                {
                    key: _columns(part, actions[key], f"{name}/{key}")
                    for key, part in zip(keys, places)
                }
            )
    return _end_to_end(places, actions, name)


def _end_to_end(places: specs.Nest, actions: specs.Nest, name: str) -> np.ndarray:
    """Pairs the mask's entries with the choices, both in their spaces' own order."""
    flat = _joined(list(specs.leaves_by_path(places).values()))
    if len(flat) != count_choices(actions):
        raise errors.UserError(
            f"The action_mask has {len(flat)} entries, but '{name}', {actions}, has "
            f"{count_choices(actions)} discrete choices."
        )
    by_path = {}
    for path, leaf in specs.leaves_by_path(actions).items():
        by_path[path], flat = np.split(flat, [count_choices(leaf)])
    columns = _joined([by_path[path] for path in specs.paths(actions)])
    # Gymnasium sorts some Dicts' keys and not others, so such an order may be an accident.
    if isinstance(places, dict) and isinstance(actions, dict) and len(places) > 1:
        if not np.array_equal(columns, _joined(places)):
            raise errors.UserError(
                f"Cannot tell which of the action_mask's parts {list(places)} belongs to "
                f"which of {list(actions)} in '{name}'. Give them the same keys."
            )
    return columns


def _joined(places: specs.Nest) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *specs.leaves(places)])
