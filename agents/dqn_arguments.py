"""Checks on what `DQNAgent` is given, beyond each argument's own rule."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.agents.values import Value


def refuse_unused(reason: str, **is_set: object) -> None:
    """Refuses the first setting that was changed from its default, as it would do nothing."""
    for name, changed in is_set.items():
        if changed:
            raise errors.UserError(f"DQNAgent.{name} cannot be used {reason}.")


def check_has_image(spec: specs.EnvSpec) -> None:
    if not any(
        map(spec.is_spatial, specs.leaves(specs.nest_of(spec.observation_space)))
    ):
        raise errors.UserError(
            f"augmentation needs an image, and {spec.observation_space} has none."
        )


def make_value(factory: Callable[[], Value]) -> Value:
    value = factory()
    if not isinstance(value, Value):
        raise errors.UserError(f"DQNAgent.value must make a Value, not {value!r}.")
    return value


def as_stacks(spec: specs.EnvSpec, observation: specs.Nest) -> specs.Nest:
    """Returns a batch of stacked observations in the space's dtypes, or refuses it."""

    def conform(blank: np.ndarray, rows: Any) -> np.ndarray:
        array = np.asarray(rows, blank.dtype)
        if not array.ndim or array.shape[1:] != blank.shape:
            raise errors.UserError(
                f"Expected a batch of observations, each of shape {blank.shape}, but got "
                f"an array of shape {array.shape}."
            )
        return array

    return specs.map_nest(conform, spec.blank_stack(), observation)
