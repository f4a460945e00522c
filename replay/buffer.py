"""The replay that agents use: storage, a sampler, and the reader of n-step batches."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gin
import numpy as np
from numpy.typing import ArrayLike

from tfagents_lite import errors, specs
from tfagents_lite.replay import gather
from tfagents_lite.replay.samplers import UniformSampler
from tfagents_lite.replay.storage import Storage

StacksAt = Callable[[np.ndarray], specs.Nest]
"""Returns the observations at some rows, as stacks or as `FrameRows`."""


class Batch(NamedTuple):
    """Sampled transitions. Every array has the batch axis first.

    A transition covers k steps. That is `update_horizon`, or fewer if the episode or the
    stored steps end sooner.

    Attributes:
        observation: The stacked observation, as the actor saw it.
        action: The action that was taken.
        reward: The discounted sum of the k rewards.
        discount: `gamma ** k`, or 0 if the episode terminated.
        next_observation: The stacked observation k steps later.
        weight: The importance weights, which are 1 under uniform sampling.
        key: What `set_priorities` needs to find the steps again. It is None inside a
            graph.
        extras: A dict of the extra fields that were stored with the steps.
    """

    observation: specs.Nest
    action: specs.Nest
    reward: np.ndarray
    discount: np.ndarray
    next_observation: specs.Nest
    weight: np.ndarray
    key: Any
    extras: dict[str, specs.Nest]


@gin.configurable
class ReplayBuffer:
    """The agents' replay, which gives n-step transitions from a batch of environments.

    It stores each frame once, and builds frame stacks and returns when it samples. An
    agent gives it these arguments from the agent's own settings. See
    docs/agents/replay.md.

    Args:
        spec: The `EnvSpec`, which gives the spaces and the frame stack.
        capacity: How many frames it holds, shared equally by the environments. An
            episode's last observation takes a frame of its own.
        num_envs: How many environments each `Step` has a row for.
        update_horizon: The n of n-step returns. You can assign to this attribute at any
            time.
        gamma: The discount for each step. You can assign to this attribute at any time.
        sampler: The class that draws steps: `UniformSampler`, `PrioritizedSampler` or one
            like them.
        extras: A dict with an example array for each extra field that `add` will be
            given. With None, there are no such fields.
        seed: The seed of its draws. With None, they differ from run to run.

    Attributes:
        future_steps: If this is above 0, a batch's `extras` also describe that many
            further steps.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        capacity: int,
        num_envs: int = 1,
        update_horizon: int = 1,
        gamma: float = 0.99,
        sampler: Callable[..., UniformSampler] = UniformSampler,
        extras: Mapping[str, np.ndarray] | None = None,
        seed: int | None = None,
    ) -> None:
        errors.check_integers(1, capacity=capacity, num_envs=num_envs)
        errors.check_numbers(0, 1, gamma=gamma)
        self._spec = spec
        self.update_horizon = update_horizon
        self.gamma = gamma
        self.future_steps = 0
        self._rng = np.random.default_rng(seed)
        self.storage = Storage(spec, capacity, num_envs, extras or {})
        self.sampler = sampler(self.storage, self._rng)

    @property
    def update_horizon(self) -> int:
        return self._update_horizon

    @update_horizon.setter
    def update_horizon(self, value: int) -> None:
        errors.check_integers(1, update_horizon=value)
        self._update_horizon = value

    def __len__(self) -> int:
        """Returns how many steps can be sampled."""
        return int(np.count_nonzero(self.storage.is_step))

    def add(self, step: specs.Step, extras: Mapping[str, Any] | None = None) -> None:
        """Stores the valid rows of a `Step`, with a dict of the extra fields' values.

        A row that is `first` truncates any episode that was left open.
        """
        rows, dropped = self.storage.add(step, extras or {})
        if len(rows):
            self.sampler.added(rows, dropped)

    def sample(self, batch_size: int, step: int = 0, total_steps: int = 1) -> Batch:
        """Returns a `Batch`, drawn with replacement.

        `step` and `total_steps` matter only to a sampler that has a schedule.
        """
        rows, weight = self._draw(batch_size, step, total_steps)
        return self.read(rows)._replace(weight=weight)

    def sample_rows(self, batch_size: int, step: int, total_steps: int) -> Batch:
        """As `sample`, but with `FrameRows` of the storage in place of stacks.

        The row after the storage's last stands for a blank frame.
        """
        rows, weight = self._draw(batch_size, step, total_steps)
        return self._read(rows, self._frame_rows)._replace(weight=weight)

    def complete(self, batch: Batch) -> Batch:
        """Finishes a batch of `sample_rows`, in a graph, once it has its stacks."""
        return batch

    def read(self, rows: np.ndarray) -> Batch:
        """Returns the transitions that start at `rows`, which must hold steps."""
        return self._read(rows, self._stacks)

    def set_priorities(self, keys: np.ndarray, priorities: ArrayLike) -> None:
        """Sets the priorities of the steps in a batch's `key`, before any exponent.

        It skips the steps that have been overwritten since they were drawn.
        """
        rows = self.storage.rows(keys)
        live = (self.storage.keys(rows) == keys) & self.storage.is_step[rows]
        self.sampler.set_priorities(
            rows[live], np.asarray(priorities, np.float64)[live]
        )

    def state(self) -> dict[str, Any]:
        """Returns all but the storage's columns, which are saved in increments."""
        return {
            "storage": self.storage.state(),
            "sampler": self.sampler.state(),
            "rng": self._rng.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.storage.restore(state["storage"])
        self.sampler.restore(state["sampler"])
        self._rng.bit_generator.state = state["rng"]

    def _draw(
        self, batch_size: int, step: int, total_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.storage.filled:
            raise ValueError("Cannot sample from an empty replay.")
        return self.sampler.sample(batch_size, step, total_steps)

    def _read(self, rows: np.ndarray, stacks_at: StacksAt) -> Batch:
        returns = self._returns(*self.storage.steps_from(rows, self.update_horizon))
        return self._batch(rows, *returns, stacks_at)

    def _batch(
        self,
        rows: np.ndarray,
        reward: np.ndarray,
        discount: np.ndarray,
        lengths: np.ndarray,
        stacks_at: StacksAt,
    ) -> Batch:
        storage = self.storage
        extras = {name: column[rows] for name, column in storage.extras.items()}
        if self.future_steps:
            extras |= self._future(rows, stacks_at)
        stacks = stacks_at(np.concatenate([rows, storage.later(rows, lengths)]))
        return Batch(
            observation=specs.take(stacks, slice(len(rows))),
            action=specs.take(storage.action, rows),
            reward=reward,
            discount=discount,
            next_observation=specs.take(stacks, slice(len(rows), None)),
            weight=np.ones(len(rows), np.float32),
            key=storage.keys(rows),
            extras=extras,
        )

    def _returns(
        self, ahead: np.ndarray, included: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the summed rewards, the discounts and the lengths of `steps_from`."""
        storage = self.storage
        return self._summed(storage.reward[ahead], storage.terminated[ahead], included)

    def _summed(
        self, reward: np.ndarray, terminated: np.ndarray, included: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths = included.sum(axis=1)
        reward = gather.discounted_sums(reward, included, self.gamma)
        discount = np.where((terminated & included).any(axis=1), 0, self.gamma**lengths)
        return reward.astype(np.float32), discount.astype(np.float32), lengths

    def _future(self, rows: np.ndarray, stacks_at: StacksAt) -> dict[str, Any]:
        """Returns the K observations after each of `rows`, and the K actions that led to them.

        The mask [B, K] is False from the step that terminates, and past the episode's end.
        """
        storage = self.storage
        ahead, included = storage.steps_from(rows, self.future_steps + 1)
        terminal = np.logical_or.accumulate(
            storage.terminated[ahead] & included, axis=1
        )
        reached = included[:, :-1]
        later = np.where(reached, ahead[:, 1:], rows[:, None])
        acted = np.where(reached, ahead[:, :-1], rows[:, None])
        return {
            "future_observation": gather.unflatten(
                stacks_at(later.ravel()), later.shape
            ),
            "future_action": specs.take(storage.action, acted),
            "future_mask": reached & ~terminal[:, 1:],
        }

    def _stacks(self, rows: np.ndarray) -> specs.Nest:
        storage = self.storage
        return gather.observations(
            self._spec, storage.observation, storage.age[rows], rows, storage.num_envs
        )

    def _frame_rows(self, rows: np.ndarray) -> specs.FrameRows:
        storage = self.storage
        if self._spec.stack_size > 1:
            ages = storage.age[rows]
            rows, blank = gather.stack_rows(self._spec, ages, rows, storage.num_envs)
            rows = storage.rows(rows)
            if blank is not None:
                rows[blank] = storage.size
        return specs.FrameRows(rows)
