"""The update of the DQN family."""

import functools

import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.auxiliary import AuxiliaryBatch, AuxiliaryLosses
from tfagents_lite.agents.off_policy import Metrics
from tfagents_lite.agents.q_network import QNetwork
from tfagents_lite.agents.values import Prediction, Update, Use
from tfagents_lite.networks.augmentation import augment
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.replay import Batch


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
        double_dqn: bool = False,
        augmentation: bool = False,
    ) -> None:
        self.online = online
        self.target = target
        self.targets = targets
        self.optimizer = optimizer
        self._auxiliary = auxiliary
        self._rng = rng
        self._double_dqn = double_dqn
        self._augmentation = augmentation

    def update(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        inputs = self._inputs(batch.observation)
        next_inputs = self._inputs(batch.next_observation)
        next_target = self.target(next_inputs, Use.TARGET, self._rng)
        next_q = next_target.q
        if self._double_dqn:
            next_q = self.online(next_inputs, Use.ACT, self._rng).q
        next_action = self.online.best_action(next_q, batch.next_observation)
        action = self.online.to_index(batch.action)

        with tf.GradientTape() as tape:
            features = self.online.encode(inputs, training=True)
            online = self.online.predict(features, Use.ONLINE, self._rng)
            update = Update(
                batch, action, online, next_target, next_action, self._target_of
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
                ),
                batch.weight,
            )
            loss = tf.reduce_mean(batch.weight * sample_losses)
            loss = sum(auxiliary_losses.values(), loss)
        metrics = self.optimizer.step(tape, loss, learning_rate)
        self.targets.after_update()

        metrics["mean_q"] = tf.reduce_mean(tf.gather(online.q, action, batch_dims=1))
        return metrics | value_metrics | auxiliary_losses, sample_losses

    def _inputs(self, observation: specs.Nest) -> specs.Nest:
        inputs = self.online.preprocess(observation)
        return augment(inputs, self._rng) if self._augmentation else inputs

    def _target_of(self, observation: specs.Nest) -> Prediction:
        return self.target(self._inputs(observation), Use.TARGET, self._rng)
