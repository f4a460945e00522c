"""An off-policy agent's experience: its replay, and how batches are drawn from it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.experience.protocol import (
    Draw,
    Drawer,
    Experience,
    check_batch_fits,
)
from tfagents_lite.agents.experience.replay_mirror import (
    ReplayMirror,
    make_mirror,
    overridden_reader,
)
from tfagents_lite.agents.learning.protocol import Result
from tfagents_lite.device import hardware, loops
from tfagents_lite.device.compiled import Launch
from tfagents_lite.replay import (
    PrioritizedSampler,
    ReplayBuffer,
    UniformSampler,
    gather,
)
from tfagents_lite.replay.sequences import SequenceReplay

_SAMPLERS = {"uniform": UniformSampler, "prioritized": PrioritizedSampler}
_BOOKKEEPING_BYTES = 20  # For each step: its reward, age, flags and priority.


class ReplayExperience(Experience):
    """Gives `Batch`es of transitions. `DQNAgent` describes the settings.

    Args:
        returns_clock: From the agent's step to where the schedules of n and gamma stand.
        one_batch_per_call: For a learner that chooses each update on the host.
    """

    def __init__(
        self,
        networks: Networks,
        rng: np.random.Generator,
        returns_clock: Callable[[int], int] = lambda step: step,
        one_batch_per_call: bool = False,
    ) -> None:
        super().__init__(networks, rng)
        task = self._task
        self._seed = int(rng.integers(2**62))
        self._future_steps = networks.auxiliary.future_steps
        self._returns_clock = returns_clock
        self._one_batch_per_call = one_batch_per_call
        self._overlaps = task.overlap and not task.debug
        self._most_steps = min(self._settings.replay_capacity, task.total_steps)
        self._returns = self.returns_at(0)
        self._stacks_that_fit = 0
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

    @functools.cached_property
    def replay(self) -> ReplayBuffer:
        task = self._task
        what = f"A replay of {self._most_steps:,} steps"
        errors.check_memory(what, self.bytes, "Lower replay_capacity.")
        # The run cannot write more rows than this: two a step, if every episode has one
        # step. So the ring never wraps at this size, and a longer run can enlarge it.
        most_rows = 2 * task.total_steps + task.num_envs * (task.spec.stack_size + 3)
        update_horizon, gamma = self._returns
        return self._make_replay(
            most_rows,
            spec=task.spec,
            num_envs=task.num_envs,
            update_horizon=update_horizon,
            gamma=gamma,
            sampler=_SAMPLERS[self._settings.replay_scheme],
            seed=self._seed,
        )

    @functools.cached_property
    def mirror(self) -> ReplayMirror | None:
        return make_mirror(self._task, self.replay)

    def prepare(self) -> None:
        _ = self.mirror
        self.check_settings()

    def check_settings(self) -> None:
        batches = self._batches_per_call(periods=1)
        if self._overlaps:  # Those of two rounds.
            periods = -(-self._task.num_envs // self.update_period)
            batches = 2 * periods * self._settings.updates_per_period
        stacks = batches * self._settings.batch_size * self._stacks_per_sample()
        if stacks > self._stacks_that_fit:  # Asking for free memory is slow.
            fix = "Lower batch_size or updates_per_period."
            check_batch_fits(self._task.spec, stacks, fix)
            self._stacks_that_fit = stacks

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        self.replay.add(step)
        self._stored += step.num_valid

    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        periods = len(schedules.multiples(self.update_period, before, after))
        if not (periods and self._can_sample()):
            return
        replay = self.replay
        returns = self.returns_at(self._returns_clock(now))
        if returns != self._returns:
            replay.update_horizon, replay.gamma = self._returns = returns
        count = self._batches_per_call(periods)
        for _ in range(periods * self._settings.updates_per_period // count):
            yield functools.partial(self._draw, count, now)

    def frame_writes(self, wait: Callable[[], None]) -> Sequence[Callable[[], Launch]]:
        return self.mirror.catch_up(wait) if self.mirror else ()

    def gather(self, arrays: Any) -> Any:
        return self.mirror.gather(arrays) if self.mirror else arrays

    def feed(self, arrays: Any, update: Callable[[Any], Result]) -> Result:
        """Takes one batch [B, ...], or several [count, B, ...] to learn from in turn."""
        prioritized = self.replay.sampler.uses_priorities
        if len(arrays.weight.shape) == 1:
            metrics, priorities = update(self._scaled(arrays))
            return metrics, priorities if prioritized else None
        count, size = arrays.weight.shape
        flat = specs.map_nest(
            lambda x: tf.reshape(x, [count * size, *x.shape[2:]]), arrays
        )

        def update_on(i: tf.Tensor) -> Result:
            if not prioritized:
                return update(self._scaled(hardware.gather_rows(arrays, i)))
            # A stratified draw is sorted, so it is dealt out like cards.
            rows = tf.range(size) * count + i
            return update(self._scaled(hardware.gather_rows(flat, rows)))

        metrics, table = loops.collect_over_loop(count, update_on, size * prioritized)
        return metrics, tf.reshape(table, [-1]) if prioritized else None

    def set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        self.replay.set_priorities(keys, priorities)

    def returns_at(self, step: int) -> tuple[int, float]:
        """Returns the n and the gamma of the returns that are read at a step."""
        total_steps = self._task.total_steps
        horizon = schedules.value_at(self._settings.update_horizon, step, total_steps)
        gamma = schedules.value_at(self._settings.gamma, step, total_steps)
        if not (horizon > 0.5 and 0 <= gamma <= 1):
            raise errors.UserError(
                f"At step {step}, the schedules give an update_horizon of {horizon} and a "
                f"gamma of {gamma}. The first must be at least 1, and the second from 0 to 1."
            )
        return round(horizon), gamma

    def metrics(self, step: int) -> dict[str, float]:
        """Returns those of n and gamma that follow a schedule."""
        values = self.returns_at(self._returns_clock(step))
        return {
            name: value
            for name, value in zip(("update_horizon", "gamma"), values)
            if schedules.varies(self._settings.get(name))
        }

    def state(self) -> dict[str, Any]:
        return {"stored": self._stored}

    def restore(self, state: dict[str, Any]) -> None:
        self._stored = state["stored"]
        self._empty_at = state["steps"] - self._stored

    def _make_replay(self, most_rows: int, **arguments: Any) -> ReplayBuffer:
        capacity = min(self._settings.replay_capacity, most_rows)
        replay = self._settings.replay(capacity=capacity, **arguments)
        if self._future_steps:
            replay.future_steps = self._future_steps
        return replay

    def _draw(self, count: int, now: int) -> Draw:
        replay = self.replay
        by_rows = self.mirror and not overridden_reader(replay)
        sample = replay.sample_rows if by_rows else replay.sample
        batch = sample(count * self._settings.batch_size, now, self._task.total_steps)
        arrays = batch._replace(key=None)
        if count > 1:
            arrays = gather.unflatten(arrays, (count, len(batch.weight) // count))
        return Draw(arrays, batch.key if replay.sampler.uses_priorities else None)

    def _can_sample(self) -> bool:
        return True

    def _stacks_per_sample(self) -> int:
        return 2 + self._future_steps

    def _batches_per_call(self, periods: int) -> int:
        if self._one_batch_per_call:
            return 1
        if self._overlaps:
            return periods * self._settings.updates_per_period
        # A priority is written back before the next batch is drawn.
        prioritized = self.replay.sampler.uses_priorities
        return 1 if prioritized else self._settings.updates_per_period

    def _scaled(self, batch: Any) -> Any:
        """Adds a batch to the statistics, and returns it with its rewards scaled by them."""
        self._scaling.add_observations(batch.observation)
        return batch._replace(reward=self._scaling.scale_replayed(batch.reward))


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
        self.replay.add(step, {"memory": decision.memory[:, : self._memory_size]})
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
        return len(self.replay) > 0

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
