"""PPO's update: epochs of minibatches over a rollout, all inside one graph."""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from tfagents_lite import devices, losses, specs
from tfagents_lite.agents.auxiliary import AuxiliaryBatch, AuxiliaryLosses
from tfagents_lite.agents.rollout_experience import Sequences
from tfagents_lite.loops import mean_over_loop
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.policies import ActorCritic, time_major

Metrics = dict[str, tf.Tensor]


class Hyperparameters(NamedTuple):
    """The scalars that may change from one rollout to the next."""

    learning_rate: Any
    clip_range: Any
    entropy_coefficient: Any
    value_clip_range: Any = None


class PPOLearner:
    """Turns a rollout into new weights. `PPOAgent` describes the arguments."""

    def __init__(
        self,
        network: ActorCritic,
        optimizer: LayerOptimizer,
        auxiliary: AuxiliaryLosses,
        rng: tf.random.Generator,
        value_coefficient: float = 0.5,
        target_kl: float | None = None,
        normalize_advantages: bool = True,
    ) -> None:
        self.optimizer = optimizer
        self.value_coefficient = value_coefficient
        self.target_kl = target_kl
        self._network = network
        self._auxiliary = auxiliary
        self._rng = rng
        self._normalize_advantages = normalize_advantages

    def update(
        self,
        data: Sequences,
        order: tf.Tensor,
        hyperparameters: Hyperparameters,
        value_only: bool = False,
    ) -> Metrics:
        """Makes an update for each minibatch in turn, and returns the mean metrics.

        Args:
            order: Indices of sequences: [updates, microbatches, sequences in each].
            value_only: Whether the policy stays exactly as it is.
        """

        def update_on(i: tf.Tensor) -> Metrics:
            minibatch = tf.gather(order, i)
            return self._minibatch_update(data, minibatch, hyperparameters, value_only)

        def kl_is_small(metrics: Metrics) -> tf.Tensor:
            return metrics["approx_kl"] <= self.target_kl

        go_on = kl_is_small if self.target_kl else None
        return mean_over_loop(order.shape[0], update_on, go_on)

    def _minibatch_update(
        self,
        data: Sequences,
        minibatch: tf.Tensor,
        hyperparameters: Hyperparameters,
        value_only: bool,
    ) -> Metrics:
        only = self._network.parts["value"] if value_only else None
        # Advantages are normalised over the whole minibatch, however it is split.
        advantages = tf.gather(data.advantage, minibatch)
        shift = 0.0
        scale = 1.0
        if self._normalize_advantages and advantages.shape.num_elements() > 1:
            shift = tf.reduce_mean(advantages)
            scale = tf.math.reduce_std(advantages) + 1e-8

        def microbatch(i: Any) -> tuple[Metrics, list[tf.Tensor]]:
            rows = tf.gather(minibatch, i)
            picked = devices.gather_rows(data, rows)
            advantage = (picked.advantage - shift) / scale
            with tf.GradientTape() as tape:
                metrics = self._losses(picked, advantage, hyperparameters, value_only)
            loss, gradients = self.optimizer.gradients(tape, metrics["loss"], only)
            return metrics | {"loss": loss}, gradients

        count = minibatch.shape[0]
        if count == 1:
            metrics, gradients = microbatch(0)
        else:
            zeros = (
                dict.fromkeys(self._metric_names(value_only), tf.zeros(())),
                [tf.zeros(v.shape, v.dtype) for v in self.optimizer.trained(only)],
            )

            def add_share(i: tf.Tensor, sums: Any) -> tuple[tf.Tensor, Any]:
                share = specs.map_nest(lambda x: x / count, microbatch(i))
                return i + 1, specs.map_nest(tf.add, sums, share)

            _, (metrics, gradients) = tf.while_loop(
                lambda i, _: i < count, add_share, (0, zeros), parallel_iterations=1
            )
        norm = self.optimizer.apply(gradients, hyperparameters.learning_rate, only)
        return metrics | {"gradient_norm": norm}

    def _metric_names(self, value_only: bool) -> list[str]:
        """Returns the keys of `_losses`, which a graph loop must know beforehand."""
        own = "loss policy_loss value_loss entropy approx_kl clip_fraction".split()
        return own if value_only else own + self._auxiliary.names

    def _losses(
        self,
        data: Sequences,
        advantage: tf.Tensor,
        hyperparameters: Hyperparameters,
        value_only: bool,
    ) -> Metrics:
        steps = time_major(data._replace(first=None, memory=None))
        output = self._network(
            steps.observation,
            tf.transpose(data.first),
            data.memory,
            train_policy=not value_only,
            train_value=True,
        )
        clip_range = hyperparameters.clip_range
        log_prob = output.distribution.log_prob(steps.extras["action"])
        log_ratio = log_prob - steps.extras["log_prob"]
        ratio = tf.exp(log_ratio)
        policy_loss = tf.reduce_mean(
            losses.clipped_policy_loss(ratio, time_major(advantage), clip_range)
        )
        value_loss = tf.reduce_mean(
            losses.value_loss(
                output.value,
                steps.value,
                steps.value + steps.advantage,
                hyperparameters.value_clip_range,
            )
        )
        entropy = tf.reduce_mean(output.distribution.entropy())
        loss = (
            policy_loss
            + self.value_coefficient * value_loss
            - hyperparameters.entropy_coefficient * entropy
        )
        auxiliary_losses = {}
        if self._auxiliary and not value_only:
            auxiliary_losses = self._auxiliary_losses(steps, output.encoded)
        is_clipped = tf.abs(ratio - 1) > clip_range
        return {
            "loss": sum(auxiliary_losses.values(), loss),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": tf.reduce_mean(ratio - 1 - log_ratio),
            "clip_fraction": tf.reduce_mean(tf.cast(is_clipped, tf.float32)),
            **auxiliary_losses,
        }

    def _auxiliary_losses(self, steps: Sequences, features: tf.Tensor) -> Metrics:
        policy = self._network.policy
        batch = AuxiliaryBatch(
            observation=policy.normalizer.normalize(steps.observation),
            features=features,
            action=policy.codec.decode(steps.extras["action"]),
            reward=steps.reward,
            next_observation=policy.normalizer.normalize(steps.next_observation),
            encode=functools.partial(policy.trunk.encode, training=True),
            rng=self._rng,
        )
        return self._auxiliary.losses(batch)
