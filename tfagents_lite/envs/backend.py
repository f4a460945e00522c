"""The interface of whatever steps a batch of simulators, and its in-process form."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from tfagents_lite import specs

MAX_REPLAYED_STEPS = 100_000
"""A longer episode is not put back on resume, so that its action log stays small."""


class Outcome(NamedTuple):
    """The result of a step. A game that ended has already been restarted."""

    observation: specs.Nest  # To act on next.
    last_observation: specs.Nest  # The same, but before any restart.
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    lives: np.ndarray  # Of the game that `observation` shows; 0 if it has none.
    infos: list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Seeds:
    """Gives each episode a seed. Training and evaluation never share one."""

    root: int
    evaluation: bool = False

    def of(self, env: int, episode: int) -> int:
        sequence = np.random.SeedSequence(self.root, spawn_key=(env, episode))
        return int(sequence.generate_state(1)[0] >> 2) + (self.evaluation << 30)


class Backend(Protocol):
    observation_space: gym.Space
    action_space: gym.Space

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        """Starts each log's `episode` and repeats its `actions`, if it can.

        Returns the observations, the lives, and which logs were played to their end.
        """

    def step(self, action: specs.Nest) -> Outcome: ...

    def logs(self) -> list[dict[str, Any]]:
        """Returns, for each environment, what `reset` needs to put it back."""

    def close(self) -> None: ...


def fresh_log(episode: int) -> dict[str, Any]:
    return {"episode": episode, "actions": []}


class SerialBackend:
    """Steps environments one after another. `indices` are their places in the batch."""

    def __init__(self, factory: Callable[[], gym.Env], indices: Sequence[int]) -> None:
        self.envs = [factory() for _ in indices]
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space
        self._indices = indices
        self._episodes = [0 for _ in indices]
        self._actions: list[list[Any]] = [[] for _ in indices]
        self._lives = np.zeros(len(indices), np.int64)

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        self._seeds = seeds
        observations, played = zip(
            *(self._replay(i, log) for i, log in enumerate(logs))
        )
        observation = specs.batch(self.observation_space, observations)
        return observation, self._lives.copy(), np.array(played)

    def step(self, action: specs.Nest) -> Outcome:
        results = [self._step(i, row) for i, row in enumerate(specs.unbatch(action))]
        observations, rewards, terminated, truncated, infos = zip(*results)
        # Batched before any reset, which may write into the array that step returned.
        observation = last = specs.batch(self.observation_space, observations)
        if any(terminated) or any(truncated):
            following = [
                self._start(i, self._episodes[i] + 1) if ended or cut else shown
                for i, (shown, _, ended, cut, _) in enumerate(results)
            ]
            observation = specs.batch(self.observation_space, following)
        return Outcome(
            observation,
            last,
            np.array(rewards, np.float64).reshape(len(results)),
            np.array(terminated, bool),
            np.array(truncated, bool),
            self._lives.copy(),
            list(infos),
        )

    def logs(self) -> list[dict[str, Any]]:
        logs = [fresh_log(episode) for episode in self._episodes]
        for log, actions in zip(logs, self._actions):
            if len(actions) > MAX_REPLAYED_STEPS:
                log["actions"] = None
            elif actions:
                log["actions"] = specs.leaves(specs.batch(self.action_space, actions))
        return logs

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start(self, i: int, episode: int) -> Any:
        self._episodes[i], self._actions[i] = episode, []
        seed = self._seeds.of(self._indices[i], episode)
        observation, info = self.envs[i].reset(seed=seed)
        self._lives[i] = info.get("lives", 0)
        return observation

    def _step(self, i: int, action: Any) -> tuple[Any, ...]:
        if len(self._actions[i]) <= MAX_REPLAYED_STEPS:
            # A copy, as the environment is free to change its argument.
            self._actions[i].append(
                action if np.isscalar(action) else specs.map_nest(np.copy, action)
            )
        result = self.envs[i].step(action)
        self._lives[i] = result[4].get("lives", 0)
        return result

    def _replay(self, i: int, log: dict[str, Any]) -> tuple[Any, bool]:
        observation = self._start(i, log["episode"])
        if log["actions"]:
            actions = specs.from_leaves(
                specs.nest_of(self.action_space), log["actions"]
            )
            for action in specs.unbatch(actions):
                observation, _, terminated, truncated, _ = self._step(i, action)
                if terminated or truncated:
                    return observation, False
        return observation, log["actions"] is not None
