"""The `record` command."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tfagents_lite import specs
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.demonstrations import minari_io
from tfagents_lite.envs.backend import SerialBackend
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment import evaluation


def record(
    base_dir: str | os.PathLike[str],
    *,
    dataset: str | os.PathLike[str],
    episodes: int = 10,
    env: str | Callable[..., gym.Env] | None = None,
    seed: int = 0,
    checkpoint: str | int = "last",
    gin_bindings: parsing.Bindings = (),
) -> dict[str, Any]:
    """Writes whole games as a new Minari dataset, with single frames and raw rewards.

    `dataset` is an id such as 'cartpole/expert-v0', or else a folder. Returns the games'
    scores, as `evaluate` does, and the dataset's `folder`.
    """
    with open_run(base_dir, checkpoint, gin_bindings, env) as run:
        envs, actor = run.open_game(episodes, seed)
        spec, games = envs.spec, []
        trails: list[list[Any]] = [[] for _ in range(envs.num_envs)]
        name = type(run.agent).__name__
        with minari_io.writer(os.fspath(dataset), spec, _plain_spec(envs), name) as (
            folder,
            write,
        ):
            for step, finished in evaluation.play(actor, envs, episodes, seed):
                rows = specs.unbatch(
                    (step.observation, step.action, envs.outcome.reward)
                )
                for trail, row in zip(trails, rows):
                    trail.append(row)
                for game in finished:
                    frames, actions, rewards = zip(*trails[game.env])
                    last = specs.take(step.next_observation, game.env)
                    is_last = np.arange(game.length) == game.length - 1
                    write(
                        observations=specs.batch(
                            spec.observation_space, [*frames, last]
                        ),
                        actions=specs.batch(spec.action_space, actions),
                        rewards=np.array(rewards),
                        terminations=is_last & (not game.truncated),
                        truncations=is_last & game.truncated,
                    )
                for game in envs.finished:
                    trails[game.env] = []
                games += finished
        return {**evaluation.summarize(games), "folder": str(folder)}


def _plain_spec(envs: EnvBatch) -> gym.envs.registration.EnvSpec | None:
    """Returns the spec from which Minari could make the same environment, if there is one."""
    spec = (
        envs.backend.envs[0].spec if isinstance(envs.backend, SerialBackend) else None
    )
    if spec and isinstance(spec.entry_point, str) and not spec.additional_wrappers:
        return spec
    return None
