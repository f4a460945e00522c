"""PPO's update: epochs of minibatches over a rollout, all inside one graph."""

import functools
from typing import Any

import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.experience import rollout_weights
from tfagents_lite.agents.experience.rollout import RolloutBatch, Sequences
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch
from tfagents_lite.agents.learning.protocol import (
    Learner,
    Result,
    Scalars,
)
from tfagents_lite.device import hardware
from tfagents_lite.device.loops import mean_over_loop
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.policies import time_major


class PPOLearner(Learner):
    """Turns a rollout into new weights. `PPOAgent` describes the settings."""

    scheduled = (
        "learning_rate",
        "clip_range",
        "entropy_coefficient",
        "value_clip_range",
    )
    _rollouts = 0  # Steps cannot count them, since a step that only resets is not one.
    _ends_warmup = False

    @property
    def optimizer(self) -> LayerOptimizer:
        return self.optimizers["all"]

    def next_variant(self, step: int) -> bool:
        """Returns whether only the value learns, and the policy stays exactly as it is."""
        self._rollouts += 1
        self._ends_warmup = self._rollouts == self.settings.value_warmup_rollouts
        return self._rollouts <= self.settings.value_warmup_rollouts

    def after_steps(self, before: int, after: int, fresh: Any) -> None:
        if self._ends_warmup:
            self._ends_warmup = False
            # Adam corrects for its count of updates. The policy has had none of them.
            self.reset_optimizers(None)

    def state(self) -> dict[str, Any]:
        return {"rollouts": self._rollouts}

    def restore(self, state: dict[str, Any]) -> None:
        rollout_steps = self.settings.rollout_length * self.settings.task.num_envs
        self._rollouts = state.get("rollouts", state["steps"] // rollout_steps)

    def update(
        self, batch: RolloutBatch, values: Scalars, variant: bool = False
    ) -> Result:
        """Makes an update for each minibatch in turn, and returns the mean metrics."""
        data, order = batch
        target_kl = self.settings.target_kl

        def update_on(i: tf.Tensor) -> Scalars:
            return self._minibatch_update(data, tf.gather(order, i), values, variant)

        def kl_is_small(metrics: Scalars) -> tf.Tensor:
            return metrics["approx_kl"] <= target_kl

        go_on = kl_is_small if target_kl else None
        metrics = mean_over_loop(order.shape[0], update_on, go_on)
        # It is 1 if values predict returns exactly, and 0 if no better than their mean.
        weight = rollout_weights.of(data.valid)
        spread = rollout_weights.variance(data.value + data.advantage, weight)
        explained = spread - rollout_weights.variance(data.advantage, weight)
        metrics["explained_variance"] = tf.math.divide_no_nan(explained, spread)
        return metrics, None

    def _minibatch_update(
        self, data: Sequences, minibatch: tf.Tensor, values: Scalars, value_only: bool
    ) -> Scalars:
        only = self.networks.parts["value"] if value_only else None
        # Weights and advantages are normalised over the whole minibatch, however it is split.
        advantages, valid = hardware.gather_rows(
            (data.advantage, data.valid), minibatch
        )
        weights = rollout_weights.of(valid)
        shift, scale = self._advantage_scale(advantages, weights)

        def microbatch(i: Any) -> tuple[Scalars, list[tf.Tensor]]:
            rows = tf.gather(minibatch, i)
            picked = hardware.gather_rows(data, rows)
            advantage = (picked.advantage - shift) / scale
            weight = None if weights is None else time_major(tf.gather(weights, i))
            with tf.GradientTape() as tape:
                metrics = self._losses(picked, advantage, weight, values, value_only)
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
        norm = self.optimizer.apply(gradients, values["learning_rate"], only)
        return metrics | {"gradient_norm": norm}

    def _advantage_scale(
        self, advantages: tf.Tensor, weight: tf.Tensor | None
    ) -> tuple[Any, Any]:
        """Returns what to subtract and to divide by. A single step is left as it is."""
        if (
            not self.settings.normalize_advantages
            or advantages.shape.num_elements() < 2
        ):
            return 0.0, 1.0
        shift = rollout_weights.mean(advantages, weight)
        scale = tf.sqrt(rollout_weights.variance(advantages, weight)) + 1e-8
        if weight is None:
            return shift, scale
        has_several = tf.reduce_sum(tf.sign(weight)) > 1
        return tf.where(has_several, shift, 0.0), tf.where(has_several, scale, 1.0)

    def _metric_names(self, value_only: bool) -> list[str]:
        """Returns the keys of `_losses`, which a graph loop must know beforehand."""
        own = "loss policy_loss value_loss entropy approx_kl clip_fraction".split()
        return own if value_only else own + self.networks.auxiliary.names

    def _losses(
        self,
        data: Sequences,
        advantage: tf.Tensor,
        weight: tf.Tensor | None,
        values: Scalars,
        value_only: bool,
    ) -> Scalars:
        mean = functools.partial(rollout_weights.mean, weight=weight)
        steps = time_major(data._replace(first=None, memory=None))
        output = self.networks(
            steps.observation,
            tf.transpose(data.first),
            data.memory,
            train_policy=not value_only,
            train_value=True,
        )
        clip_range = values["clip_range"]
        log_prob = output.distribution.log_prob(steps.extras["action"])
        log_ratio = log_prob - steps.extras["log_prob"]
        if weight is not None:  # Nothing clips these ratios, so they could overflow.
            log_ratio = tf.where(steps.valid, log_ratio, 0.0)
        ratio = tf.exp(log_ratio)
        policy_loss = mean(
            losses.clipped_policy_loss(ratio, time_major(advantage), clip_range)
        )
        value_loss = mean(
            losses.value_loss(
                output.value,
                steps.value,
                steps.value + steps.advantage,
                values.get("value_clip_range"),
            )
        )
        entropy = mean(output.distribution.entropy())
        loss = (
            policy_loss
            + self.settings.value_coefficient * value_loss
            - values["entropy_coefficient"] * entropy
        )
        auxiliary_losses = {}
        if self.networks.auxiliary and not value_only:
            auxiliary_losses = self._auxiliary_losses(steps, output.encoded, weight)
        is_clipped = tf.abs(ratio - 1) > clip_range
        return {
            "loss": sum(auxiliary_losses.values(), loss),
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": mean(ratio - 1 - log_ratio),
            "clip_fraction": mean(tf.cast(is_clipped, tf.float32)),
            **auxiliary_losses,
        }

    def _auxiliary_losses(
        self, steps: Sequences, features: tf.Tensor, weight: tf.Tensor | None
    ) -> Scalars:
        networks = self.networks
        batch = AuxiliaryBatch(
            observation=networks.scaling.preprocess(steps.observation),
            features=features,
            action=networks.codec.decode(steps.extras["action"]),
            reward=steps.reward,
            next_observation=networks.scaling.preprocess(steps.next_observation),
            encode=functools.partial(networks.trunk.encode, training=True),
            rng=self.rng,
        )
        return networks.auxiliary.losses(batch, 1.0 if weight is None else weight)
