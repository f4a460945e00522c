"""The update of the DQN family, from transitions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gin
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.dqn.values import Prediction, Update, Use
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch, Future
from tfagents_lite.agents.learning.protocol import (
    Learner,
    Result,
    Scalars,
)
from tfagents_lite.networks.augmentation import augment
from tfagents_lite.networks.policies import time_major
from tfagents_lite.replay import Batch


@gin.configurable(module="tfagents_lite.agents.dqn_learner")  # As stored runs name it.
@dataclasses.dataclass(frozen=True)
class Munchausen:
    """Munchausen DQN (arXiv:2007.14430): soft targets, and a bonus for likely actions.

    Bind `DQNAgent.munchausen = @Munchausen()`. It works with any `value`.

    Args:
        temperature: The temperature of the softmax over Q-values that stands for the
            policy.
        scale: The weight of the bonus. The bonus is `temperature` times the logarithm of
            the online network's chance of the action that was taken.
        lowest: The least that the bonus may be, before it is multiplied by `scale`.
    """

    temperature: float = 0.03
    scale: float = 0.9
    lowest: float = -1.0

    def __post_init__(self) -> None:
        errors.check_positive(temperature=self.temperature)
        errors.check_numbers(0, 1, scale=self.scale)
        errors.check_numbers(-1e9, 0, lowest=self.lowest)


class DQNLearner(Learner):
    """Regresses the online network on the target network, by its `Value`'s loss."""

    scheduled = ("learning_rate", "cql_alpha")
    _last_reset = 0

    def update(self, batch: Batch, values: Scalars, variant: None = None) -> Result:
        return self._update(batch, values, favored=batch.action)

    def imitate(self, batch: Batch, action: specs.Nest, values: Scalars) -> Scalars:
        """CQL's penalty makes the teacher's action the greedy one."""
        return self._update(batch, values | {"cql_alpha": tf.ones(())}, action)[0]

    def _update(self, batch: Batch, values: Scalars, favored: specs.Nest) -> Result:
        """Under `cql_alpha`, the values of all but the `favored` actions are held down."""
        online, target = self.networks.online, self.networks.target
        inputs = self._inputs(batch.observation)
        next_inputs = self._inputs(batch.next_observation)
        next_target = target(next_inputs, Use.TARGET, self.rng)
        next_q = next_target.q
        if self.settings.double_dqn:
            next_q = online(next_inputs, Use.ACT, self.rng).q

        with tf.GradientTape() as tape:
            features = online.encode(inputs, training=True)
            update = self._make_update(
                batch, features, next_target, next_q, self._target_of
            )
            sample_losses, value_metrics = online.value.loss(update)
            auxiliary_losses = self.networks.auxiliary.losses(
                AuxiliaryBatch(
                    observation=inputs,
                    features=features,
                    action=batch.action,
                    reward=batch.reward,
                    next_observation=next_inputs,
                    encode=functools.partial(online.encode, training=True),
                    rng=self.rng,
                    future=self._future(batch),
                ),
                batch.weight,
            )
            loss = tf.reduce_mean(batch.weight * sample_losses)
            loss = sum(auxiliary_losses.values(), loss)
            if "cql_alpha" in values:
                q = online.legal_only(update.online.q, batch.observation)
                penalty = losses.conservative_penalty(q, online.to_index(favored))
                penalty = tf.reduce_mean(batch.weight * penalty)
                loss += values["cql_alpha"] * penalty
                value_metrics = value_metrics | {"cql_penalty": penalty}
        priorities = self._priorities(update, sample_losses)
        metrics = self.optimizers["q"].step(tape, loss, values["learning_rate"])
        self.targets.after_update()

        metrics["mean_q"] = tf.reduce_mean(update.q())
        return metrics | value_metrics | auxiliary_losses, priorities

    def after_steps(self, before: int, after: int, fresh: Callable[[], Any]) -> None:
        resets = self.settings.resets
        if resets and resets.is_due(before, after, self.settings.task.total_steps):
            resets.apply(self.networks.all_layers, fresh().all_layers)
            self.reset_optimizers(None)
            self._last_reset = after

    def returns_clock(self, step: int) -> int:
        """With resets, the schedules of n and gamma count the updates since the last one."""
        settings = self.settings
        if not settings.resets:
            return step
        if settings.dataset_fraction == 1:  # Offline, a step is an update.
            return step - self._last_reset
        steps = max(step - max(self._last_reset, settings.min_replay_history), 0)
        return steps // settings.update_period * settings.updates_per_period

    def state(self) -> dict[str, Any]:
        return {"last_reset": self._last_reset}

    def restore(self, state: dict[str, Any]) -> None:
        self._last_reset = state["last_reset"]

    def _make_update(
        self,
        batch: Batch,
        features: tf.Tensor,
        next_target: Prediction,
        next_q: tf.Tensor,
        target_of: Callable[[specs.Nest], Prediction],
    ) -> Update:
        """Applies the online head to `features`. `next_q` chooses the next action."""
        network = self.networks.online
        online = network.predict(features, Use.ONLINE, self.rng)
        action = network.to_index(batch.action)
        next_policy = None
        if munchausen := self.settings.munchausen:
            next_policy, entropy = losses.soft_policy(
                network.legal_only(next_q, batch.next_observation),
                munchausen.temperature,
            )
            bonus = munchausen.scale * losses.munchausen_bonus(
                network.legal_only(online.q, batch.observation),
                action,
                munchausen.temperature,
                munchausen.lowest,
            )
            # Both terms shift every target alike, so any kind of value takes them as reward.
            extra = bonus + batch.discount * munchausen.temperature * entropy
            batch = batch._replace(reward=batch.reward + extra)
        return Update(
            batch,
            action,
            online,
            next_target,
            network.best_action(next_q, batch.next_observation),
            target_of,
            next_policy,
            network.rescaled,
        )

    def _priorities(self, update: Update, sample_losses: tf.Tensor) -> tf.Tensor:
        if self.settings.priority == "loss":
            return sample_losses
        return self.networks.online.value.td_error(update)

    def _future(self, batch: Batch) -> Future | None:
        if not self.networks.auxiliary.future_steps:
            return None
        return Future(
            observation=self._inputs(time_major(batch.extras["future_observation"])),
            action=tf.transpose(batch.extras["future_action"]),
            mask=tf.transpose(batch.extras["future_mask"]),
            online=self.networks.online,
            target=self.networks.target,
        )

    def _inputs(self, observation: specs.Nest) -> specs.Nest:
        inputs = self.networks.online.preprocess(observation)
        return augment(inputs, self.rng) if self.settings.augmentation else inputs

    def _target_of(self, observation: specs.Nest) -> Prediction:
        return self.networks.target(self._inputs(observation), Use.TARGET, self.rng)
