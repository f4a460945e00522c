"""The `record` command."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.datasets import minari_io
from tfagents_lite.envs.backends.backend import SerialBackend
from tfagents_lite.envs.batch import EnvBatch, Game
from tfagents_lite.experiment import evaluation
from tfagents_lite.storage import disk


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
    """Writes whole episodes as a new Minari dataset, with single frames and raw rewards.

    It returns a dict with the means and counts that `evaluate` returns, and with the
    dataset's `folder`. It needs the `minari` extra.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        dataset: The name of the new dataset. A name that ends in a version, such as
            `'cartpole/expert-v0'`, is a Minari id. Any other name is a folder, and so is
            one that starts with `./`.
    """
    with open_run(base_dir, checkpoint, gin_bindings, env) as run:
        _check_recordable("observation", run.agent.spec.observation_space)
        _check_recordable("action", run.agent.spec.action_space)
        envs, actor = run.open_game(episodes, seed)
        name = type(run.agent).__name__
        target = os.fspath(dataset)
        folder = minari_io.destination(target)
        results = evaluation.Results(envs, run.runner.info_keys)
        # Each environment's game so far, as (observation, action, reward).
        trajectories: list[list[Any]] = [[] for _ in range(envs.num_envs)]
        with disk.new_folder(folder) as scratch:
            with disk.writing(folder):
                write = minari_io.writer(
                    target, scratch, envs.spec, _plain_spec(envs), name
                )
            for step, finished in evaluation.play(actor, envs, episodes, seed):
                rows = (
                    step.observation,
                    envs.translate(step.action),
                    envs.outcome.reward,
                )
                for i, row in enumerate(specs.unbatch(rows)):
                    if step.valid[i]:
                        trajectories[i].append(row)
                for game in finished:
                    last = specs.take(step.next_observation, game.env)
                    episode = _episode(envs.spec, trajectories[game.env], last, game)
                    with disk.writing(folder):
                        write(**episode)
                for game in envs.finished:
                    trajectories[game.env] = []
                results.note_step(finished)
        return {**results.summary(), "folder": str(folder)}


def _episode(
    spec: specs.EnvSpec, trajectory: list[Any], last_observation: Any, game: Game
) -> dict[str, Any]:
    """Returns the fields of Minari's `EpisodeBuffer`."""
    frames, actions, rewards = zip(*trajectory)
    is_last = np.arange(game.length) == game.length - 1
    return {
        "observations": specs.batch(
            spec.observation_space, [*frames, last_observation]
        ),
        "actions": specs.batch(spec.action_space, actions),
        "rewards": np.array(rewards),
        "terminations": is_last & (not game.truncated),
        "truncations": is_last & game.truncated,
    }


def _check_recordable(name: str, space: gym.Space) -> None:
    """Refuses what Minari cannot store: it makes each key the name of an HDF5 group."""
    if space.shape and 0 in space.shape:
        raise errors.UserError(
            f"A Minari dataset cannot hold '{name}', {space}, which has no values."
        )
    for key, child in specs.children(space).items():
        is_name = (
            isinstance(key, str) and key not in ("", ".") and not {*key} & {*"/\0"}
        )
        if isinstance(space, gym.spaces.Dict) and not is_name:
            raise errors.UserError(
                f"A Minari dataset cannot hold the key {key!r} of '{name}'. Its keys are "
                "names: text with no '/'."
            )
        _check_recordable(f"{name}/{key}", child)


def _plain_spec(envs: EnvBatch) -> gym.envs.registration.EnvSpec | None:
    """Returns the spec from which Minari could make the same environment, if there is one."""
    spec = (
        envs.backend.envs[0].spec if isinstance(envs.backend, SerialBackend) else None
    )
    if spec and isinstance(spec.entry_point, str) and not spec.additional_wrappers:
        return spec
    return None
