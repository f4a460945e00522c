"""What a dataset calls a policy's inputs and outputs."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite.specs.gym_spaces import nest_of
from tfagents_lite.specs.nests import leaves

Choices = tuple[str | int | float, ...]

# Where an action space may come from.
ENVIRONMENT = "the environment"
DATA = "the data"
DECLARED = "Columns.action_space"

# The words that a reading or a flag may have in place of 1 and 0.
YES = ("true", "yes", "on", "y", "t", "wahr", "vrai")
NO = ("false", "no", "off", "n", "f", "falsch", "faux")


@dataclasses.dataclass(frozen=True)
class Labels:
    """It is empty for a policy that has met only environments.

    Attributes:
        observation_columns: A table's name for each element, as `action_columns` has too.
        choices: If any action is a word or one of some sparse numbers, what the values 0,
            1, 2... of each leaf of the action stand for. A leaf that is its own value has ().
        actions_from: ENVIRONMENT, DATA or DECLARED. With the last two, the policy fits any
            environment whose actions include its own.
        other_roles: The table's column of rewards, of episodes and so on, by their roles.
    """

    observation_columns: tuple[str, ...] = ()
    action_columns: tuple[str, ...] = ()
    choices: tuple[Choices, ...] = ()
    actions_from: str = ENVIRONMENT
    other_roles: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        return self != Labels()

    def describe_observations(self, space: spaces.Space) -> str:
        return _in_columns(str(space), self.observation_columns)

    def describe_actions(self, space: spaces.Space) -> str:
        parts = [
            f"one of {list(choices)}" if choices else str(leaf)
            for choices, leaf in zip(self.choices, leaves(nest_of(space)))
        ]
        return _in_columns(" and ".join(parts) or str(space), self.action_columns)

    def other_columns(self, other: "Labels") -> str:
        """Says how the columns differ, if both have names for them, or returns ''."""
        for name in ("observation_columns", "action_columns"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours and theirs and [*map(fold, ours)] != [*map(fold, theirs)]:
                return f"the {name} were {list(ours)} in training, and are {list(theirs)} here."
        return ""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Labels":
        return cls(
            tuple(saved["observation_columns"]),
            tuple(saved["action_columns"]),
            tuple(map(tuple, saved["choices"])),
            saved["actions_from"],
            saved["other_roles"],
        )


def _in_columns(text: str, columns: Sequence[str]) -> str:
    line = " ".join(text.split())
    return f"{line}, in {', '.join(columns)}" if columns else line


def fold(word: Any) -> str:
    """Returns the form in which names and words are compared.

    Letter case, spacing, Unicode's variants of a letter and a last full stop do not count.
    """
    text = unicodedata.normalize("NFKC", str(word))
    return " ".join(text.split()).casefold().removesuffix(".")


def has_words(choices: Choices) -> bool:
    return any(isinstance(choice, str) for choice in choices)


def indices(choices: Choices, values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Returns the place of each value among the choices, or -1 where it is none of them."""
    values = np.asarray(values)
    if has_words(choices) or values.dtype.kind not in "biuf":
        places = {fold(choice): i for i, choice in enumerate(choices)}
        distinct, inverse = np.unique(values, return_inverse=True)
        return np.array([places.get(fold(x), -1) for x in distinct], int)[inverse]
    known = np.array(choices)
    if known.dtype.kind == "f":  # A file may hold 0.1 in either precision.
        known, values = known.astype(np.float32), values.astype(np.float32)
    order = known.argsort()
    nearest = order[np.searchsorted(known, values, sorter=order) % len(known)]
    return np.where(known[nearest] == values, nearest, -1)
