"""Gives every backend one meaning of a step, and keeps the score of whole games."""

import logging
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from tfagents_lite import errors, specs
from tfagents_lite.envs import infos
from tfagents_lite.envs.backends.backend import Backend, EpisodesLost, Seeds, fresh_log
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.envs.results import BadResult
from tfagents_lite.specs import translation

_log = logging.getLogger(__name__)


class Game(NamedTuple):
    """A finished game, with all its lives.

    Attributes:
        env: The index of the environment that played it.
        score: The sum of its rewards, as the environment gave them.
        length: How many steps it had.
        truncated: Whether it was cut short, as by a time limit.
    """

    env: int
    score: float
    length: int
    truncated: bool


class Games(NamedTuple):
    """Finished games as columns, with the fields of `Game`."""

    env: np.ndarray
    score: np.ndarray
    length: np.ndarray
    truncated: np.ndarray


class EnvBatch:
    """Environments that step together and restart by themselves. `make_env` returns them.

    After `reset`, choose an action for `observation` and `first`, call `step`, and
    repeat. Every array has a row for each environment.

    Attributes:
        spec: The `EnvSpec`, which a `Task` needs.
        num_envs: How many environments there are.
        observation: What to act on next: one frame for each environment.
        first: Whether each row of `observation` begins an episode.
        outcome: The result of the last step as it came, with raw rewards and infos.
        games: The games of `finished` as columns of arrays, or None if there are none.
    """

    observation: specs.Nest
    first: np.ndarray
    _waiting: np.ndarray | None  # Whose next step only resets.
    _lives: np.ndarray
    _scores: np.ndarray
    _lengths: np.ndarray

    def __init__(
        self,
        backend: Backend,
        spec: specs.EnvSpec,
        num_envs: int,
        clip_rewards: bool = False,
        terminal_on_life_loss: bool = False,
    ) -> None:
        self.backend = backend
        self.spec = spec
        # A policy whose actions came from a dataset sets this, by `translation_to`.
        self.translate: translation.Translation = translation.unchanged
        self.num_envs = num_envs
        self._mask = ActionMask(spec) if spec.has_action_mask else None
        self.games: Games | None = None
        self._all = np.ones(num_envs, bool)
        self._steps = -1  # Until they are reset or restored.
        self._clip_rewards = clip_rewards
        self._terminal_on_life_loss = terminal_on_life_loss

    @property
    def finished(self) -> list[Game]:
        """A list with a `Game` for each game that the last step ended."""
        if self.games is None:
            return []
        return list(map(Game, *(column.tolist() for column in self.games)))

    @property
    def has_reset_steps(self) -> bool:
        """Whether a copy spends a step on each reset, which is not `Step.valid`."""
        return getattr(self.backend, "mode", None) is AutoresetMode.NEXT_STEP

    def info(self, key: str) -> infos.Column:
        """Returns a value of the last step's infos. A row that only reset has none."""
        values, present = infos.column(self.outcome.infos, key)
        return infos.Column(values, present & self._valid)

    def reset(self, seed: int, evaluation: bool = False) -> None:
        """Starts new episodes. Call it before the first step.

        With `evaluation`, the episodes get seeds that training never uses.
        """
        self._seeds = Seeds(seed, evaluation)
        self._steps = 0
        self._start_games([0] * self.num_envs)

    def step(self, action: specs.Nest) -> specs.Step:
        """Plays one action in each environment, and returns the `Step`.

        If a lost Ray actor's episodes cannot be put back, it raises `EpisodesLost`. No
        step was then made, and every environment is at the start of a new game.
        """
        if self._steps < 0:
            raise errors.UserError("Call reset(seed) before the first step.")
        count = self.num_envs
        if self._waiting is not None:
            count -= int(np.count_nonzero(self._waiting))
        self._steps += count
        try:
            outcome = self.outcome = self.backend.step(self.translate(action))
        except BadResult as error:
            raise self._refusal(error) from error.__cause__
        except EpisodesLost as error:
            _log.warning("%s All open episodes are closed as truncated.", error)
            self._steps -= count
            self._start_games([log["episode"] + 1 for log in self.backend.logs()])
            raise
        terminated, truncated = outcome.terminated, outcome.truncated
        over = terminated | truncated
        self._scores += outcome.reward
        waited, self._waiting = self._waiting, outcome.waiting
        valid = self._valid = self._all.copy() if waited is None else ~waited
        self._lengths += 1 if waited is None else valid
        self.games = None
        if np.count_nonzero(over):
            truncated = truncated & ~terminated
            self.games = self._finish(over, truncated)
        if self._terminal_on_life_loss:
            terminated = terminated | ((outcome.lives < self._lives) & ~over & valid)
            over = terminated | truncated
        reward = outcome.reward.clip(-1, 1) if self._clip_rewards else outcome.reward
        step = specs.Step(
            self.observation,
            self.first,
            action,
            reward.astype(np.float32),
            outcome.last_observation,
            terminated,
            truncated,
            valid,
        )
        self.observation = outcome.observation
        self.first = over if waited is None else over | waited
        if outcome.waiting is not None:
            self.first = self.first & ~outcome.waiting
        self._lives = outcome.lives
        self._check_mask()
        return step

    def state(self) -> dict[str, Any]:
        return {
            "seed": self._seeds.root,
            "steps": self._steps,
            "logs": self.backend.logs(),
            "observation": specs.leaves(self.observation),
            "first": self.first.copy(),
            "scores": self._scores.copy(),
            "lengths": self._lengths.copy(),
        }

    def restore(self, state: dict[str, Any]) -> np.ndarray:
        """Replays the games in progress, and returns which could not be put back.

        Those start a new game instead, and the old one is never reported.
        """
        self._seeds = Seeds(state["seed"])
        self._steps = state["steps"]
        logs = list(state["logs"])
        lost = np.zeros(self.num_envs, bool)
        while True:  # Again after each new loss; a fresh game is never lost.
            same = self._start(logs)
            for ours, saved in zip(
                specs.leaves(self.observation), state["observation"]
            ):
                same &= (ours == saved).reshape(self.num_envs, -1).all(axis=1)
            if (same | lost).all():
                break
            for i in np.flatnonzero(~same & ~lost):
                logs[i] = fresh_log(logs[i]["episode"] + 1)
                lost[i] = True
        self._check_mask()
        self.first = state["first"] | lost
        self._scores = np.where(lost, 0.0, state["scores"])
        self._lengths = np.where(lost, 0, state["lengths"])
        return lost

    def close(self) -> None:
        """Closes the environments, and ends any workers."""
        self.backend.close()

    def _start_games(self, episodes: list[int]) -> None:
        self._start([fresh_log(episode) for episode in episodes])
        self._check_mask()
        self.first = np.ones(self.num_envs, bool)
        self.games = None
        self._scores = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)

    def _start(self, logs: list[dict[str, Any]]) -> np.ndarray:
        """Returns which logs were played to their end."""
        self._waiting = None
        try:
            self.observation, self._lives, played = self.backend.reset(
                self._seeds, logs
            )
        except BadResult as error:
            raise self._refusal(error) from error.__cause__
        return played

    def _finish(self, over: np.ndarray, truncated: np.ndarray) -> Games:
        (envs,) = over.nonzero()
        games = Games(envs, self._scores[envs], self._lengths[envs], truncated[envs])
        self._scores[envs] = 0
        self._lengths[envs] = 0
        return games

    def _check_mask(self) -> None:
        if self._mask:
            try:
                playing = None if self._waiting is None else ~self._waiting
                self._mask.check_playable(self.observation, playing)
            except BadResult as error:
                raise self._refusal(error) from None

    def _refusal(self, error: BadResult) -> errors.UserError:
        kind = "Evaluation environment" if self._seeds.evaluation else "Environment"
        who = f"{kind} {error.row}"
        if error.row is None:
            who = f"The batched {kind.lower()}"
        return errors.UserError(
            f"{who} gave {error.what} at step {self._steps}. {error.rule}"
        )
