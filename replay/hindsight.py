"""Hindsight replay (arXiv:1707.01495): steps are read as if their goal had been one they reached."""

import dataclasses
from typing import Any

import gin
import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.replay import gather
from tfagents_lite.replay.buffer import Batch, ReplayBuffer, StacksAt
from tfagents_lite.replay.goal_checks import ACHIEVED, DESIRED, GoalChecks

_GOALS = "desired_goals"


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Hindsight:
    """Hindsight replay (arXiv:1707.01495), which gives steps the goals that they reached.

    Bind `hindsight = @Hindsight()` on `DQNAgent`, `SACAgent` or `TD3Agent`. See
    docs/how-to/goals.md.

    Args:
        goals_per_step: How many samples get a new goal, on average, for each sample that
            keeps its own.
        strategy: With `'future'`, the new goal is what a random later step of the episode
            achieved, the step itself included. With `'final'`, it is what the episode's
            last stored step achieved.
    """

    goals_per_step: float = 4
    strategy: str = "future"

    def __post_init__(self) -> None:
        errors.check_numbers(0, goals_per_step=self.goals_per_step)
        errors.check_choice("strategy", self.strategy, ("future", "final"))


class HindsightReplay(ReplayBuffer):
    """Stores steps as they came, and relabels them each time they are read."""

    def __init__(
        self, spec: specs.EnvSpec, *arguments: Any, hindsight: Hindsight, **options: Any
    ) -> None:
        self._checks = GoalChecks(spec)
        super().__init__(spec, *arguments, **options)
        self._goals = spec.goals
        self._hindsight = hindsight

    def complete(self, batch: Batch) -> Batch:
        if _GOALS not in batch.extras:
            return batch
        extras = dict(batch.extras)
        goal, next_goal = extras.pop(_GOALS)
        return batch._replace(
            observation=batch.observation | {DESIRED: goal},
            next_observation=batch.next_observation | {DESIRED: next_goal},
            extras=extras,
        )

    def choose_goals(self, rows: np.ndarray) -> np.ndarray:
        """Returns, for each row, how many steps on its new goal was achieved, or 0 for none."""
        ahead = self.storage.steps_left(rows)
        if self._hindsight.strategy == "future":
            ahead = self._rng.integers(1, ahead, endpoint=True)
        keeps_goal = (
            self._rng.random(len(rows)) * (1 + self._hindsight.goals_per_step) < 1
        )
        return np.where(keeps_goal, 0, ahead)

    def _read(self, rows: np.ndarray, stacks_at: StacksAt) -> Batch:
        storage = self.storage
        ahead, included = storage.steps_from(rows, self.update_horizon)
        reward, terminated = storage.reward[ahead], storage.terminated[ahead]
        distance = self.choose_goals(rows)
        is_new = distance > 0
        goal = specs.take(storage.observation[ACHIEVED], storage.later(rows, distance))
        # A return ends where the new goal was achieved: later steps went for another.
        included[is_new] &= np.arange(ahead.shape[1]) < distance[is_new, None]
        if (relabelled := included & is_new[:, None]).any():
            reward[relabelled], terminated[relabelled] = self._outcomes(
                ahead[relabelled], specs.take(goal, relabelled.nonzero()[0])
            )
        included[:, 1:] &= ~np.logical_or.accumulate(terminated, axis=1)[:, :-1]
        returns = self._summed(reward, terminated, included)
        batch = self._batch(rows, *returns, stacks_at)
        goals = tuple(
            self._goal_stacks(at, is_new, goal)
            for at in (rows, storage.later(rows, returns[-1]))
        )
        batch = batch._replace(extras=batch.extras | {_GOALS: goals})
        is_on_device = isinstance(batch.observation, specs.FrameRows)
        return batch if is_on_device else self.complete(batch)

    def _outcomes(
        self, steps: np.ndarray, goal: specs.Nest
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards and the terminations of the steps in these rows, under `goal`.

        A termination that its own goal did not cause, such as a crash, stays, and so does
        what it cost.
        """
        storage, goals = self.storage, self._goals
        achieved = specs.take(storage.observation[ACHIEVED], storage.later(steps, 1))
        own_goal = specs.take(storage.observation[DESIRED], steps)
        stored, ended = storage.reward[steps], storage.terminated[steps]
        computed = self._reward(achieved, own_goal)
        ends_by_goal = goals.terminated(achieved, own_goal)
        stays = ended & ~ends_by_goal
        reward = self._reward(achieved, goal)
        self._checks.compare(
            steps, storage.counts.sum(), stored, computed, stays, ends_by_goal & ~ended
        )
        self._checks.watch(computed, reward)
        reward += stays * (stored - computed)
        if self._spec.clips_rewards:
            # Clipping has hidden how large a crash's cost was.
            reward = np.where(stays & (abs(stored) == 1), stored, reward.clip(-1, 1))
        return reward, goals.terminated(achieved, goal) | stays

    def _reward(self, achieved: specs.Nest, desired: specs.Nest) -> np.ndarray:
        reward = self._goals.reward(achieved, desired)
        return reward.clip(-1, 1) if self._spec.clips_rewards else reward

    def _goal_stacks(
        self, rows: np.ndarray, is_new: np.ndarray, goal: specs.Nest
    ) -> specs.Nest:
        """Returns the desired goals that the actor would have seen at `rows`."""
        storage, spec = self.storage, self._spec
        ages, column = storage.age[rows], storage.observation[DESIRED]
        own = gather.observations(spec, column, ages, rows, storage.num_envs)
        new = gather.observations(spec, goal, ages, np.arange(len(rows)), stride=0)
        new = specs.map_nest(lambda x, like: x.astype(like.dtype), new, own)
        return specs.where(is_new, new, own)
