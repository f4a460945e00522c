"""How an on-policy agent joins its parts: collect a rollout, then learn from it."""

import abc
import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.actor import Decision
from tfagents_lite.agents.base import Agent
from tfagents_lite.agents.rollout_experience import RolloutExperience
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.compiled import Compiled


class OnPolicyAgent(Agent):
    """A subclass makes `experience`, and its `policy` gives a 'value' among its extras."""

    experience: RolloutExperience
    scaling: (
        Scaling  # It only keeps the scale of `experience`'s rewards with the weights.
    )
    _decision: Decision | None = None

    @abc.abstractmethod
    def _value(
        self, stack: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tf.Tensor:
        """Returns the values [N] to bootstrap from, inside a graph."""

    @abc.abstractmethod
    def _learn(self) -> None:
        """Takes the full rollout from `experience`, and learns from it."""

    @property
    def experience_bytes(self) -> int:
        return self.experience.bytes

    def prepare(self) -> None:
        super().prepare()
        _ = self.experience.rollout

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        if self.experience.interrupted_by(
            first
        ):  # A loop of the user's has reset them.
            self.truncate(first)
        self._decision = self.actor.decide(observation, first)
        return self._decision.action

    def observe(self, step: specs.Step) -> None:
        if self._decision is None:
            raise errors.UserError(
                f"{type(self).__name__} is on-policy: call act before observe."
            )
        self._check_action(self._decision, step)
        experience = self.experience
        self.steps += len(step.first)
        self._last_frame = step.next_observation
        next_stack = None
        if experience.keeps_next_observation:
            next_stack = self.actor.next_stack(self._last_frame)
        experience.add(self._decision, self._with_bonus(step), next_stack)
        self._decision = None
        if experience.rollout.is_full or step.truncated.any():
            self._bootstrap()
        if experience.rollout.is_full:
            self._learn()
            if self.scaling.reward_scale is not None:
                self.scaling.reward_scale.mean_square.assign(experience.reward_scale**2)

    def truncate(self, lost: np.ndarray) -> None:
        if self.experience.rollout.size:
            self.experience.truncate(lost)
            self._bootstrap()

    def state(self) -> dict[str, Any]:
        last_frame = specs.leaves(self._last_frame)
        return {**super().state(), **self.experience.state(), "last_frame": last_frame}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.experience.restore(state)
        self._last_frame = specs.from_leaves(self._last_frame, state["last_frame"])

    def _check_action(self, decision: Decision, step: specs.Step) -> None:
        """A policy that gives its own 'action' would learn from that one, not the step's."""
        if step.action is decision.action or "action" not in decision.extras:
            return
        pairs = zip(specs.leaves(step.action), specs.leaves(decision.action))
        if not all(np.array_equal(played, chosen) for played, chosen in pairs):
            raise errors.UserError(
                f"{type(self).__name__} can learn only from the actions that act returned. "
                "Change actions inside the environment, with a wrapper."
            )

    def _bootstrap(self) -> None:
        stack = self.actor.next_stack(self._last_frame)
        self.experience.bootstrap(self._next_value(stack))

    @functools.cached_property
    def _last_frame(self) -> specs.Nest:
        """What the last step led to. Where an episode ended, it is its last observation."""
        return specs.zeros(self.spec.observation_space, self.task.num_envs)

    @functools.cached_property
    def _next_value(self) -> Compiled:
        def next_value(stack: specs.Nest) -> tf.Tensor:
            first = tf.zeros(self.task.num_envs, tf.bool)
            return self._value(stack, first, self.actor.next_memory())

        return self.compile_actor(next_value)
