"""Plays whole games with an actor, apart from training."""

from collections.abc import Callable, Iterator

import numpy as np

from tfagents_lite import specs
from tfagents_lite.agents.actor import Actor
from tfagents_lite.envs.batch import EnvBatch, Game


def play(
    actor: Actor, envs: EnvBatch, episodes: int, seed: int
) -> Iterator[tuple[specs.Step, list[Game]]]:
    """Yields every step, with the games that it completed, until there are `episodes`.

    Each environment has a fixed share: taking the first to finish would favour short games.
    """
    envs.reset(seed, evaluation=True)
    actor.seed([seed, 2])
    owed = np.bincount(np.arange(episodes) % envs.num_envs, minlength=envs.num_envs)
    while owed.any():
        step = envs.step(actor.act(envs.observation, envs.first))
        games = [game for game in envs.finished if owed[game.env]]
        for game in games:
            owed[game.env] -= 1
        yield step, games


def summarize(games: list[Game]) -> dict[str, float]:
    scores = [game.score for game in games]
    return {
        "episodes": len(games),
        "mean_return": float(np.mean(scores)),
        "std_return": float(np.std(scores)),
        "mean_length": float(np.mean([game.length for game in games])),
        "truncated_episodes": sum(game.truncated for game in games),
    }


def evaluate(
    actor: Actor,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    interrupted: Callable[[], object] = lambda: False,
) -> dict[str, float]:
    """Returns the summary of `episodes` games, or nothing if it is interrupted."""
    games: list[Game] = []
    for _, finished in play(actor, envs, episodes, seed):
        if interrupted():
            return {}
        games += finished
    return summarize(games)
