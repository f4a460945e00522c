"""Reinforcement learning for TensorFlow 2 and Keras 3.

The functions' arguments are named as the commands' flags. These arguments mean the same
in every function that takes them.

Args:
    base_dir: The run's folder. The functions that only read weights also take a folder
        that `Agent.save` wrote.
    gin_files: The path of a gin file, the name of a preset, or a list of those. Later
        ones win.
    gin_bindings: A line of gin, a list of lines, or a dict from bindings' names to Python
        values. NumPy's numbers count as Python's. These bindings win over the gin files,
        and over a trained run's own configuration.
    env: A Gymnasium id, or a function that makes one new environment at each call. With
        `make_env.batched`, that function takes `num_envs` and returns a `VectorEnv`. With
        None, the configuration names the environment.
    dataset: Logged episodes. Give a path, a Minari id, a dict of arrays, a DataFrame or
        the result of `Columns.read`. With None, the agent's own `dataset` setting holds.
        See docs/how-to/datasets.md.
    steps: The length of the run, in agent steps. With None, `Runner.steps` holds.
    seed: The seed that fixes every random choice. With None, `Runner.seed` holds.
    episodes: How many whole episodes to play.
    checkpoint: Which of the run's weights to use: `'last'`, `'best'`, a step whose
        weights were kept, or the path of a copy of a checkpoint.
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
    """Imports TensorFlow when a name is first used, and not with the package."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module(f"{__name__}.startup").import_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
