"""Plays whole games with an actor, apart from training."""

import collections
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.agents.acting.actor import Actor, Mode
from tfagents_lite.agents.agent import Agent
from tfagents_lite.envs import eval_scope, infos
from tfagents_lite.envs.backends.backend import EpisodesLost
from tfagents_lite.envs.batch import EnvBatch, Game
from tfagents_lite.experiment import seeding

_log = logging.getLogger(__name__)

_GAME_COLUMNS = (
    "episodes",
    "mean_return",
    "std_return",
    "mean_length",
    "truncated_episodes",
)


def columns(info_keys: Sequence[str]) -> list[str]:
    """Returns the names in a summary that can score a policy."""
    return [*_GAME_COLUMNS, *(f"info/{key}" for key in info_keys)]


def check_fits(agent: Agent, spec: specs.EnvSpec) -> None:
    """Refuses an environment in which the agent cannot act."""
    if difference := agent.spec.misfit(spec):
        which = "this environment"
        if eval_scope.is_bound():
            which = f"evaluation's environment ({eval_scope.PREFIX}make_env)"
        raise errors.UserError(f"The agent does not fit {which}: {difference}")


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
        try:
            step = envs.step(actor.act(envs.observation, envs.first))
        except EpisodesLost:  # Other games take their places.
            continue
        actor.reward = step.reward
        games = [game for game in envs.finished if owed[game.env]]
        for game in games:
            owed[game.env] -= 1
        yield step, games


class _Episode(NamedTuple):
    game: Game
    info: dict[str, float]  # The last value of each key that has one.


class Results:
    """The games that `play` yields, each with the last value of each of `info_keys`.

    Episode k is game k // num_envs of environment k % num_envs. So it has the same seed
    whichever policy plays it, and however soon the others end.
    """

    def __init__(self, envs: EnvBatch, info_keys: Sequence[str] = ()) -> None:
        self._envs = envs
        self._keys = list(dict.fromkeys(info_keys))
        # For each key, its last value in each environment's game, and whether it had one.
        self._latest = np.full((len(self._keys), envs.num_envs), np.nan)
        self._seen = np.zeros(self._latest.shape, bool)
        self._played = collections.Counter[int]()
        self._episodes: dict[int, _Episode] = {}
        self._other_keys: set[str] = set()

    def note_step(self, games: list[Game]) -> None:
        """Takes in the step that the environments have just made, which completed `games`."""
        envs = self._envs
        for key, latest, seen in zip(self._keys, self._latest, self._seen):
            values, present = envs.info(key)
            latest[present] = values[present]
            seen |= present
        for game in games:
            last = zip(self._keys, self._latest[:, game.env].tolist())
            known = {key: x for key, x in last if not math.isnan(x)}
            number = self._played[game.env] * envs.num_envs + game.env
            self._episodes[number] = _Episode(game, known)
            self._played[game.env] += 1
            if not self._seen[:, game.env].all():
                self._other_keys |= infos.names(envs.outcome.infos[game.env])
        if envs.games:
            self._latest[:, envs.games.env] = np.nan
            self._seen[:, envs.games.env] = False

    def by_episode(self) -> dict[str, Any]:
        """Returns lists in the episodes' order, with None where an info had no value."""
        episodes = [self._episodes[number] for number in sorted(self._episodes)]
        return {
            "returns": [episode.game.score for episode in episodes],
            "lengths": [episode.game.length for episode in episodes],
            "infos": {
                key: [episode.info.get(key) for episode in episodes]
                for key in self._keys
            },
        }

    def summary(self, warned: set[str] | None = None) -> dict[str, float]:
        """Returns the means. That of a key which some episodes lack is 'partial/KEY'.

        Args:
            warned: Keys not to warn of again. This adds to it.
        """
        games = [episode.game for episode in self._episodes.values()]
        scores = [game.score for game in games]
        summary = {
            "episodes": len(games),
            "mean_return": float(np.mean(scores)),
            "std_return": float(np.std(scores)),
            "mean_length": float(np.mean([game.length for game in games])),
            "truncated_episodes": sum(game.truncated for game in games),
        }
        warned = set() if warned is None else warned
        for key, values in self.by_episode()["infos"].items():
            known = [value for value in values if value is not None]
            if known:
                kind = "info" if len(known) == len(games) else "partial"
                summary[f"{kind}/{key}"] = float(np.mean(known))
            # That none has it, and that only some have it, are each worth a warning.
            problem = f"{key} in {'some' if known else 'none'}"
            if len(known) < len(games) and problem not in warned:
                warned.add(problem)
                self._warn_of_missing(key, len(known))
        return summary

    def _warn_of_missing(self, key: str, count: int) -> None:
        if count:
            _log.warning(
                "Runner.info_keys: only %d of %d evaluation episodes had a number for '%s', "
                "so there is no info/%s, and partial/%s is the mean of those.",
                count,
                len(self._episodes),
                key,
                key,
                key,
            )
        else:
            _log.warning(
                "Runner.info_keys: no evaluation episode had a number for '%s', so there is "
                "no info/%s.%s",
                key,
                key,
                errors.suggestion(str(key), self._other_keys - {key}),
            )


def collect(
    actor: Actor,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    info_keys: Sequence[str] = (),
) -> Results:
    """Plays `episodes` games."""
    results = Results(envs, info_keys)
    for _, games in play(actor, envs, episodes, seed):
        results.note_step(games)
    return results


def evaluate(
    actor: Actor, envs: EnvBatch, episodes: int, seed: int
) -> dict[str, float]:
    """Returns the summary of `episodes` games."""
    return collect(actor, envs, episodes, seed).summary()


class Evaluator:
    """Plays a run's evaluations, on environments and with an actor of their own.

    Args:
        open_envs: Returns environments for that many episodes.
    """

    def __init__(
        self,
        agent: Agent,
        open_envs: Callable[[int], EnvBatch],
        info_keys: Sequence[str],
    ) -> None:
        self._agent = agent
        self._open_envs = open_envs
        self._info_keys = info_keys
        self._envs: EnvBatch | None = None
        self._actors: dict[tuple[Mode, float], Actor] = {}
        self._warned: set[str] = set()

    def prepare(self, episodes: int) -> tuple[Actor, EnvBatch]:
        """Makes what is missing. A callback may have changed how the agent is evaluated."""
        agent = self._agent
        if self._envs is None:
            self._envs = self._open_envs(episodes)
            check_fits(agent, self._envs.spec)
            self._envs.translate = agent.spec.translation_to(self._envs.spec)
        kind = (agent.evaluation_mode, agent.epsilon_eval)
        if kind not in self._actors:
            actor = agent.make_actor(self._envs.num_envs, agent.evaluation_mode)
            self._actors = {kind: actor}
        return self._actors[kind], self._envs

    def evaluate(
        self, episodes: int, run_seed: int, interrupted: Callable[[], object]
    ) -> dict[str, float] | None:
        """Returns the games' summary, or None if it is interrupted."""
        actor, envs = self.prepare(episodes)
        seeds = np.random.SeedSequence([run_seed, self._agent.steps])
        seed = int(seeds.generate_state(1)[0])
        results = Results(envs, self._info_keys)
        # Its environments' draws from the global streams must not reach training.
        with seeding.seeded_numpy_and_python(seed):
            for _, games in play(actor, envs, episodes, seed):
                if interrupted():
                    return None
                results.note_step(games)
        return results.summary(self._warned)
