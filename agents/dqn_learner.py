"""The update of the DQN family, from transitions."""

import dataclasses
import functools
from collections.abc import Callable

import gin
import tensorflow as tf

from tfagents_lite import errors, losses, specs
from tfagents_lite.agents.auxiliary import AuxiliaryBatch, AuxiliaryLosses, Future
from tfagents_lite.agents.off_policy import Metrics
from tfagents_lite.agents.q_network import QNetwork
from tfagents_lite.agents.values import Prediction, Update, Use
from tfagents_lite.networks.augmentation import augment
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.policies import time_major
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.replay import Batch


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Munchausen:
    """Soft targets, and a bonus for the action's own log-probability (arXiv:2007.14430).

    Attributes:
        temperature: Of the softmax over values that stands for the policy.
        scale: Of the bonus, which is temperature * log(policy), but at least `lowest`.
    """

    temperature: float = 0.03
    scale: float = 0.9
    lowest: float = -1.0

    def __post_init__(self) -> None:
        errors.check_positive(temperature=self.temperature)
        errors.check_numbers(0, 1, scale=self.scale)
        errors.check_numbers(-1e9, 0, lowest=self.lowest)


@dataclasses.dataclass(frozen=True)
class QOptions:
    """How targets and priorities are made. `DQNAgent` describes the fields."""

    double_dqn: bool = False
    augmentation: bool = False
    munchausen: Munchausen | None = None
    priority: str = "loss"


class DQNLearner:
    """Regresses the online network on the target network, by its `Value`'s loss."""

    def __init__(
        self,
        online: QNetwork,
        target: QNetwork,
        targets: TargetNetworks,
        optimizer: LayerOptimizer,
        auxiliary: AuxiliaryLosses,
        rng: tf.random.Generator,
        options: QOptions,
    ) -> None:
        self.online = online
        self.target = target
        self.targets = targets
        self.optimizer = optimizer
        self._auxiliary = auxiliary
        self._rng = rng
        self._options = options

    def update(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        inputs = self._inputs(batch.observation)
        next_inputs = self._inputs(batch.next_observation)
        next_target = self.target(next_inputs, Use.TARGET, self._rng)
        next_q = next_target.q
        if self._options.double_dqn:
            next_q = self.online(next_inputs, Use.ACT, self._rng).q

        with tf.GradientTape() as tape:
            features = self.online.encode(inputs, training=True)
            update = self._make_update(
                batch, features, next_target, next_q, self._target_of
            )
            sample_losses, value_metrics = self.online.value.loss(update)
            auxiliary_losses = self._auxiliary.losses(
                AuxiliaryBatch(
                    observation=inputs,
                    features=features,
                    action=batch.action,
                    reward=batch.reward,
                    next_observation=next_inputs,
                    encode=functools.partial(self.online.encode, training=True),
                    rng=self._rng,
                    future=self._future(batch),
                ),
                batch.weight,
            )
            loss = tf.reduce_mean(batch.weight * sample_losses)
            loss = sum(auxiliary_losses.values(), loss)
        priorities = self._priorities(update, sample_losses)
        metrics = self.optimizer.step(tape, loss, learning_rate)
        self.targets.after_update()

        metrics["mean_q"] = tf.reduce_mean(update.q())
        return metrics | value_metrics | auxiliary_losses, priorities

    def _make_update(
        self,
        batch: Batch,
        features: tf.Tensor,
        next_target: Prediction,
        next_q: tf.Tensor,
        target_of: Callable[[specs.Nest], Prediction],
    ) -> Update:
        """Applies the online head to `features`. `next_q` chooses the next action."""
        network = self.online
        online = network.predict(features, Use.ONLINE, self._rng)
        action = network.to_index(batch.action)
        next_policy = None
        if munchausen := self._options.munchausen:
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
        if self._options.priority == "loss":
            return sample_losses
        return self.online.value.td_error(update)

    def _future(self, batch: Batch) -> Future | None:
        if not self._auxiliary.future_steps:
            return None
        return Future(
            observation=self._inputs(time_major(batch.extras["future_observation"])),
            action=tf.transpose(batch.extras["future_action"]),
            mask=tf.transpose(batch.extras["future_mask"]),
            online=self.online,
            target=self.target,
        )

    def _inputs(self, observation: specs.Nest) -> specs.Nest:
        inputs = self.online.preprocess(observation)
        return augment(inputs, self._rng) if self._options.augmentation else inputs

    def _target_of(self, observation: specs.Nest) -> Prediction:
        return self.target(self._inputs(observation), Use.TARGET, self._rng)
