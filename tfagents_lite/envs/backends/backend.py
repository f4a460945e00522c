"""The interface of whatever steps a batch of simulators, and its in-process form."""

import dataclasses
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.envs import infos, results, wrappers
from tfagents_lite.envs.fixed_spaces import FixedSpaces

MAX_REPLAYED_STEPS = 100_000
"""A longer episode is not put back on resume, so that its action log stays small."""


class Outcome(NamedTuple):
    """The result of a step. A game that ended has been restarted, unless it is `waiting`."""

    observation: specs.Nest  # To act on next.
    last_observation: specs.Nest  # The same, but before any restart.
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    lives: np.ndarray  # Of the game that `observation` shows; 0 if it has none.
    infos: Sequence[dict[str, Any]]
    # The copies that are between games, if any. Their next step pays and ends nothing.
    waiting: np.ndarray | None = None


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


def make_log(space: gym.Space, episode: int, actions: list[Any]) -> dict[str, Any]:
    """Returns what `Backend.reset` needs to put an episode back."""
    log = fresh_log(episode)
    if len(actions) > MAX_REPLAYED_STEPS:
        log["actions"] = None
    elif actions:
        log["actions"] = specs.leaves(specs.batch(space, actions))
    return log


def actions_of(space: gym.Space, log: dict[str, Any]) -> list[Any]:
    if not log["actions"]:
        return []
    return specs.unbatch(specs.from_leaves(specs.nest_of(space), log["actions"]))


class EpisodesLost(errors.UserError):
    """A worker was lost in a step, and its episodes could not be put back."""


class SerialBackend:
    """Steps environments one after another. `indices` are their places in the batch.

    All that they return passes through `results`, here or in a worker.
    """

    _open: "weakref.WeakSet[SerialBackend]" = weakref.WeakSet()

    def __init__(self, factory: Callable[[], gym.Env], indices: Sequence[int]) -> None:
        self.envs: list[gym.Env] = []
        self._simulator_ids: set[int] = set()
        self._open.add(self)
        try:
            for _ in indices:
                self._add(factory())
        except BaseException:
            self.close()
            raise
        self.env = self.envs[0]
        self.observation_space = self.env.observation_space
        self.action_space = self.env.action_space
        self._reader = results.ObservationReader(self.observation_space)
        self._spaces = [FixedSpaces(env) for env in self.envs]
        self._indices = indices
        self._episodes = [0 for _ in indices]
        self._actions: list[list[Any]] = [[] for _ in indices]
        self._lives = [0 for _ in indices]

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        self._seeds = seeds
        # One warning is enough: training's first copy looks, up to its first step.
        self._looks_for_mask = self._indices[0] == 0 and not seeds.evaluation
        observations, played = zip(
            *(self._replay(i, log) for i, log in enumerate(logs))
        )
        return self._read(observations), np.array(self._lives), np.array(played)

    def step(self, action: specs.Nest) -> Outcome:
        steps = [self._step(i, row) for i, row in enumerate(specs.unbatch(action))]
        observations, rewards, terminated, truncated, step_infos = zip(*steps)
        # Copied before any reset, which may write into the array that step returned.
        observation = last = self._read(observations, terminated)
        if True in terminated or True in truncated:
            # A reset may clear the dict that holds the episode's last values, too.
            step_infos = tuple(
                infos.copied(info) if ended or cut else info
                for _, _, ended, cut, info in steps
            )
            following = [
                self._start(i, self._episodes[i] + 1) if ended or cut else shown
                for i, (shown, _, ended, cut, _) in enumerate(steps)
            ]
            observation = self._read(following)
        return Outcome(
            observation,
            last,
            np.array(rewards),
            np.array(terminated),
            np.array(truncated),
            np.array(self._lives),
            list(step_infos),
        )

    def logs(self) -> list[dict[str, Any]]:
        return [
            make_log(self.action_space, episode, actions)
            for episode, actions in zip(self._episodes, self._actions)
        ]

    def close(self) -> None:
        self._open.discard(self)
        for env in self.envs:
            env.close()

    def _add(self, env: gym.Env) -> None:
        if any(id(env.unwrapped) in other._simulator_ids for other in self._open):
            raise errors.UserError(
                f"The environment factory returned the same object twice: {env.unwrapped}. "
                "Each of Runner.num_envs, and each copy for evaluation, needs one of its "
                "own. Make it inside the function, as in `lambda: MyEnv()`."
            )
        self.envs.append(env)
        self._simulator_ids.add(id(env.unwrapped))
        first = self.envs[0]
        if env.action_space != first.action_space:
            raise errors.UserError(
                f"Copies of the environment have different action spaces: "
                f"{first.action_space} and {env.action_space}."
            )

    def _read(
        self, observations: Sequence[Any], terminated: Sequence[bool] = ()
    ) -> specs.Nest:
        try:
            return self._reader.read(observations, terminated)
        except results.BadResult as error:
            raise error.in_row(self._indices[error.row]) from None

    def _start(self, i: int, episode: int) -> Any:
        self._episodes[i] = episode
        self._actions[i] = []
        seed = self._seeds.of(self._indices[i], episode)
        try:
            observation, info = results.reset(self.envs[i], seed)
            self._spaces[i].check()
        except results.BadResult as error:
            raise error.in_row(self._indices[i]) from error.__cause__
        self._note_info(i, info)
        return observation

    def _step(self, i: int, action: Any) -> tuple[Any, float, bool, bool, Any]:
        log = self._actions[i]
        if len(log) <= MAX_REPLAYED_STEPS:
            # A copy, as the environment is free to change its argument.
            is_scalar = isinstance(action, np.generic)
            log.append(action if is_scalar else specs.map_nest(np.copy, action))
        try:
            result = results.step(self.envs[i], action)
        except results.BadResult as error:
            raise error.in_row(self._indices[i]) from error.__cause__
        if result[4] or self._lives[i]:
            self._note_info(i, result[4])
        return result

    def _note_info(self, i: int, info: Mapping[str, Any]) -> None:
        self._lives[i] = results.lives(info)
        if self._looks_for_mask and i == 0:
            has_warned = wrappers.warn_of_unread_mask(self.envs[0], info)
            self._looks_for_mask = not (has_warned or self._actions[0])

    def _replay(self, i: int, log: dict[str, Any]) -> tuple[Any, bool]:
        observation = self._start(i, log["episode"])
        for action in actions_of(self.action_space, log):
            observation, _, terminated, truncated, _ = self._step(i, action)
            if terminated or truncated:
                return observation, False
        return observation, log["actions"] is not None
