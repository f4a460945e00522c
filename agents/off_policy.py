"""The replay and the update schedule that DQN, SAC and TD3 share."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.base import Agent
from tfagents_lite.agents.schedule import Event, UpdateSchedule
from tfagents_lite.compiled import mean_over_loop
from tfagents_lite.networks import weights
from tfagents_lite.replay import Batch, PrioritizedSampler, ReplayBuffer, UniformSampler

_SAMPLERS = {"uniform": UniformSampler, "prioritized": PrioritizedSampler}
_BOOKKEEPING_BYTES = 20  # For each step: its reward, age, flags and priority.

Metrics = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class ReplaySettings:
    """The arguments that every off-policy agent has. `DQNAgent` describes them."""

    gamma: float
    update_horizon: int
    min_replay_history: int
    update_period: int
    updates_per_period: int
    target_update_period: int | None
    target_update_tau: float
    replay_scheme: str
    replay_capacity: int
    batch_size: int
    replay: Callable[..., ReplayBuffer]

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> "ReplaySettings":
        """Takes the fields from a constructor's `locals()`."""
        return cls(
            **{field.name: arguments[field.name] for field in dataclasses.fields(cls)}
        )

    def __post_init__(self) -> None:
        if self.replay_scheme not in tuple(_SAMPLERS):
            raise errors.UserError(
                f"Invalid replay scheme: {self.replay_scheme}. "
                "replay_scheme is 'uniform' or 'prioritized'."
            )
        errors.check_integers(0, min_replay_history=self.min_replay_history)
        errors.check_integers(
            1,
            update_period=self.update_period,
            updates_per_period=self.updates_per_period,
            replay_capacity=self.replay_capacity,
            batch_size=self.batch_size,
        )
        if self.target_update_period is not None:
            errors.check_integers(1, target_update_period=self.target_update_period)
        errors.check_numbers(1e-9, 1, target_update_tau=self.target_update_tau)
        errors.check_factories(replay=self.replay)


class OffPolicyAgent(Agent):
    """Stores every step, and learns from replay at the multiples of `update_period`."""

    adjustable = Agent.adjustable | {
        "batch_size",
        "min_replay_history",
        "target_update_period",
        "target_update_tau",
        "update_period",
        "updates_per_period",
    }
    replay: ReplayBuffer

    def set_up_replay(
        self, settings: ReplaySettings, tracked: list[keras.Layer]
    ) -> None:
        """Finishes construction. `self.targets` will follow the built `tracked` layers."""
        self._settings, self._tracked = settings, tracked
        self.gamma = settings.gamma
        self.schedule = UpdateSchedule(
            settings.min_replay_history,
            settings.update_period,
            settings.updates_per_period,
            settings.target_update_period,
        )
        self._most_stored = min(settings.replay_capacity, self.task.total_steps)
        # No run can fill more than this. Extending the run makes room, as nothing wrapped.
        fillable = 2 * self.task.total_steps + self.task.num_envs * (
            self.spec.stack_size + 3
        )
        self._make_replay = functools.partial(
            settings.replay,
            spec=self.spec,
            capacity=min(settings.replay_capacity, fillable),
            num_envs=self.task.num_envs,
            update_horizon=settings.update_horizon,
            gamma=settings.gamma,
            sampler=_SAMPLERS[settings.replay_scheme],
            seed=int(self.host_rng.integers(2**62)),
        )
        # A priority must be written back before the next batch is drawn.
        prioritized = settings.replay_scheme == "prioritized"
        self._run_length = 1 if prioritized else settings.updates_per_period
        self.learner = self.compile(self._learn_run)
        self._sync = self.compile(self.update_targets)
        weights.blend(self.targets, tracked, 1)

    @abc.abstractmethod
    def learn(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        """Makes one update inside a graph. Returns scalar metrics and priorities [B]."""

    def epsilon(self) -> float:
        """Returns the chance of a uniformly random action now."""
        return float(self.steps < self.schedule.warmup_steps)

    def update_targets(self) -> None:
        weights.blend(self.targets, self._tracked, self._settings.target_update_tau)

    def after_update(self) -> None:
        """Moves the targets, if they move with every update."""
        if self._settings.target_update_period is None:
            self.update_targets()

    @property
    def experience_bytes(self) -> int:
        return self._most_stored * (self.spec.step_bytes + _BOOKKEEPING_BYTES)

    def prepare(self) -> None:
        super().prepare()
        errors.check_memory(
            f"A replay of {self._most_stored:,} steps",
            self.experience_bytes,
            "Lower replay_capacity.",
        )
        self.replay = self._make_replay()

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        self.actor.epsilon = self.epsilon()
        return self.actor.act(observation, first)

    def observe(self, step: specs.Step) -> None:
        settings, before = self._settings, self.steps
        self.replay.add(step)
        self.steps += len(step.first)
        for event in self.schedule.due(before, self.steps):
            if event is Event.SYNC_TARGETS:
                self._sync()
            else:
                for _ in range(settings.updates_per_period // self._run_length):
                    self._learn_from_replay()

    def forget_replay(self) -> None:
        """Waits for `min_replay_history` new steps before it learns again."""
        self.schedule.storing_since = self.steps

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        fresh = super().warm_start(saved)
        weights.blend(self.targets, self._tracked, 1)
        return fresh

    def state(self) -> dict[str, Any]:
        return {**super().state(), "stored": self.steps - self.schedule.storing_since}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.schedule.storing_since = self.steps - state["stored"]

    def _learn_from_replay(self) -> None:
        size = self._settings.batch_size * self._run_length
        batch = self.replay.sample(size, self.steps, self.task.total_steps)
        metrics, priorities = self.learner(batch._replace(key=None), self.learning_rate)
        self.record(metrics)
        if priorities is not None:
            self.replay.set_priorities(batch.key, priorities)

    def _learn_run(
        self, batches: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, Any]:
        if self._run_length == 1:
            metrics, priorities = self.learn(batches, learning_rate)
            self.after_update()
            return metrics, priorities if self.replay.sampler.uses_priorities else None
        shape = [self._run_length, self._settings.batch_size]
        runs = specs.map_nest(lambda x: tf.reshape(x, [*shape, *x.shape[1:]]), batches)

        def update(i: tf.Tensor) -> Metrics:
            metrics, _ = self.learn(
                specs.map_nest(lambda x: tf.gather(x, i), runs), learning_rate
            )
            self.after_update()
            return metrics

        return mean_over_loop(self._run_length, update), None
