"""An off-policy agent's experience: its replay, and when batches are due from it."""

import functools
from collections.abc import Iterator
from typing import Any

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.agents.experience.protocol import Drawer
from tfagents_lite.agents.experience.sampled import SampledExperience
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.sequences import SequenceReplay

_BOOKKEEPING_BYTES = 20  # For each step: its reward, age, flags and priority.


class ReplayExperience(SampledExperience):
    """Stores the agent's own steps, and gives `Batch`es of transitions."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        task = self._task
        self._overlaps = task.overlap and not task.debug
        self._most_steps = min(self._settings.replay_capacity, task.total_steps)
        self._stored = 0  # Steps since the replay was last empty.
        self._empty_at = 0  # Above 0 only if the run has resumed without its replay.

    @property
    def learning_starts(self) -> int:
        return self._empty_at + self._settings.min_replay_history

    @property
    def update_period(self) -> int:
        return self._settings.update_period

    @property
    def bytes(self) -> int:
        return self._most_steps * (self._task.spec.step_bytes + _BOOKKEEPING_BYTES)

    @property
    def replay(self) -> ReplayBuffer:
        return self.buffer

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        self.buffer.add(step)
        self._stored += step.num_valid

    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        periods = len(schedules.multiples(self.update_period, before, after))
        if not (periods and self._can_sample()):
            return
        self.follow_schedules(now)
        count = self._batches_per_call(periods)
        for _ in range(periods * self._settings.updates_per_period // count):
            yield functools.partial(self.draw, count, self._settings.batch_size, now)

    def state(self) -> dict[str, Any]:
        return {"stored": self._stored}

    def restore(self, state: dict[str, Any]) -> None:
        self._stored = state["stored"]
        self._empty_at = state["steps"] - self._stored

    def _make_buffer(self, **arguments: Any) -> ReplayBuffer:
        task = self._task
        what = f"A replay of {self._most_steps:,} steps"
        errors.check_memory(what, self.bytes, "Lower replay_capacity.")
        # The run cannot write more rows than this: two a step, if every episode has one
        # step. So the ring never wraps at this size, and a longer run can enlarge it.
        most_rows = 2 * task.total_steps + task.num_envs * (task.spec.stack_size + 3)
        return self._make_replay(
            most_rows, spec=task.spec, num_envs=task.num_envs, **arguments
        )

    def _make_replay(self, most_rows: int, **arguments: Any) -> ReplayBuffer:
        capacity = min(self._settings.replay_capacity, most_rows)
        return self._reader.make_buffer(capacity=capacity, **arguments)

    def _can_sample(self) -> bool:
        return True

    def _batches_in_flight(self) -> int:
        if not self._overlaps:
            return self._batches_per_call(periods=1)
        periods = -(-self._task.num_envs // self.update_period)
        return 2 * periods * self._settings.updates_per_period  # Those of two rounds.

    def _batches_per_call(self, periods: int) -> int:
        if self._settings.get("policy_delay", 1) > 1:  # The host chooses each update.
            return 1
        if self._overlaps:
            return periods * self._settings.updates_per_period
        # A priority is written back before the next batch is drawn.
        prioritized = self.buffer.sampler.uses_priorities
        return 1 if prioritized else self._settings.updates_per_period


class SequenceExperience(ReplayExperience):
    """Gives a recurrent agent `SequenceBatch`es, each with the memory that it starts from."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._memory_size = self._networks.online.core_size
        self._length = self._settings.sequence_length
        self._period = self._settings.sequence_period or self._length
        if self._period > self._length:
            raise errors.UserError(
                f"sequence_period ({self._period}) must be at most sequence_length "
                f"({self._length}), or some steps are never learnt from."
            )

    @property
    def bytes(self) -> int:
        return super().bytes + self._most_steps * 2 * self._memory_size

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        if decision is None or decision.memory is None:
            raise errors.UserError("With a core, call act before observe.")
        self.buffer.add(step, {"memory": decision.memory[:, : self._memory_size]})
        self._stored += step.num_valid

    def _make_replay(self, most_rows: int, **arguments: Any) -> ReplayBuffer:
        # However short the run, each ring must hold a sequence.
        most_rows += self._task.num_envs * self._stacks_per_sample()
        return SequenceReplay(
            capacity=min(self._settings.replay_capacity, most_rows),
            memory_size=self._memory_size,
            burn_in=self._settings.burn_in,
            sequence_length=self._length,
            sequence_period=self._period,
            **arguments,
        )

    def _can_sample(self) -> bool:
        """Returns False while no sequence is whole."""
        return len(self.buffer) > 0

    def _stacks_per_sample(self) -> int:
        horizon, _ = self.returns_at(0)
        return self._settings.burn_in + self._length + horizon

    def _scaled(self, batch: Any) -> Any:
        """Counts only the steps that are learnt from, and none of the padding."""
        start = self._settings.burn_in
        learnt = (slice(None), slice(start, start + self._length))
        observation = specs.take(batch.observation, learnt)
        self._scaling.add_observations(observation, batch.is_step)
        reward = self._scaling.scale_replayed(batch.reward, batch.is_step)
        return batch._replace(reward=reward)
