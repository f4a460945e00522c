"""Plays whole games with an actor, apart from training."""

from collections.abc import Callable, Iterator

import numpy as np

from tfagents_lite import specs
from tfagents_lite.agents.actor import Actor, Mode
from tfagents_lite.agents.base import Agent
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
        actor.reward = step.reward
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


class Evaluator:
    """Plays a run's evaluations, on environments and with an actor of their own.

    Args:
        open_envs: Returns environments for that many episodes.
    """

    def __init__(self, agent: Agent, open_envs: Callable[[int], EnvBatch]) -> None:
        self._agent = agent
        self._open_envs = open_envs
        self._envs: EnvBatch | None = None
        self._actors: dict[tuple[Mode, float], Actor] = {}

    def prepare(self, episodes: int) -> tuple[Actor, EnvBatch]:
        """Makes what is missing. A callback may have changed how the agent is evaluated."""
        agent = self._agent
        if self._envs is None:
            self._envs = self._open_envs(episodes)
        kind = (agent.evaluation_mode, agent.epsilon_eval)
        if kind not in self._actors:
            actor = agent.make_actor(self._envs.num_envs, agent.evaluation_mode)
            self._actors = {kind: actor}
        return self._actors[kind], self._envs

    def evaluate(
        self, episodes: int, run_seed: int, interrupted: Callable[[], object]
    ) -> dict[str, float]:
        """Returns the games' summary, or nothing if it is interrupted."""
        actor, envs = self.prepare(episodes)
        seed = np.random.SeedSequence([run_seed, self._agent.steps]).generate_state(1)[
            0
        ]
        return evaluate(actor, envs, episodes, int(seed), interrupted)
