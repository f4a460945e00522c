"""Gives every backend one meaning of a step, and keeps the score of whole games."""

from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs.backend import Backend, Seeds, fresh_log


class Game(NamedTuple):
    """A finished game: all its lives, with the rewards as the environment gave them."""

    env: int
    score: float
    length: int
    truncated: bool


class EnvBatch:
    """Environments that step together and restart by themselves.

    After `reset`, choose an action for `observation` and `first`, call `step`, and repeat.

    Attributes:
        observation: What to act on next: one frame for each environment.
        first: Where `observation` begins an episode.
        outcome: The backend's result of the last step, with raw rewards and infos.
        finished: The games that the last step ended.
    """

    def __init__(
        self,
        backend: Backend,
        spec: specs.EnvSpec,
        num_envs: int,
        clip_rewards: bool = False,
        terminal_on_life_loss: bool = False,
    ) -> None:
        self.backend, self.spec, self.num_envs = backend, spec, num_envs
        self._clip_rewards = clip_rewards
        self._terminal_on_life_loss = terminal_on_life_loss

    def reset(self, seed: int, evaluation: bool = False) -> None:
        self._seeds = Seeds(seed, evaluation)
        logs = [fresh_log(0) for _ in range(self.num_envs)]
        self.observation, self._lives, _ = self.backend.reset(self._seeds, logs)
        self.first = np.ones(self.num_envs, bool)
        self._scores = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, np.int64)
        self._steps = 0
        self._check_finite(observation=self.observation)

    def step(self, action: specs.Nest) -> specs.Step:
        outcome = self.outcome = self.backend.step(action)
        self._steps += self.num_envs
        self._check_finite(observation=outcome.last_observation, reward=outcome.reward)
        terminated, truncated = (
            outcome.terminated,
            outcome.truncated & ~outcome.terminated,
        )
        over = terminated | truncated
        self._scores += outcome.reward
        self._lengths += 1
        self.finished = []
        if over.any():
            self._check_finite(observation=outcome.observation)
            self.finished = [
                Game(
                    i, float(self._scores[i]), int(self._lengths[i]), bool(truncated[i])
                )
                for i in np.flatnonzero(over).tolist()
            ]
            self._scores[over], self._lengths[over] = 0, 0
        if self._terminal_on_life_loss:
            terminated = terminated | ((outcome.lives < self._lives) & ~over)
        reward = outcome.reward.clip(-1, 1) if self._clip_rewards else outcome.reward
        step = specs.Step(
            self.observation,
            self.first,
            action,
            reward.astype(np.float32),
            outcome.last_observation,
            terminated,
            truncated,
        )
        self.observation, self._lives = outcome.observation, outcome.lives
        self.first = terminated | truncated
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
        self._seeds, self._steps = Seeds(state["seed"]), state["steps"]
        logs, lost = list(state["logs"]), np.zeros(self.num_envs, bool)
        while True:  # Again after each new loss; a fresh game is never lost.
            self.observation, self._lives, same = self.backend.reset(self._seeds, logs)
            for ours, saved in zip(
                specs.leaves(self.observation), state["observation"]
            ):
                same &= (ours == saved).reshape(self.num_envs, -1).all(axis=1)
            if (same | lost).all():
                break
            for i in np.flatnonzero(~same & ~lost):
                logs[i], lost[i] = fresh_log(logs[i]["episode"] + 1), True
        self.first = state["first"] | lost
        self._scores = np.where(lost, 0.0, state["scores"])
        self._lengths = np.where(lost, 0, state["lengths"])
        return lost

    def close(self) -> None:
        self.backend.close()

    def _check_finite(self, **nests: specs.Nest) -> None:
        for name, nest in nests.items():
            for index, leaf in enumerate(specs.leaves(nest)):
                if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
                    where = tuple(np.argwhere(~np.isfinite(leaf))[0])
                    kind = (
                        "Evaluation environment"
                        if self._seeds.evaluation
                        else "Environment"
                    )
                    raise errors.UserError(
                        f"{kind} {where[0]} gave {leaf[where]} in its "
                        f"{list(specs.named_leaves(name, nest))[index]} at step "
                        f"{self._steps}. Observations and rewards must be finite."
                    )
