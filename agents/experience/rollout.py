"""An on-policy agent's experience: a rollout, its advantages, and its minibatches."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.acting.actor import Actor, Decision
from tfagents_lite.agents.experience.protocol import Draw, Drawer, Experience
from tfagents_lite.agents.experience.rollout_buffer import Rollout, cut
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.protocol import Result
from tfagents_lite.agents.scaling.rewards import DiscountedReturns


class Sequences(NamedTuple):
    """S sequences of L steps: [S, L, ...], but for the initial memory [S, M].

    `extras` are the policy's own. `reward` and `next_observation` are there only for
    auxiliary losses, and `valid` only if some step is not.
    """

    observation: specs.Nest
    first: Any
    value: Any
    advantage: Any
    memory: Any
    extras: dict[str, Any]
    reward: Any = None
    next_observation: specs.Nest = None
    valid: Any = None


class RolloutBatch(NamedTuple):
    sequences: Sequences
    order: Any  # Indices of sequences: [updates, microbatches, sequences in each].


class RolloutExperience(Experience):
    """Collects steps, and gives each full rollout once. `PPOAgent` describes the settings.

    Args:
        networks: Whose `bootstrap_value` is the same as the 'value' in its policy's extras,
            and whose `example_extras` shows the others.
        trace_decay: The name of the setting that is the lambda of its returns.
    """

    def __init__(
        self,
        networks: Any,
        rng: np.random.Generator,
        actor: Actor,
        trace_decay: str,
    ) -> None:
        super().__init__(networks, rng)
        task, settings = self._task, self._settings
        self._actor = actor
        self._stacker = actor.stacker
        self._trace_decay = trace_decay
        self._extras = networks.example_extras(task.num_envs)
        self._keeps_next_observation = bool(networks.auxiliary)
        self._stack_columns = ["observation"]  # They are not normalised.
        if self._keeps_next_observation:
            self._stack_columns.append("next_observation")
        self._stacker.reserve(len(self._stack_columns) * settings.rollout_length)
        whole_or_single = settings.rollout_length if settings.core else 1
        self._sequence_length = settings.sequence_length or whole_or_single
        self._num_sequences = self.update_period // self._sequence_length
        self._returns = DiscountedReturns(task.num_envs, settings.gamma)
        # What the last step led to. Where an episode ended, it is its last observation.
        self._last_frame = specs.zeros(task.spec.observation_space, task.num_envs)
        self._next_value = actor.compile(
            lambda stack: networks.bootstrap_value(
                self.gather(stack),
                tf.zeros(task.num_envs, tf.bool),
                actor.memory.read_value(),
            )
        )
        self._check_batching()

    @property
    def update_period(self) -> int:
        return self._settings.rollout_length * self._task.num_envs

    @property
    def bytes(self) -> int:
        stack = sum(leaf.nbytes for leaf in specs.leaves(self._task.spec.blank_stack()))
        stacks = len(self._stack_columns)
        copies = 3  # Ours, the learner's and TensorFlow's.
        return copies * self.update_period * stacks * stack

    @functools.cached_property
    def rollout(self) -> Rollout:
        num_envs = self._task.num_envs
        what = f"A rollout of {self.update_period:,} steps"
        errors.check_memory(what, self.bytes, "Lower rollout_length or num_envs.")
        flags = np.zeros(num_envs, bool)
        numbers = np.zeros(num_envs, np.float32)
        examples = {
            **dict.fromkeys(self._stack_columns, self._stacker.blank),
            "memory": np.zeros(self._actor.memory.shape, np.float32),
            **dict.fromkeys(("first", "terminated", "truncated", "valid"), flags),
            **dict.fromkeys(("value", "reward", "last_value"), numbers),
            **self._extras,
        }
        return Rollout(self._settings.rollout_length, examples)

    def prepare(self) -> None:
        _ = self.rollout
        self.check_settings()

    def check_settings(self) -> None:
        self._check_batching()
        indices = self._settings.num_epochs * self._num_sequences
        if indices > 10**7:  # Asking for free memory is slow.
            errors.check_memory("Shuffling", 20 * indices, "Lower num_epochs.")

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        """A policy may give an 'action' of its own among its extras, such as a raw one."""
        owner = self._settings.owner
        if decision is None:
            raise errors.UserError(f"{owner} is on-policy: call act before observe.")
        if "action" in decision.extras and not _is_same(step.action, decision.action):
            raise errors.UserError(
                f"{owner} can learn only from the actions that act returned. "
                "Change actions inside the environment, with a wrapper."
            )
        self._last_frame = step.next_observation
        row = {"action": step.action, **decision.extras}
        if decision.memory is not None:
            row["memory"] = decision.memory
        self._stacker.hold(decision.stack)
        if self._keeps_next_observation:
            row["next_observation"] = self._actor.next_stack(self._last_frame)
            self._stacker.hold(row["next_observation"])
        self.rollout.add(
            observation=decision.stack,
            first=step.first,
            reward=step.reward,
            terminated=step.terminated,
            truncated=step.truncated,
            valid=True if step.valid is None else step.valid,
            last_value=0,
            **row,
        )
        if self.rollout.is_full or np.count_nonzero(step.truncated):
            self._bootstrap()

    def truncate(self, lost: np.ndarray) -> None:
        rollout = self.rollout
        last = rollout.size - 1
        if last < 0 or not np.count_nonzero(lost):
            return
        has_ended = rollout["terminated"][last] | rollout["truncated"][last]
        is_open = rollout["valid"][last] & ~has_ended
        if np.count_nonzero(lost & is_open):
            rollout["truncated"][last] |= lost & is_open
            self._bootstrap()

    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        """What it yields may share the rollout's memory until the next `add`."""
        if self.rollout.is_full:
            self.rollout.clear()
            self._stacker.release()
            yield lambda: Draw(RolloutBatch(self._sequences(), self.shuffle()))

    def gather(self, arrays: Any) -> Any:
        return self._stacker.gather(arrays)

    def feed(self, arrays: RolloutBatch, update: Callable[[Any], Result]) -> Result:
        result = update(arrays)
        # After the update, which must use the statistics that the actor used.
        sequences = arrays.sequences
        self._scaling.add_observations(sequences.observation, sequences.valid)
        return result

    def shuffle(self) -> np.ndarray:
        """Returns the `order` of a `RolloutBatch`."""
        settings = self._settings
        per_microbatch = per_minibatch = self._num_sequences // settings.num_minibatches
        if size := settings.get("microbatch_size"):
            most = min(size // self._sequence_length, per_minibatch)
            per_microbatch = max(
                n for n in range(1, most + 1) if per_minibatch % n == 0
            )
        used = per_minibatch * settings.num_minibatches
        epochs = [
            self._rng.permutation(self._num_sequences)[:used]
            for _ in range(settings.num_epochs)
        ]
        shape = (-1, per_minibatch // per_microbatch, per_microbatch)
        return np.reshape(epochs, shape).astype(np.int32)

    def state(self) -> dict[str, Any]:
        """Holds whole stacks, wherever the frames are kept."""
        return {
            "rollout": self.rollout.state(self._stacker.fetch),
            "reward_scaler": self._returns.state(),
            "last_frame": specs.leaves(self._last_frame),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._stacker.release()
        columns = dict(state["rollout"]["columns"])
        columns.setdefault("valid", [True])
        for name in self._stack_columns:
            columns[name] = self._placed(columns[name])
        self.rollout.restore(state["rollout"] | {"columns": columns})
        self._returns.restore(state["reward_scaler"])
        self._last_frame = specs.from_leaves(self._last_frame, state["last_frame"])

    def _placed(self, saved: list[np.ndarray]) -> list[np.ndarray]:
        """Gives the leaves of saved stacks to the stacker, and returns what stands for them."""
        stacker = self._stacker
        size = len(saved[0])
        placed = [np.repeat(x[None], size, axis=0) for x in specs.leaves(stacker.blank)]
        stacks = specs.from_leaves(self._task.spec.blank_stack(), saved)
        for t in range(size):
            stack = stacker.place(specs.take(stacks, t))
            stacker.hold(stack)
            for column, leaf in zip(placed, specs.leaves(stack)):
                column[t] = leaf
        return placed

    def _bootstrap(self) -> None:
        """Notes the value of what the last step led to, at a time limit or the rollout's end."""
        value = self._next_value(self._actor.next_stack(self._last_frame))
        self.rollout["last_value"][self.rollout.size - 1] = value

    def _sequences(self) -> Sequences:
        rollout = self.rollout
        valid = None if rollout["valid"].all() else rollout["valid"]
        following = np.concatenate([rollout["value"][1:], rollout["last_value"][-1:]])
        advantage = losses.generalized_advantages(
            self._scaling.scale_rollout(
                rollout["reward"], rollout["first"], self._returns, valid
            ),
            rollout["value"],
            np.where(rollout["truncated"], rollout["last_value"], following),
            rollout["terminated"],
            rollout["truncated"],
            self._settings.gamma,
            self._settings.get(self._trace_decay),
        )
        names = ["observation", "first", "value", "memory"]
        if self._keeps_next_observation:
            names += ["reward", "next_observation"]
        columns = {name: rollout[name] for name in names} | {"advantage": advantage}
        if valid is not None:
            # An episode has ended before such a step, so no advantage flows back from it.
            for name in ("value", "advantage"):
                columns[name] = np.where(valid, columns[name], np.float32(0))
            columns["valid"] = valid
        columns["extras"] = {name: rollout[name] for name in self._extras}
        sequences = Sequences(**cut(columns, self._sequence_length))
        return sequences._replace(memory=sequences.memory[:, 0])

    def _check_batching(self) -> None:
        settings = self._settings
        length = self._sequence_length
        if settings.rollout_length % length:
            raise errors.UserError(
                f"sequence_length ({length}) must divide rollout_length "
                f"({settings.rollout_length})."
            )
        if settings.num_minibatches > self._num_sequences:
            raise errors.UserError(
                f"num_minibatches is {settings.num_minibatches}, but {self._task.num_envs} "
                f"environment(s) x {settings.rollout_length} steps make only "
                f"{self._num_sequences} sequence(s) of {length}. Lower num_minibatches or "
                "sequence_length, or raise Runner.num_envs."
            )
        if (size := settings.get("microbatch_size")) and size < length:
            raise errors.UserError(
                f"microbatch_size ({size}) must hold a whole sequence of {length} steps."
            )


def _is_same(one: specs.Nest, other: specs.Nest) -> bool:
    return one is other or all(
        map(np.array_equal, specs.leaves(one), specs.leaves(other))
    )
