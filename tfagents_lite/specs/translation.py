"""Plays actions that came from a dataset in an environment whose actions include them."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors
from tfagents_lite.specs import labels as labels_module
from tfagents_lite.specs.flat import Element, element_columns, elements
from tfagents_lite.specs.gym_spaces import nest_of, zeros
from tfagents_lite.specs.labels import Choices, Labels
from tfagents_lite.specs.nests import Nest, paths

Translation = Callable[[Nest], Nest]
"""From a batch of a policy's actions to a batch of an environment's."""


def unchanged(action: Nest) -> Nest:
    return action


def between(ours: spaces.Space, labels: Labels, theirs: spaces.Space) -> Translation:
    """Returns how actions of `ours` are played in `theirs`, or says why they cannot be."""
    if not labels.choices and ours == theirs:
        return unchanged
    sources, targets = elements(ours), elements(theirs)
    problem = (
        f"the policy's actions are {labels.describe_actions(ours)}, and the environment's, {theirs}, "
        "do not include them."
    )
    are_dicts = isinstance(ours, spaces.Dict) and isinstance(theirs, spaces.Dict)
    if len(sources) != len(targets) or (
        are_dicts and paths(nest_of(ours)) != paths(nest_of(theirs))
    ):
        raise errors.UserError(problem)
    is_listed = labels.actions_from == labels_module.DECLARED
    tables = [
        _table(source, choices, target, is_listed, problem)
        for source, choices, target in zip(
            sources, labels.choices or [()] * len(sources), targets
        )
    ]
    if ours == theirs and all(x is None or (np.diff(x) == 1).all() for x in tables):
        return unchanged

    def translate(action: Nest) -> Nest:
        given = element_columns(action)
        played = zeros(theirs, len(given[0]))
        for column, values, table, source, target in zip(
            element_columns(played), given, tables, sources, targets
        ):
            values = values if table is None else table[values - source.low]
            column[:] = np.clip(values, target.low, target.high)  # For rounding.
        return played

    return translate


def _table(
    source: Element, choices: Choices, target: Element, is_listed: bool, problem: str
) -> np.ndarray | None:
    """Returns the target's value for each choice of the source, or None for a quantity."""
    if source.is_box:
        bounds = np.array([source.low, source.high])
        if target.holds(bounds).all() and source.is_whole >= target.is_whole:
            return None
        raise errors.UserError(problem)
    count = int(source.high - source.low) + 1
    values = np.array(choices) if choices else source.low + np.arange(count)
    if not labels_module.has_words(choices) and target.holds(values).all():
        return values
    if target.is_box or target.high - target.low + 1 != count:
        raise errors.UserError(problem)
    if not is_listed:
        raise errors.UserError(
            f"{problem} If they stand for those, train with Columns.action_space listing "
            "them in that order."
        )
    return target.low + np.arange(count)
