"""The acting half of an agent: frame stacks, memory, exploration and one compiled call."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.compiled import Compiled
from tfagents_lite.envs.stacking import FrameStacker


class Mode(enum.Enum):
    TRAIN = "train"  # Explore as training does.
    SAMPLE = "sample"  # Sample the policy, without noise that only serves exploration.
    DETERMINISTIC = "deterministic"  # Take the best action.


class Choice(NamedTuple):
    """What a policy returns for a batch."""

    action: specs.Nest  # In the environment's own space.
    memory: tf.Tensor  # [B, memory_size], for the next step.
    extras: specs.Nest = None  # Whatever the learner wants kept.


PolicyFunction = Callable[[specs.Nest, tf.Tensor, tf.Tensor, Any, Mode], Choice]


class Actor:
    """Acts for a batch of environments. Actors share weights, and nothing else.

    Attributes:
        epsilon: The chance that an environment gets a uniformly random legal action.
        memory: A row for each environment; the policy clears those that are `first`.
        extras: Those of the policy's last `Choice`.
    """

    def __init__(
        self,
        policy: PolicyFunction,
        spec: specs.EnvSpec,
        num_envs: int,
        memory_size: int,
        mode: Mode,
        compile: Callable[[Callable[..., Any]], Compiled],
    ) -> None:
        self._policy, self._spec, self._mode = policy, spec, mode
        self.epsilon = 0.0
        self.stacker = FrameStacker(spec, num_envs)
        self.memory = tf.Variable(tf.zeros([num_envs, memory_size]), trainable=False)
        self.extras: specs.Nest = None
        self._graph_rng = tf.random.Generator.from_seed(0)
        self._rng = np.random.default_rng(0)
        self._recurrent = memory_size > 0
        self.compiled = compile(self._choose)

    def seed(self, seed: int | list[int]) -> None:
        self._rng = np.random.default_rng(seed)
        self._graph_rng.reset(self._rng.integers(2**62, size=3))

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        """Returns actions for one new frame of each environment."""
        stack = self.stacker.push(observation, first)
        legal = self._legal(observation)
        explore = self._rng.random(len(first)) < self.epsilon if self.epsilon else None
        if explore is not None and explore.all() and not self._recurrent:
            return self._random_actions(len(first), legal)
        action, self.extras = self.compiled(stack, first if self._recurrent else None)
        if explore is not None and explore.any():
            return specs.where(explore, self._random_actions(len(first), legal), action)
        return action

    def state(self) -> dict[str, Any]:
        return {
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

    def _choose(self, stack: specs.Nest, first: tf.Tensor | None) -> tuple[Any, Any]:
        if first is None:
            first, memory = (
                tf.zeros(self.memory.shape[0], tf.bool),
                tf.zeros(self.memory.shape),
            )
        else:
            memory = self.memory.read_value()
        choice = self._policy(stack, first, memory, self._graph_rng, self._mode)
        if self._recurrent:
            self.memory.assign(choice.memory)
        return choice.action, choice.extras

    def _legal(self, observation: specs.Nest) -> np.ndarray | None:
        if not self._spec.has_action_mask:
            return None
        masks = specs.leaves(observation[specs.ACTION_MASK])
        legal = (
            np.concatenate([mask.reshape(len(mask), -1) for mask in masks], axis=1) != 0
        )
        if not (has_choice := legal.any(axis=1)).all():
            raise errors.UserError(
                f"Environment {has_choice.argmin()} gave an action_mask that allows no action."
            )
        return legal

    def _random_actions(self, count: int, legal: np.ndarray | None) -> np.ndarray:
        space: Any = self._spec.action_space
        if isinstance(space, spaces.Box):
            size = (count, *space.shape)
            return self._rng.uniform(space.low, space.high, size).astype(space.dtype)
        scores = self._rng.random((count, space.n)) + (0 if legal is None else legal)
        return (scores.argmax(axis=1) + space.start).astype(space.dtype)
