"""Draws batches of transitions from a `ReplayBuffer`, and feeds them to a learner."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.experience.protocol import Draw, Experience, check_batch_fits
from tfagents_lite.agents.experience.reader import Reader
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

_SAMPLERS = {"uniform": UniformSampler, "prioritized": PrioritizedSampler}


class SampledExperience(Experience):
    """What a replay and a dataset share. `DQNAgent` describes the settings.

    Args:
        returns_clock: From the agent's step to where the schedules of n and gamma stand.
        reader: The class that says how its steps are read.
    """

    def __init__(
        self,
        networks: Networks,
        rng: np.random.Generator,
        returns_clock: Callable[[int], int] = lambda step: step,
        reader: type[Reader] = Reader,
    ) -> None:
        super().__init__(networks, rng)
        self._reader = reader(networks)
        self._seed = int(rng.integers(2**62))
        self._future_steps = networks.auxiliary.future_steps
        self._returns_clock = returns_clock
        self._returns = self.returns_at(0)
        self._stacks_that_fit = 0

    @functools.cached_property
    def buffer(self) -> ReplayBuffer:
        update_horizon, gamma = self._returns
        buffer = self._make_buffer(
            update_horizon=update_horizon,
            gamma=gamma,
            sampler=_SAMPLERS[self._settings.get("replay_scheme", "uniform")],
            seed=self._seed,
        )
        if self._future_steps:
            buffer.future_steps = self._future_steps
        return buffer

    @functools.cached_property
    def mirror(self) -> ReplayMirror | None:
        return make_mirror(self._task, self.buffer)

    def prepare(self) -> None:
        _ = self.mirror
        self.check_settings()

    def check_settings(self) -> None:
        batches = self._batches_in_flight()
        stacks = batches * self._settings.batch_size * self._stacks_per_sample()
        if stacks > self._stacks_that_fit:  # Asking for free memory is slow.
            fix = "Lower batch_size or updates_per_period."
            check_batch_fits(self._task.spec, stacks, fix)
            self._stacks_that_fit = stacks

    def check_warm_start(self) -> None:
        self._reader.check_statistics()

    def draw(self, count: int, size: int, now: int) -> Draw:
        """Returns one batch [size, ...], or `count` of them [count, size, ...]."""
        buffer = self.buffer
        by_rows = self.mirror and not overridden_reader(buffer)
        sample = buffer.sample_rows if by_rows else buffer.sample
        batch = sample(count * size, now, self._task.total_steps)
        arrays = batch._replace(key=None)
        if count > 1:
            arrays = gather.unflatten(arrays, (count, len(batch.weight) // count))
        return Draw(arrays, batch.key if buffer.sampler.uses_priorities else None)

    def follow_schedules(self, now: int) -> None:
        """Gives the buffer the n and the gamma of this step."""
        buffer = self.buffer
        returns = self.returns_at(self._returns_clock(now))
        if returns != self._returns:
            buffer.update_horizon, buffer.gamma = self._returns = returns

    def frame_writes(self, wait: Callable[[], None]) -> Sequence[Callable[[], Launch]]:
        return self.mirror.catch_up(wait) if self.mirror else ()

    def gather(self, arrays: Any) -> Any:
        return (
            self.buffer.complete(self.mirror.gather(arrays)) if self.mirror else arrays
        )

    def feed(self, arrays: Any, update: Callable[[Any], Result]) -> Result:
        """Takes one batch [B, ...], or several [count, B, ...] to learn from in turn."""
        prioritized = self.buffer.sampler.uses_priorities
        if len(arrays.weight.shape) == 1:
            metrics, priorities = update(self._scaled(arrays))
            return metrics, priorities if prioritized else None
        count, size = arrays.weight.shape
        flat = specs.map_nest(
            lambda x: tf.reshape(x, [count * size, *x.shape[2:]]), arrays
        )

        def update_on(i: tf.Tensor) -> Result:
            if not self._is_sorted:
                return update(self._scaled(hardware.gather_rows(arrays, i)))
            # Dealt out like cards, so that each batch has some of every part.
            rows = tf.range(size) * count + i
            return update(self._scaled(hardware.gather_rows(flat, rows)))

        metrics, table = loops.collect_over_loop(count, update_on, size * prioritized)
        return metrics, tf.reshape(table, [-1]) if prioritized else None

    def set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        self.buffer.set_priorities(keys, priorities)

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

    @property
    def _is_sorted(self) -> bool:
        """Whether the rows of a draw come in an order, as those of a stratified one do."""
        return self.buffer.sampler.uses_priorities

    @abc.abstractmethod
    def _make_buffer(self, **arguments: Any) -> ReplayBuffer: ...

    def _batches_in_flight(self) -> int:
        return 1

    def _stacks_per_sample(self) -> int:
        return 2 + self._future_steps

    def _scaled(self, batch: Any) -> Any:
        """Adds a batch to the statistics, and returns it with its rewards scaled by them."""
        self._scaling.add_observations(batch.observation)
        return batch._replace(reward=self._scaling.scale_replayed(batch.reward))
