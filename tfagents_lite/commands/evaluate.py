"""The `eval` command."""

import os
from collections.abc import Callable

import gymnasium as gym

from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.experiment import evaluation


def evaluate(
    base_dir: str | os.PathLike[str],
    *,
    episodes: int = 10,
    env: str | Callable[..., gym.Env] | None = None,
    seed: int = 0,
    checkpoint: str | int = "last",
    gin_bindings: parsing.Bindings = (),
) -> dict[str, float]:
    """Plays whole games on seeds that training never sees.

    Returns `episodes`, `mean_return`, `std_return`, `mean_length`, `truncated_episodes`,
    and the `step` of the weights.
    """
    with open_run(base_dir, checkpoint, gin_bindings, env) as run:
        envs, actor = run.open_game(episodes, seed)
        return {**evaluation.evaluate(actor, envs, episodes, seed), "step": run.step}
