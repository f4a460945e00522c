"""An on-policy agent's experience: a rollout, its advantages, and its minibatches."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import errors, losses, specs
from tfagents_lite.agents.actor import Decision
from tfagents_lite.agents.rollout import RewardScaler, Rollout, cut

_FORMAT_1_COLUMNS = (
    "action first terminated truncated log_prob value reward last_value".split()
)


class Sequences(NamedTuple):
    """S sequences of L steps: [S, L, ...], but for the initial memory [S, M].

    `extras` are the policy's own. The last two are there only for auxiliary losses.
    """

    observation: specs.Nest
    first: Any
    value: Any
    advantage: Any
    memory: Any
    extras: dict[str, Any]
    reward: Any = None
    next_observation: specs.Nest = None

    def explained_variance(self) -> float:
        """Returns 1 if values predict returns exactly, and 0 if no better than their mean."""
        spread = np.var(self.value + self.advantage)
        return 1 - np.var(self.advantage) / spread if spread else 0.0


@dataclasses.dataclass
class Batching:
    """How a rollout is cut up. `PPOAgent` describes the fields."""

    num_envs: int
    rollout_length: int
    sequence_length: int
    num_epochs: int
    num_minibatches: int
    microbatch_size: int | None

    def __post_init__(self) -> None:
        if self.rollout_length % self.sequence_length:
            raise errors.UserError(
                f"sequence_length ({self.sequence_length}) must divide rollout_length "
                f"({self.rollout_length})."
            )
        if self.num_minibatches > self.num_sequences:
            raise errors.UserError(
                f"num_minibatches is {self.num_minibatches}, but {self.num_envs} "
                f"environment(s) x {self.rollout_length} steps make only {self.num_sequences} "
                f"sequence(s) of {self.sequence_length}. Lower num_minibatches or "
                "sequence_length, or raise Runner.num_envs."
            )
        if self.microbatch_size and self.microbatch_size < self.sequence_length:
            raise errors.UserError(
                f"microbatch_size ({self.microbatch_size}) must hold a whole sequence of "
                f"{self.sequence_length} steps."
            )

    @property
    def num_sequences(self) -> int:
        return self.num_envs * self.rollout_length // self.sequence_length

    def shuffle(self, rng: np.random.Generator) -> np.ndarray:
        """Returns indices of sequences: [updates, microbatches, sequences in each]."""
        per_minibatch = self.num_sequences // self.num_minibatches
        per_microbatch = per_minibatch
        if self.microbatch_size:
            most = min(self.microbatch_size // self.sequence_length, per_minibatch)
            per_microbatch = max(
                n for n in range(1, most + 1) if per_minibatch % n == 0
            )
        used = per_minibatch * self.num_minibatches
        epochs = [
            rng.permutation(self.num_sequences)[:used] for _ in range(self.num_epochs)
        ]
        shape = (-1, per_minibatch // per_microbatch, per_microbatch)
        return np.reshape(epochs, shape).astype(np.int32)


class RolloutExperience:
    """Collects steps, and turns a full rollout into `Sequences`.

    Args:
        extras: An example [N, ...] of each of the policy's extras. It also gives a 'value'.
        keeps_next_observation: Whether auxiliary losses need whole transitions.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        batching: Batching,
        extras: dict[str, np.ndarray],
        memory_size: int,
        gamma: float,
        gae_lambda: float,
        normalize_rewards: bool = False,
        keeps_next_observation: bool = False,
    ) -> None:
        self.gae_lambda = gae_lambda
        self.keeps_next_observation = keeps_next_observation
        self._spec = spec
        self._batching = batching
        self._extras = extras
        self._memory_size = memory_size
        self._gamma = gamma
        self._reward_scaler = None
        if normalize_rewards:
            self._reward_scaler = RewardScaler(batching.num_envs, gamma)

    @property
    def bytes(self) -> int:
        """The memory that the rollout will come to take."""
        stack = sum(leaf.nbytes for leaf in specs.leaves(self._spec.blank_stack()))
        stacks = 2 if self.keeps_next_observation else 1
        copies = 3  # Ours, the learner's and TensorFlow's.
        steps = self._batching.rollout_length * self._batching.num_envs
        return copies * steps * stacks * stack

    @property
    def reward_scale(self) -> float:
        """What the last rollout's rewards were divided by."""
        return self._reward_scaler.deviation if self._reward_scaler else 1.0

    @functools.cached_property
    def rollout(self) -> Rollout:
        """It is made at its first use, so an agent that only acts has none."""
        length = self._batching.rollout_length
        num_envs = self._batching.num_envs
        what = f"A rollout of {length * num_envs:,} steps"
        errors.check_memory(what, self.bytes, "Lower rollout_length or num_envs.")
        flags = np.zeros(num_envs, bool)
        numbers = np.zeros(num_envs, np.float32)
        examples = {
            "observation": self._spec.blank_stack(num_envs),  # Not normalised.
            "memory": np.zeros((num_envs, self._memory_size), np.float32),
            **dict.fromkeys(("first", "terminated", "truncated"), flags),
            **dict.fromkeys(("value", "reward", "last_value"), numbers),
            **self._extras,
        }
        if self.keeps_next_observation:
            examples["next_observation"] = examples["observation"]
        return Rollout(length, examples)

    def add(
        self, decision: Decision, step: specs.Step, next_stack: specs.Nest = None
    ) -> None:
        """Stores a step. A policy may give an 'action' of its own, such as a raw one."""
        row = {"action": step.action, **decision.extras}
        if decision.memory is not None:
            row["memory"] = decision.memory
        if self.keeps_next_observation:
            row["next_observation"] = next_stack
        self.rollout.add(
            observation=decision.stack,
            first=step.first,
            reward=step.reward,
            terminated=step.terminated,
            truncated=step.truncated,
            **row,
        )

    def bootstrap(self, value: np.ndarray) -> None:
        """Takes the value of the last step's next observation.

        It is needed at a time limit, and at the end of the rollout.
        """
        self.rollout["last_value"][self.rollout.size - 1] = value

    def interrupted_by(self, first: np.ndarray) -> bool:
        """Returns whether any of the episodes that are `first` follows one that never ended."""
        last = self.rollout.size - 1
        if last < 0 or not np.count_nonzero(first):
            return False
        ended = self.rollout["terminated"][last] | self.rollout["truncated"][last]
        return bool(np.count_nonzero(first > ended))

    def truncate(self, lost: np.ndarray) -> None:
        """Ends these environments' episodes at the last step, as a time limit would."""
        last = self.rollout.size - 1
        self.rollout["truncated"][last] |= lost & ~self.rollout["terminated"][last]

    def take(self) -> Sequences:
        """Empties the full rollout. The result may share its memory until the next `add`."""
        rollout = self.rollout
        rollout.clear()
        reward = rollout["reward"]
        if self._reward_scaler:
            reward = self._reward_scaler.scale(reward, rollout["first"])
        following = np.concatenate([rollout["value"][1:], rollout["last_value"][-1:]])
        advantage = losses.generalized_advantages(
            reward,
            rollout["value"],
            np.where(rollout["truncated"], rollout["last_value"], following),
            rollout["terminated"],
            rollout["truncated"],
            self._gamma,
            self.gae_lambda,
        )
        names = ["observation", "first", "value", "memory"]
        if self.keeps_next_observation:
            names += ["reward", "next_observation"]
        columns = {name: rollout[name] for name in names} | {"advantage": advantage}
        columns["extras"] = {name: rollout[name] for name in self._extras}
        sequences = Sequences(**cut(columns, self._batching.sequence_length))
        return sequences._replace(memory=sequences.memory[:, 0])

    def state(self) -> dict[str, Any]:
        return {
            "rollout": self.rollout.state(),
            "reward_scaler": self._reward_scaler and self._reward_scaler.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        saved = state["rollout"]
        self.rollout.restore(self._from_format_1(saved) if "arrays" in saved else saved)
        if self._reward_scaler:
            self._reward_scaler.restore(state["reward_scaler"])

    def _from_format_1(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Names format 1's list, whose last array holds the memory of each sequence."""
        *arrays, memory = saved["arrays"]
        split = len(arrays) - len(_FORMAT_1_COLUMNS)
        columns = {k: [array] for k, array in zip(_FORMAT_1_COLUMNS, arrays[split:])}
        columns["observation"] = arrays[:split]
        each_step = np.repeat(memory, self._batching.sequence_length, axis=0)
        columns["memory"] = [each_step[: saved["size"]]]
        return {"size": saved["size"], "columns": columns}
