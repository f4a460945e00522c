"""How DQN, SAC and TD3 join their parts: store each step, and learn from replay."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import devices, loops, specs
from tfagents_lite.agents.base import Agent
from tfagents_lite.agents.overlap import Call, Overlap
from tfagents_lite.agents.replay_experience import ReplayExperience
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.schedule import Event
from tfagents_lite.compiled import Compiled
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.replay import Batch, ReplayBuffer, gather

Metrics = dict[str, tf.Tensor]


class ReplayLearner(Protocol):
    """Turns a batch into new weights. It knows no replay and no environment."""

    targets: TargetNetworks

    def update(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        """Makes one update inside a graph. Returns scalar metrics and priorities [B]."""


class OffPolicyAgent(Agent):
    """A subclass makes `scaling`, `learner`, `experience` and `update_schedule`."""

    adjustable = Agent.adjustable | {
        "batch_size",
        "min_replay_history",
        "target_update_period",
        "target_update_tau",
        "update_horizon",
        "update_period",
        "updates_per_period",
    }
    can_overlap = True
    learner: ReplayLearner
    experience: ReplayExperience
    scaling: Scaling
    _policy_has_extras = False
    _overlap: Overlap | None = None  # Made at its first use.
    _warm_started = False  # If so, its own policy fills the replay.

    @property
    def replay(self) -> ReplayBuffer:  # type: ignore[override]
        return self.experience.buffer

    @property
    def gamma(self) -> float:
        """The discount at this step."""
        return self.experience.returns_at(self._returns_step())[1]

    @property
    def experience_bytes(self) -> int:
        return self.experience.bytes

    def epsilon(self) -> float:
        """Returns the chance of a uniformly random action at this step."""
        warming_up = self.steps < self.update_schedule.min_replay_history
        return float(warming_up and not self._warm_started)

    def prepare(self) -> None:
        super().prepare()
        batches = self._batches_per_call()
        if self._overlaps:  # Those of two rounds.
            schedule = self.update_schedule
            periods = -(-self.task.num_envs // schedule.update_period)
            batches = 2 * periods * schedule.updates_per_period
        rows = self.experience.batch_size * batches
        self._check_batch_fits(
            rows * self.experience.stacks_per_sample,
            "Lower batch_size or updates_per_period.",
        )

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        self.actor.epsilon = self.epsilon()
        return self.actor.act(observation, first)

    def observe(self, step: specs.Step) -> None:
        self._store(step)
        before = self.steps
        self.steps += len(step.first)
        events = self.update_schedule.due(before, self.steps)
        if events and self._overlaps:
            self._launch(events)
            return
        for event in events:
            if event is Event.SYNC_TARGETS:
                self._sync_targets()
            elif self.experience.can_sample():
                self._learn_from_replay()

    def wait(self) -> None:
        if self._overlap:
            self._overlap.wait()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self.experience.annealed(self._returns_step())

    def forget_replay(self) -> None:
        """Waits for `min_replay_history` new steps before it learns again."""
        self.update_schedule.storing_since = self.steps
        if self._overlap:
            self._overlap.forget_priorities()

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        self.wait()
        self.scaling.check_matches(saved)
        fresh = super().warm_start(saved)
        self.learner.targets.copy()
        self._warm_started = True
        return fresh

    def warm_start_encoder(self, saved: Mapping[str, Any]) -> None:
        self.wait()
        super().warm_start_encoder(saved)
        self.learner.targets.copy()

    def state(self) -> dict[str, Any]:
        return {
            **super().state(),
            "stored": self.steps - self.update_schedule.storing_since,
            "warm_started": self._warm_started,
            "overlap": self._overlap and self._overlap.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.wait()
        super().restore(state)
        self.update_schedule.storing_since = self.steps - state["stored"]
        self._warm_started = state.get("warm_started", False)
        if self._overlap or (self._overlaps and state.get("overlap")):
            self._started_overlap().restore(state.get("overlap"))

    def _parts_with_settings(self) -> tuple[list[Any], list[Any]]:
        on_host, in_graph = super()._parts_with_settings()
        return (
            [*on_host, self.update_schedule, self.experience],
            [*in_graph, self.learner.targets],
        )

    def _target_pairs(self) -> list[tuple[keras.Variable, keras.Variable]]:
        return self.learner.targets.pairs

    def _store(self, step: specs.Step) -> None:
        self.replay.add(self._with_bonus(step))

    def _returns_step(self) -> int:
        """Returns where the schedules of n and gamma stand."""
        return self.steps

    def _batches_per_call(self, periods: int = 1) -> int:
        """Without overlap, a priority is written back before the next batch is drawn."""
        if self.replay.sampler.uses_priorities and not self._overlaps:
            return 1
        return periods * self.update_schedule.updates_per_period

    def _draw_updates(
        self, periods: int = 1
    ) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
        """Yields, for each call of these periods' updates, its arguments and its keys."""
        count = self._batches_per_call(periods)
        for _ in range(periods * self.update_schedule.updates_per_period // count):
            batch = self.experience.sample(count, self.steps, self._returns_step())
            arrays = batch._replace(key=None)
            if count > 1:
                arrays = gather.unflatten(arrays, (count, len(batch.weight) // count))
            yield (arrays, self.learning_rate), batch.key

    def _next_update(self) -> Compiled:
        """Is asked once for each call."""
        return self._update

    def _learn_from_replay(self) -> None:
        for arguments, keys in self._draw_updates():
            metrics, priorities = self._next_update()(*arguments)
            self.record(metrics)
            if priorities is not None:
                self.replay.set_priorities(keys, priorities)

    @property
    def _overlaps(self) -> bool:
        return self.task.overlap and not self.task.debug

    def _started_overlap(self) -> Overlap:
        if self._overlap is None:
            self._overlap = Overlap(self.actor.compiled, self.parts, self.record)
        return self._overlap

    def _launch(self, events: Sequence[Event]) -> None:
        """Draws every batch now, and leaves the learning to another thread."""
        periods = 1
        if Event.SYNC_TARGETS not in events:  # Then one call can make all the updates.
            periods, events = len(events), [Event.UPDATE]
        calls = []
        for event in events:
            if event is Event.SYNC_TARGETS:
                calls.append(Call(self._sync_targets.bind()))
            elif self.experience.can_sample():
                for arguments, keys in self._draw_updates(periods):
                    calls.append(Call(self._next_update().bind(*arguments), keys))
        for keys, priorities in self._started_overlap().launch(calls):
            self.replay.set_priorities(keys, priorities)

    @functools.cached_property
    def _sync_targets(self) -> Compiled:
        return self.compile(self.learner.targets.sync)

    @functools.cached_property
    def _update(self) -> Compiled:
        return self.compile(self._update_in_graph)

    def _update_in_graph(
        self, batch: Batch, learning_rate: tf.Tensor, **options: Any
    ) -> tuple[Metrics, tf.Tensor | None]:
        """Learns from one batch [B, ...], or from several in turn [count, B, ...].

        Args:
            options: For the learner's `update`.
        """
        prioritized = self.replay.sampler.uses_priorities
        if len(batch.weight.shape) == 1:
            metrics, priorities = self._update_once(batch, learning_rate, **options)
            return metrics, priorities if prioritized else None
        count, size = batch.weight.shape
        flat = specs.map_nest(
            lambda x: tf.reshape(x, [count * size, *x.shape[2:]]), batch
        )

        def update(i: tf.Tensor) -> tuple[Metrics, tf.Tensor]:
            if (
                prioritized
            ):  # A stratified draw is sorted, so it is dealt out like cards.
                one = devices.gather_rows(flat, tf.range(size) * count + i)
            else:
                one = devices.gather_rows(batch, i)
            return self._update_once(one, learning_rate, **options)

        metrics, table = loops.collect_over_loop(count, update, size * prioritized)
        return metrics, tf.reshape(table, [-1]) if prioritized else None

    def _update_once(
        self, batch: Batch, learning_rate: tf.Tensor, **options: Any
    ) -> tuple[Metrics, tf.Tensor]:
        batch = self.scaling.take_in(batch)
        metrics, priorities = self.learner.update(batch, learning_rate, **options)
        metrics["mean_q"] = self.scaling.in_reward_units(metrics["mean_q"])
        return metrics, priorities
