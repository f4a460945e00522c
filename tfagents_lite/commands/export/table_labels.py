"""Puts a table's column names, and its words or numbers for actions, into an export."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.specs import labels


def metadata(spec: specs.EnvSpec) -> dict[str, list[Any]]:
    """Returns those that the policy has, by the names that `Policy` gives them."""
    found: dict[str, list[Any]] = {
        "observation_columns": list(spec.labels.observation_columns),
        "action_columns": list(spec.labels.action_columns),
        "action_choices": list(map(list, spec.labels.choices)),
    }
    return {name: values for name, values in found.items() if values}


def labelled(spec: specs.EnvSpec, action: specs.Nest) -> specs.Nest:
    """Does in a graph what `EnvSpec.labelled` does."""
    if not spec.labels.choices:
        return action
    leaves = [
        tf.gather(_constant(choices), index) if choices else index
        for choices, index in zip(spec.labels.choices, specs.leaves(action))
    ]
    return specs.from_leaves(action, leaves)


def unlabelled(spec: specs.EnvSpec, leaves: list[np.ndarray]) -> list[np.ndarray]:
    """Undoes `labelled`, for the leaves of an action that a runtime gave."""
    return [
        labels.indices(choices, [*map(_decoded, leaf.tolist())]) if choices else leaf
        for choices, leaf in zip(spec.labels.choices, leaves)
    ]


def _constant(choices: labels.Choices) -> tf.Tensor:
    if labels.has_words(choices):
        return tf.constant(list(map(str, choices)))
    values = np.array(choices)
    return tf.constant(values, tf.float32 if values.dtype.kind == "f" else tf.int64)


def _decoded(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
