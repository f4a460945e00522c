"""An off-policy agent's experience: its replay, and how batches are drawn from it."""

import dataclasses
import functools
from collections.abc import Callable

from tfagents_lite import errors, schedules, specs
from tfagents_lite.replay import Batch, PrioritizedSampler, ReplayBuffer, UniformSampler
from tfagents_lite.replay.sequences import SequenceReplay

_SAMPLERS = {"uniform": UniformSampler, "prioritized": PrioritizedSampler}
_BOOKKEEPING_BYTES = 20  # For each step: its reward, age, flags and priority.


@dataclasses.dataclass(frozen=True)
class SequenceLayout:
    """The arguments of `SequenceReplay` that `ReplayBuffer` lacks."""

    memory_size: int
    burn_in: int
    sequence_length: int
    sequence_period: int

    def __post_init__(self) -> None:
        if self.sequence_period > self.sequence_length:
            raise errors.UserError(
                f"sequence_period ({self.sequence_period}) must be at most sequence_length "
                f"({self.sequence_length}), or some steps are never learnt from."
            )


class ReplayExperience:
    """`DQNAgent` describes the arguments.

    The buffer is made at its first use, so an agent that only acts has none.

    Args:
        future_steps: That auxiliary losses need after each transition.
        sequences: For a recurrent agent, which is given sequences instead.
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
        future_steps: int = 0,
        sequences: SequenceLayout | None = None,
    ) -> None:
        self.batch_size = batch_size
        self.gamma = gamma
        self.update_horizon = update_horizon
        self._task = task
        self._make_buffer = replay
        if sequences:
            self._make_buffer = functools.partial(SequenceReplay, **vars(sequences))
        self._future_steps = future_steps
        self._sequences = sequences
        self._sampler = _SAMPLERS[replay_scheme]
        self._capacity = replay_capacity
        self._seed = seed
        self._most_steps = min(replay_capacity, task.total_steps)
        self._returns = self.returns_at(0)

    @property
    def bytes(self) -> int:
        """The memory that the buffer will come to take."""
        step_bytes = self._task.spec.step_bytes + _BOOKKEEPING_BYTES
        if self._sequences:
            step_bytes += 2 * self._sequences.memory_size
        return self._most_steps * step_bytes

    @property
    def stacks_per_sample(self) -> int:
        if self._sequences:
            horizon, _ = self._returns
            return self._sequences.burn_in + self._sequences.sequence_length + horizon
        return 2 + self._future_steps

    def can_sample(self) -> bool:
        """Returns False while no sequence is whole. One step is enough for a transition."""
        return not self._sequences or len(self.buffer) > 0

    @functools.cached_property
    def buffer(self) -> ReplayBuffer:
        task = self._task
        what = f"A replay of {self._most_steps:,} steps"
        errors.check_memory(what, self.bytes, "Lower replay_capacity.")
        # The run cannot write more rows than this: two a step, if every episode has one
        # step. So the ring never wraps at this size, and a longer run can enlarge it.
        most_rows = 2 * task.total_steps + task.num_envs * (task.spec.stack_size + 3)
        if self._sequences:  # However short the run, a ring must hold one.
            most_rows += task.num_envs * self.stacks_per_sample
        update_horizon, gamma = self._returns
        buffer = self._make_buffer(
            spec=task.spec,
            capacity=min(self._capacity, most_rows),
            num_envs=task.num_envs,
            update_horizon=update_horizon,
            gamma=gamma,
            sampler=self._sampler,
            seed=self._seed,
        )
        if self._future_steps:
            buffer.future_steps = self._future_steps
        return buffer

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

    def sample(
        self, num_batches: int, step: int, returns_step: int | None = None
    ) -> Batch:
        """Returns that many batches, end to end.

        Args:
            returns_step: Where the schedules of n and gamma stand, if not at `step`.
        """
        buffer = self.buffer
        returns = self.returns_at(step if returns_step is None else returns_step)
        if returns != self._returns:
            self._returns = returns
            buffer.update_horizon, buffer.gamma = returns
        return buffer.sample(
            num_batches * self.batch_size, step, self._task.total_steps
        )
