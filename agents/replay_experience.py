"""An off-policy agent's experience: its replay, and how batches are drawn from it."""

import functools
from collections.abc import Callable

from tfagents_lite import errors, schedules, specs
from tfagents_lite.replay import Batch, PrioritizedSampler, ReplayBuffer, UniformSampler

_SAMPLERS = {"uniform": UniformSampler, "prioritized": PrioritizedSampler}
_BOOKKEEPING_BYTES = 20  # For each step: its reward, age, flags and priority.


class ReplayExperience:
    """`DQNAgent` describes the arguments.

    The buffer is made at its first use, so an agent that only acts has none.
    """

    def __init__(
        self,
        task: specs.Task,
        replay: Callable[..., ReplayBuffer],
        replay_scheme: str,
        replay_capacity: int,
        batch_size: int,
        gamma: schedules.Schedule,
        update_horizon: schedules.Schedule,
        seed: int,
    ) -> None:
        self.batch_size = batch_size
        self.gamma = gamma
        self.update_horizon = update_horizon
        self._task = task
        self._make_buffer = replay
        self._sampler = _SAMPLERS[replay_scheme]
        self._capacity = replay_capacity
        self._seed = seed
        self._most_steps = min(replay_capacity, task.total_steps)
        self._returns = self.returns_at(0)

    @property
    def bytes(self) -> int:
        """The memory that the buffer will come to take."""
        return self._most_steps * (self._task.spec.step_bytes + _BOOKKEEPING_BYTES)

    @functools.cached_property
    def buffer(self) -> ReplayBuffer:
        task = self._task
        what = f"A replay of {self._most_steps:,} steps"
        errors.check_memory(what, self.bytes, "Lower replay_capacity.")
        # The run cannot write more rows than this: two a step, if every episode has one
        # step. So the ring never wraps at this size, and a longer run can enlarge it.
        most_rows = 2 * task.total_steps + task.num_envs * (task.spec.stack_size + 3)
        update_horizon, gamma = self._returns
        return self._make_buffer(
            spec=task.spec,
            capacity=min(self._capacity, most_rows),
            num_envs=task.num_envs,
            update_horizon=update_horizon,
            gamma=gamma,
            sampler=self._sampler,
            seed=self._seed,
        )

    def returns_at(self, step: int) -> tuple[int, float]:
        """Returns the n and the gamma of the returns that are read at a step."""
        total_steps = self._task.total_steps
        horizon = schedules.value_at(self.update_horizon, step, total_steps)
        gamma = schedules.value_at(self.gamma, step, total_steps)
        if not (horizon > 0.5 and 0 <= gamma <= 1):
            raise errors.UserError(
                f"At step {step}, the schedules give an update_horizon of {horizon} and a "
                f"gamma of {gamma}. The first must be at least 1, and the second from 0 to 1."
            )
        return round(horizon), gamma

    def annealed(self, step: int) -> dict[str, float]:
        """Returns, for the log, those of n and gamma that follow a schedule."""
        values = dict(zip(("update_horizon", "gamma"), self.returns_at(step)))
        return {k: v for k, v in values.items() if schedules.varies(getattr(self, k))}

    def sample(self, num_batches: int, step: int) -> Batch:
        """Returns that many batches, end to end."""
        buffer = self.buffer
        if (returns := self.returns_at(step)) != self._returns:
            self._returns = returns
            buffer.update_horizon, buffer.gamma = returns
        return buffer.sample(
            num_batches * self.batch_size, step, self._task.total_steps
        )
