"""Replay that is read as sequences, for a recurrent agent (R2D2, Kapturowski et al. 2019)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tfagents_lite import errors, specs
from tfagents_lite.replay import gather
from tfagents_lite.replay.buffer import ReplayBuffer, StacksAt
from tfagents_lite.replay.samplers import UniformSampler
from tfagents_lite.replay.storage import Storage


class SequenceBatch(NamedTuple):
    """B sequences, none of which leaves its episode.

    Each has T observations: `burn_in` of them, then those of L steps to learn from, then n
    to bootstrap from. An episode's first or last observation is repeated to fill them.
    """

    observation: specs.Nest  # Stacked: [B, T, ...].
    first: Any  # [B, T].
    previous_action: Any  # [B, T]. It and the reward mean nothing where `first` is set.
    previous_reward: Any  # [B, T].
    memory: Any  # What the actor held before the first observation: [B, M].
    action: Any  # [B, L].
    reward: Any  # Discounted sums over the k <= n steps that follow: [B, L].
    discount: Any  # gamma ** k, or 0 if the episode terminated: [B, L].
    lookahead: Any  # That k: [B, L].
    is_step: Any  # False past the episode's end: [B, L].
    weight: Any  # Importance weights [B].
    key: Any  # For `set_priorities`; None inside a graph.


class _Starts:
    """Looks like the storage to a sampler, but its steps are the starts of sequences."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.size = storage.size
        self.is_step = np.zeros(storage.size, bool)

    @property
    def filled(self) -> int:
        return self._storage.filled


class SequenceReplay(ReplayBuffer):
    """The same storage as `ReplayBuffer`, with the actor's memory as the extra 'memory'.

    A sequence starts every `sequence_period` steps of an episode, from its first. It can be
    drawn once it has `sequence_length` steps or its episode has ended, and until its burn-in
    is overwritten. Burn-in is the `burn_in` steps before it, or as many as there are.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        capacity: int,
        memory_size: int,
        burn_in: int,
        sequence_length: int,
        sequence_period: int,
        sampler: Callable[..., UniformSampler] = UniformSampler,
        **options: Any,
    ) -> None:
        def sample_starts(storage: Storage, rng: np.random.Generator) -> UniformSampler:
            self._starts = _Starts(storage)
            return sampler(self._starts, rng)

        # Half precision is enough for a state that is stale by the time it is read.
        extras = {"memory": np.zeros(memory_size, np.float16)}
        super().__init__(
            spec, capacity, sampler=sample_starts, extras=extras, **options
        )
        self._burn_in = burn_in
        self._length = sequence_length
        self._period = sequence_period
        needed = burn_in + sequence_length + spec.stack_size + 4
        if self.storage.ring_size < needed:
            raise errors.UserError(
                f"A replay capacity of {capacity} is too small for these sequences: "
                f"{self.storage.num_envs} environment(s) need {self.storage.num_envs * needed}."
            )

    def __len__(self) -> int:
        """Returns how many sequences can be sampled."""
        return int(np.count_nonzero(self._starts.is_step[: self.storage.filled]))

    def add(self, step: specs.Step, extras: Mapping[str, Any] | None = None) -> None:
        storage = self.storage
        envs = step.valid_rows
        interrupted = (step.first & ~storage.needs_first)[envs]
        last_steps = storage.rows(storage.newest_keys[envs] - storage.num_envs)
        cut_short = self._open_starts(last_steps[interrupted])
        rows, dropped = storage.add(step, extras or {})

        lost = self._reaching_back_to(np.concatenate(dropped))
        self._starts.is_step[lost] = False
        ages = storage.age[rows] - (self._length - 1)
        completing = rows[(ages >= 0) & (ages % self._period == 0)]
        complete = storage.rows(completing - (self._length - 1) * storage.num_envs)
        ended = self._open_starts(rows[storage.needs_first[envs]])
        new = np.concatenate([cut_short, complete, ended])
        self._starts.is_step[new] = True
        if len(new) or len(lost):
            self.sampler.added(new, [lost])

    def set_priorities(self, keys: np.ndarray, priorities: ArrayLike) -> None:
        live = self._starts.is_step[self.storage.rows(keys)]
        super().set_priorities(keys[live], np.asarray(priorities)[live])

    def state(self) -> dict[str, Any]:
        return {**super().state(), "starts": np.flatnonzero(self._starts.is_step)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._starts.is_step[:] = False
        self._starts.is_step[state["starts"]] = True

    def _draw(self, batch_size: int, step: int, total_steps: int) -> Any:
        if not len(self):
            raise ValueError("Cannot sample from a replay that has no whole sequence.")
        return super()._draw(batch_size, step, total_steps)

    def _read(self, rows: np.ndarray, stacks_at: StacksAt) -> Any:
        """Returns the `SequenceBatch` of the sequences that start at `rows`."""
        storage = self.storage
        length = self._length
        horizon = self.update_horizon
        ahead, included = storage.steps_from(rows, length + horizon)
        # For each of the L steps, the places in `ahead` of the n that its return sums.
        spans = np.arange(length)[:, None] + np.arange(horizon)
        reward, discount, lookahead = self._returns(
            ahead[:, spans].reshape(-1, horizon),
            included[:, spans].reshape(-1, horizon),
        )

        offsets = np.clip(
            np.arange(-self._burn_in, length + horizon),
            -storage.age[rows, None],
            included.sum(axis=1, keepdims=True),
        )
        window = storage.rows(rows[:, None] + offsets * storage.num_envs)
        previous = storage.rows(window - storage.num_envs)
        trained = window[:, self._burn_in : self._burn_in + length]
        is_step = included[:, :length]
        return SequenceBatch(
            observation=gather.unflatten(stacks_at(window.ravel()), window.shape),
            first=storage.age[window] == 0,
            previous_action=storage.action[previous],
            previous_reward=storage.reward[previous],
            memory=storage.extras["memory"][window[:, 0]].astype(np.float32),
            action=storage.action[np.where(is_step, trained, rows[:, None])],
            reward=reward.reshape(-1, length),
            discount=discount.reshape(-1, length),
            lookahead=lookahead.reshape(-1, length).astype(np.int32),
            is_step=is_step,
            weight=np.ones(len(rows), np.float32),
            key=storage.keys(rows),
        )

    def _open_starts(self, last_steps: np.ndarray) -> np.ndarray:
        """Returns the starts of the sequences that are left short by episodes ending here."""
        storage = self.storage
        back = np.arange(self._length - 1)
        ages = storage.age[last_steps, None] - back
        rows = storage.rows(last_steps[:, None] - back * storage.num_envs)
        return rows[(ages >= 0) & (ages % self._period == 0)]

    def _reaching_back_to(self, dropped: np.ndarray) -> np.ndarray:
        """Returns the starts that need one of these steps, for burn-in or as the one before."""
        storage = self.storage
        distances = np.arange(self._burn_in + 2)
        later = storage.rows(dropped[:, None] + distances * storage.num_envs)
        return later[(storage.age[later] >= distances) & self._starts.is_step[later]]
