"""Loads only the encoder of another run, whose actions, or whose agent, may differ."""

from collections.abc import Mapping
from typing import Any

import keras

from tfagents_lite import errors
from tfagents_lite.networks import weights
from tfagents_lite.networks.names import NamedLayers, Parts

Saved = Mapping[str, list[dict[str, Any]]]
"""What `weights.export` returns."""

_ACTING_PARTS = ("target", "q", "policy", "actor")  # A target is saved only if it acts.


def load(parts: Parts, saved: Saved) -> None:
    """Gives each encoder in `parts` its saved namesake, or else the one that acted.

    The statistics of observations come too, as the encoder's inputs depend on them.
    """
    ours: dict[str, Any] = {}
    theirs = {}
    for name, encoder in _encoders(parts).items():
        ours[name] = NamedLayers({"encoder": encoder})
        theirs[name] = _saved_encoder(saved, name, len(encoder.weights))
    if not ours:
        raise errors.UserError(
            "This agent has no encoder with weights, so there is none to start from "
            "another run's. Its `network` must have layers."
        )
    if statistics := saved.get("normalizer"):
        count = statistics[0]["value"]
        if "normalizer" in parts:
            ours["normalizer"] = parts["normalizer"]
            theirs["normalizer"] = statistics
        elif count:
            raise errors.UserError(
                "The saved encoder was trained on normalised observations. Give this agent "
                "normalize_observations = True."
            )
    weights.restore(ours, theirs)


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
    if not all("name" in entry for entry in entries):
        return saved.get(acting, [])[:count]  # Format 1 lists the encoder first.
    for source in (network, acting):
        found = [
            entry | {"name": network + entry["name"].removeprefix(source)}
            for entry in entries
            if entry["name"].startswith(f"{source}/encoder/")
        ]
        if found:
            break
    return found
