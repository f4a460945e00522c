"""Pairs an agent's encoders with those of another run, whose actions or agent may differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import keras

from tfagents_lite import errors, specs
from tfagents_lite.networks import weights
from tfagents_lite.networks.names import NamedLayers, Parts

Saved = Mapping[str, list[dict[str, Any]]]
"""What `weights.export` returns."""

_ACTING_PARTS = ("target", "q", "policy", "actor")  # A target is saved only if it acts.


def pair(parts: Parts, saved: Saved) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns each encoder in `parts`, and its saved namesake or else the one that acted."""
    ours = {}
    theirs = {}
    for name, encoder in _encoders(parts).items():
        ours[name] = NamedLayers({"encoder": encoder})
        theirs[name] = _saved_encoder(saved, name, len(encoder.weights))
    if not ours:
        raise errors.UserError(
            "This agent has no encoder with weights, so there is none to start from "
            "another run's. Its `network` must have layers."
        )
    return ours, theirs


def advice(parts: Parts, saved: Saved, reason: str = "") -> str:
    """Returns a line that advises taking only the encoder, if its layers would fit."""
    try:
        weights.pair(*pair(parts, saved))
    except errors.UserError:
        return ""
    return f"\n{reason}To take only the encoder, bind Runner.warm_start_parts = ['encoder']."


def inputs_of(spec: specs.EnvSpec) -> specs.EnvSpec:
    """Returns the spec with nothing of its actions.

    A mask's size follows the actions. An encoder that reads it shows that in its weights.
    """
    observations = spec.observation_space
    parts = specs.children(observations)
    if spec.has_action_mask and len(parts) > 1:
        del parts[specs.ACTION_MASK]
        observations = gym.spaces.Dict(list(parts.items()))
    return dataclasses.replace(
        spec,
        observation_space=observations,
        action_space=specs.UNKNOWN,
        labels=specs.Labels(spec.labels.observation_columns),
    )


def _encoders(parts: Parts) -> dict[str, keras.Layer]:
    """Returns those that have weights, by their network's name, such as 'critics/0'."""
    return {
        f"{part}/{name}".removesuffix("/encoder"): layer
        for part, layers in parts.items()
        for name, layer in getattr(layers, "by_name", {}).items()
        if name.rpartition("/")[2] == "encoder" and layer.weights
    }


def _saved_encoder(saved: Saved, network: str, count: int) -> list[dict[str, Any]]:
    """Returns the weights for a network's encoder, named as that network names them."""
    acting = next((part for part in _ACTING_PARTS if part in saved), "")
    entries = [entry for part in saved.values() for entry in part]
    if not all(entry["name"] for entry in entries):  # The encoder is listed first.
        return saved.get(acting, [])[:count]
    for source in (network, acting):
        found = [
            entry | {"name": network + entry["name"].removeprefix(source)}
            for entry in entries
            if entry["name"].startswith(f"{source}/encoder/")
        ]
        if found:
            break
    return found
