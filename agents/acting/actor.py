"""The acting half of an agent: frame stacks, memory, exploration and one compiled call."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.envs.masks import ActionMask
from tfagents_lite.envs.stacking import FrameStacker
from tfagents_lite.networks.distributions import ActionDistribution


class Mode(enum.Enum):
    """How a policy is asked to choose its actions.

    Attributes:
        TRAIN: It explores, as in training.
        SAMPLE: It samples the policy, without the noise that only serves exploration.
        DETERMINISTIC: It takes the best action, and draws nothing.
    """

    TRAIN = "train"
    SAMPLE = "sample"
    DETERMINISTIC = "deterministic"


class Choice(NamedTuple):
    """What `Agent.policy` returns for a batch.

    Attributes:
        action: The actions, in the environment's own space.
        memory: The memory for the next step: `[B, memory_size]`.
        extras: Whatever the learner wants kept, or None. Outside training, it may be a
            dict of `'q_values'`, `'probabilities'` and `'value'`. A loaded or exported
            policy gives those beside the action.
    """

    action: specs.Nest
    memory: tf.Tensor
    extras: specs.Nest = None


class Decision(NamedTuple):
    """What an actor saw and did in one step. Every array has a row for each environment."""

    action: specs.Nest
    stack: specs.Nest  # What the action was chosen from, as the stacker gave it.
    memory: np.ndarray | None  # From before the step; None if the policy has none.
    extras: specs.Nest  # Those of the policy's `Choice`.


def pick(
    distribution: ActionDistribution, rng: tf.random.Generator, mode: Mode
) -> tf.Tensor:
    """Returns the raw action that a stochastic policy takes in this mode."""
    return (
        distribution.mode() if mode is Mode.DETERMINISTIC else distribution.sample(rng)
    )


PolicyFunction = Callable[[specs.Nest, tf.Tensor, tf.Tensor, Any, Mode], Choice]

Feedback = Callable[[tf.Tensor, specs.Nest, tf.Tensor], tf.Tensor]
"""Writes the last action, unless it is None, and the last reward into a policy's memory."""


class Actor:
    """Acts for a batch of environments. Actors share weights, and nothing else.

    Args:
        has_extras: Whether the policy returns any. If it has neither extras nor memory,
            it is not run when every environment explores.
        feedback: For a policy that reads the last action and reward.

    Attributes:
        epsilon: The chance that an environment gets a uniformly random legal action: one
            number, or an array with one for each.
        reward: Of the last step. Set it before acting, if the policy has `feedback`.
        memory: A row for each environment; the policy clears those that are `first`.
    """

    def __init__(
        self,
        policy: PolicyFunction,
        spec: specs.EnvSpec,
        num_envs: int,
        stacker: FrameStacker,
        memory_size: int,
        mode: Mode,
        compile: Callable[[Callable[..., Any]], Compiled],
        has_extras: bool = True,
        feedback: Feedback | None = None,
    ) -> None:
        self._policy = policy
        self._spec = spec
        self._num_envs = num_envs
        self._mode = mode
        self._recurrent = memory_size > 0
        self._always_runs_policy = has_extras or self._recurrent
        self._mask = ActionMask(spec) if spec.has_action_mask else None
        self._graph_rng = tf.random.Generator.from_seed(0)
        self._rng = np.random.default_rng(0)
        self._feedback = feedback
        self._last_action = specs.zeros(spec.action_space, num_envs)
        self.reward = np.zeros(num_envs, np.float32)
        self.epsilon: float | np.ndarray = 0.0
        self.stacker = stacker
        self.memory = tf.Variable(tf.zeros([num_envs, memory_size]), trainable=False)
        self.compile = compile
        self.compiled = compile(self._choose)

    def seed(self, seed: int | list[int]) -> None:
        self._rng = np.random.default_rng(seed)
        self._graph_rng.reset(self._rng.integers(2**62, size=3))

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        """Returns actions for one new frame of each environment."""
        return self.decide(observation, first).action

    def decide(self, observation: specs.Nest, first: np.ndarray) -> Decision:
        """Acts, and returns all that a learner may want to keep of it."""
        count = self._num_envs
        if getattr(first, "shape", None) != (count,) and np.shape(first) != (count,):
            raise errors.UserError(
                f"act takes a batch with a row for each of {count} environment(s), but "
                f"`first` has the shape {np.shape(first)}."
            )
        stack = self.stacker.push(observation, first)
        legal = self._mask.legal(observation) if self._mask else None
        explorers = 0
        if isinstance(self.epsilon, np.ndarray) or self.epsilon:
            explore = self._rng.random(count) < self.epsilon
            explorers = int(np.count_nonzero(explore))
        if explorers == count and not self._always_runs_policy:
            return Decision(self._random_actions(count, legal), stack, None, None)
        action, memory, extras = self.compiled(
            stack,
            self.stacker.take_unsent(),
            first if self._recurrent else None,
            (self._last_action, self.reward) if self._feedback else None,
        )
        if explorers:
            action = specs.where(explore, self._random_actions(count, legal), action)
        self._last_action = action
        return Decision(action, stack, memory, extras)

    def next_stack(self, frame: specs.Nest) -> specs.Nest:
        """Returns the stacks with one more frame of the same episodes, and changes nothing."""
        return self.stacker.peek(frame, np.zeros(self._num_envs, bool))

    def state(self) -> dict[str, Any]:
        last_step = specs.leaves((self._last_action, self.reward))
        return {
            "last_step": last_step if self._feedback else None,
            "stack": specs.leaves(self.stacker.stack),
            "memory": self.memory.numpy(),
            "rng": self._rng.bit_generator.state,
            "graph_rng": self._graph_rng.state.numpy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.stacker.stack = specs.from_leaves(self.stacker.stack, state["stack"])
        self.memory.assign(state["memory"])
        self._rng.bit_generator.state = state["rng"]
        self._graph_rng.reset(state["graph_rng"])
        if self._feedback:
            like = (self._last_action, self.reward)
            self._last_action, self.reward = specs.from_leaves(like, state["last_step"])

    def _choose(
        self, stack: specs.Nest, unsent: Any, first: tf.Tensor | None, last_step: Any
    ) -> tuple[Any, ...]:
        """Returns the action, the memory before it, and the extras."""
        stack = self.stacker.gather(stack, unsent)
        if not self._recurrent:
            first = tf.zeros(self._num_envs, tf.bool)
            memory = tf.zeros(self.memory.shape)
            choice = self._policy(stack, first, memory, self._graph_rng, self._mode)
            return choice.action, None, choice.extras
        memory = self.memory.read_value()
        if self._feedback:
            memory = self._feedback(memory, *last_step)
        choice = self._policy(stack, first, memory, self._graph_rng, self._mode)
        self.memory.assign(choice.memory)
        return choice.action, memory, choice.extras

    def _random_actions(self, count: int, legal: np.ndarray | None) -> np.ndarray:
        space: Any = self._spec.action_space
        if isinstance(space, spaces.Box):
            size = (count, *space.shape)
            return self._rng.uniform(space.low, space.high, size).astype(space.dtype)
        scores = self._rng.random((count, space.n)) + (0 if legal is None else legal)
        return (scores.argmax(axis=1) + space.start).astype(space.dtype)
