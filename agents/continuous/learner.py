"""The update that SAC and TD3 share."""

import abc
import functools
from collections.abc import Collection
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch
from tfagents_lite.agents.learning.protocol import Learner, Result, Scalars
from tfagents_lite.networks.augmentation import augment
from tfagents_lite.replay import Batch


class ActorCriticLearner(Learner):
    """Updates the critics and, once in `policy_delay` updates, the actor and the targets."""

    _critic_updates = 0  # Their optimiser's count, kept where it costs no wait.

    @abc.abstractmethod
    def next_action(
        self, features: specs.Nest, values: Scalars
    ) -> tuple[tf.Tensor, tf.Tensor | float]:
        """Returns the actions [B, size] to bootstrap from, and a bonus [B, 1] on their value."""

    @abc.abstractmethod
    def update_actor(
        self, features: specs.Nest, batch: Batch, values: Scalars
    ) -> Scalars: ...

    @abc.abstractmethod
    def imitation_loss(self, features: specs.Nest, action: tf.Tensor) -> tf.Tensor:
        """Returns how far the actor is from taking these actions: [B]."""

    def next_variant(self, step: int) -> bool:
        """Returns whether the actor learns too."""
        self._critic_updates += 1
        return self._critic_updates % self.settings.policy_delay == 0

    def update(self, batch: Batch, values: Scalars, variant: bool = True) -> Result:
        metrics, priorities, features = self._update_critics(batch, values)
        if variant:
            metrics |= self.update_actor(features, batch, values)
            self.targets.after_update()
        return metrics, priorities

    def imitate(self, batch: Batch, action: specs.Nest, values: Scalars) -> Scalars:
        metrics, _, features = self._update_critics(batch, values)
        with tf.GradientTape() as tape:
            raw = self.networks.codec.encode(action)
            loss = tf.reduce_mean(self.imitation_loss(features, raw))
        self.optimizers["actor"].step(tape, loss, values["learning_rate"])
        return metrics

    def reset_optimizers(self, weights: Collection[keras.Variable] | None) -> None:
        super().reset_optimizers(weights)
        self._recount_updates()

    def restore(self, state: dict[str, Any]) -> None:
        self._recount_updates()

    def _recount_updates(self) -> None:
        self._critic_updates = int(self.optimizers["critics"].optimizer.iterations)

    def _update_critics(
        self, batch: Batch, values: Scalars
    ) -> tuple[Scalars, tf.Tensor, specs.Nest]:
        """Returns metrics, priorities, and the features for the actor to learn from."""
        networks = self.networks
        inputs = self._inputs(batch.observation)
        next_inputs = self._inputs(batch.next_observation)
        next_features = networks.encode(next_inputs)
        next_action, bonus = self.next_action(next_features, values)
        action = networks.codec.encode(batch.action)
        with tf.GradientTape() as tape:
            features = networks.encode(inputs, training=True)
            q, next_q = self._q_now_and_next(
                features, action, next_features, next_action
            )
            next_values = networks.value.next_values(next_q) + bonus
            targets = losses.bootstrap(batch.reward, batch.discount, next_values)
            sample_losses = networks.value.loss(q, targets)
            encode = functools.partial(networks.encode, training=True)
            auxiliary_losses = networks.auxiliary.losses(
                AuxiliaryBatch(
                    inputs,
                    features,
                    batch.action,
                    batch.reward,
                    next_inputs,
                    encode,
                    self.rng,
                ),
                batch.weight,
            )
            loss = tf.reduce_mean(batch.weight * sample_losses)
            loss = sum(auxiliary_losses.values(), loss)
        metrics = self.optimizers["critics"].step(tape, loss, values["learning_rate"])
        metrics |= auxiliary_losses | {"mean_q": tf.reduce_mean(q)}
        return metrics, sample_losses, features

    def _q_now_and_next(
        self,
        features: specs.Nest,
        action: tf.Tensor,
        next_features: specs.Nest,
        next_action: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        networks = self.networks
        if self.settings.target_networks:
            next_q = networks.target_critics(next_features, next_action)
            return networks.critics(features, action, training=True), next_q
        # One pass, so that any batch norm treats both halves alike (CrossQ, arXiv:1902.05605).
        both = specs.map_nest(
            lambda now, later: tf.concat([now, later], axis=0),
            (features, action),
            (next_features, next_action),
        )
        q, next_q = tf.split(networks.critics(*both, training=True), 2)
        return q, next_q

    def _inputs(self, observation: specs.Nest) -> specs.Nest:
        inputs = self.networks.scaling.preprocess(observation)
        return augment(inputs, self.rng) if self.settings.augmentation else inputs
