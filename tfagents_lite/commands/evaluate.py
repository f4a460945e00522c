"""The `eval` command."""

import os
from collections.abc import Callable
from typing import Any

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
) -> dict[str, Any]:
    """Plays whole episodes on seeds that training never uses, and returns a dict.

    The dict has `episodes`, `mean_return`, `std_return`, `mean_length` and
    `truncated_episodes`, an `info/KEY` for each of `Runner.info_keys`, and the `step` of
    the weights. Each episode's own results are in `returns`, `lengths` and `infos`. See
    docs/how-to/evaluation.md.

    `help(tfagents_lite)` describes the arguments that the functions share.
    """
    with open_run(base_dir, checkpoint, gin_bindings, env) as run:
        envs, actor = run.open_game(episodes, seed)
        results = evaluation.collect(actor, envs, episodes, seed, run.runner.info_keys)
        return {**results.summary(), "step": run.step, **results.by_episode()}
