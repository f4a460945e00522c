"""Reads and writes the variables of Keras layers as plain arrays."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import keras
import numpy as np

from tfagents_lite import errors

Parts = Mapping[str, Sequence[keras.Layer]]
"""An agent's networks, grouped under names that checkpoints keep."""


def variables(layers: Iterable[keras.Layer]) -> list[keras.Variable]:
    """Returns every variable, including batch-norm statistics and dropout seeds."""
    return [variable for layer in layers for variable in layer.variables]


def trainable(layers: Iterable[keras.Layer]) -> list[keras.Variable]:
    return [variable for layer in layers for variable in layer.trainable_variables]


def blend(
    target: Sequence[keras.Layer], online: Sequence[keras.Layer], tau: float
) -> None:
    """Moves the target's weights, trainable or not, a fraction `tau` towards the online's."""
    for target_layer, online_layer in zip(target, online, strict=True):
        for old, new in zip(target_layer.weights, online_layer.weights, strict=True):
            if tau == 1 or "float" not in old.dtype:
                old.assign(new.value)
            else:
                old.assign_add(tau * (new.value - old.value))


def export(parts: Parts) -> dict[str, list[dict[str, Any]]]:
    """Returns each part's weights in order. Keras's own names vary from build to build."""
    return {
        name: [
            {"path": weight.path, "kind": kind, "value": np.asarray(weight.numpy())}
            for kind, weight in _described(layers)
        ]
        for name, layers in parts.items()
    }


def restore(parts: Parts, saved: Mapping[str, list[dict[str, Any]]]) -> None:
    """Loads what `export` returned, or names the first layer that differs and loads nothing."""
    pairs = []
    for name, layers in parts.items():
        for ours, theirs in zip_longest(_described(layers), saved.get(name, [])):
            here = f"{ours[0]} of shape {tuple(ours[1].shape)}" if ours else "nothing"
            there = (
                f"{theirs['kind']} of shape {theirs['value'].shape}"
                if theirs
                else "nothing"
            )
            if here != there:
                raise errors.UserError(
                    f"The saved weights do not fit layer '{ours[1].path if ours else theirs['path']}'"
                    f" of the {name} network: it has {here}, and they have {there}."
                )
            pairs.append((ours[1], theirs["value"]))
    for weight, value in pairs:
        weight.assign(value)


def _described(layers: Sequence[keras.Layer]) -> list[tuple[str, keras.Variable]]:
    """Pairs each weight with its name and its layer's activation, which shapes do not show."""
    activations = {
        id(weight): getattr(getattr(sublayer, "activation", None), "__name__", "")
        for layer in layers
        for sublayer in layer._flatten_layers()
        for weight in sublayer.weights
    }
    return [
        (f"a {activations[id(weight)]} {_name(weight)}".replace("  ", " "), weight)
        for layer in layers
        for weight in layer.weights
    ]


def _name(weight: keras.Variable) -> str:
    return "variable" if weight.name.startswith("variable") else weight.name
