"""Reinforcement learning for TensorFlow 2 and Keras 3.

Importing this package does not import TensorFlow; using one of its names does.
"""

import importlib
from typing import Any

import gymnasium
from gin import enter_interactive_mode

__all__ = [
    "Callback",
    "Columns",
    "UserError",
    "check",
    "estimate",
    "evaluate",
    "export",
    "load",
    "play",
    "record",
    "train",
]

_HOMES = {
    "Callback": "experiment.callbacks",
    "Columns": "datasets",
    "UserError": "errors",
    "check": "commands.check",
    "estimate": "commands.estimate",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "play": "commands.play",
    "record": "commands.record",
    "load": "commands.load",
    "train": "commands.train",
}

# A notebook cell that defines a configurable can then be run again.
enter_interactive_mode()

gymnasium.register(
    "tfagents_lite/CartPoleNoVel-v1",
    entry_point="tfagents_lite.envs.tasks:CartPoleNoVelocity",
    max_episode_steps=500,
    reward_threshold=475.0,
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module(f"{__name__}.startup").import_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
