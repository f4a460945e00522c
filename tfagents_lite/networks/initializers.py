"""The weight initialisers of the published baselines, by name."""

import math
from typing import Any

import keras

from tfagents_lite import errors

DTYPE = "float32"
"""Every layer of ours is given this, so that Keras's global settings do not change it."""

_SCHEMES = {
    "glorot": lambda: keras.initializers.GlorotUniform(),
    # Dopamine's distributional agents.
    "rainbow": lambda: keras.initializers.VarianceScaling(3**-0.5, "fan_in", "uniform"),
    # Uniform within 1 / sqrt(fan_in), PyTorch's default.
    "fan_in": lambda: keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform"),
    # PPO's hidden layers.
    "orthogonal": lambda: keras.initializers.Orthogonal(math.sqrt(2)),
}


def make(name: str) -> Any:
    """Returns a new initialiser. A shared one would give its layers equal weights."""
    errors.check_choice("initializer", name, tuple(_SCHEMES))
    return _SCHEMES[name]()
