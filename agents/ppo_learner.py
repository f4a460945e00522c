"""PPO's update: epochs of minibatches over a rollout, all inside one graph."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfagents_lite import errors, losses, specs
from tfagents_lite.compiled import mean_over_loop
from tfagents_lite.networks import weights
from tfagents_lite.networks.policies import ActorCritic, time_major
from tfagents_lite.optimizers import Descent

_LOSS_METRICS = (
    "loss",
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
    "clip_fraction",
)


class Sequences(NamedTuple):
    """S sequences of L steps: [S, L, ...], but for the initial memory [S, M]."""

    observation: specs.Nest
    first: Any
    action: Any
    log_prob: Any
    value: Any
    advantage: Any
    memory: Any


class Knobs(NamedTuple):
    """The scalars that may change from one rollout to the next."""

    learning_rate: Any
    clip_range: Any
    entropy_coefficient: Any
    value_clip_range: Any = None
    value_only: Any = None


@dataclasses.dataclass(frozen=True)
class Batching:
    """How a rollout is cut up. `PPOAgent` describes the fields."""

    num_envs: int
    rollout_length: int
    sequence_length: int
    num_epochs: int
    num_minibatches: int
    microbatch_size: int | None

    def __post_init__(self) -> None:
        errors.check_integers(
            1, **{k: v for k, v in vars(self).items() if v is not None}
        )
        if self.rollout_length % self.sequence_length:
            raise errors.UserError(
                f"sequence_length ({self.sequence_length}) must divide rollout_length "
                f"({self.rollout_length})."
            )
        if self.num_minibatches > self.num_sequences:
            raise errors.UserError(
                f"num_minibatches is {self.num_minibatches}, but {self.num_envs} "
                f"environment(s) x {self.rollout_length} steps make only {self.num_sequences} "
                f"sequence(s) of {self.sequence_length}. Lower num_minibatches or "
                "sequence_length, or raise Runner.num_envs."
            )
        if self.microbatch_size and self.microbatch_size < self.sequence_length:
            raise errors.UserError(
                f"microbatch_size ({self.microbatch_size}) must hold a whole sequence of "
                f"{self.sequence_length} steps."
            )

    @property
    def num_sequences(self) -> int:
        return self.num_envs * self.rollout_length // self.sequence_length

    def shuffle(self, rng: np.random.Generator) -> np.ndarray:
        """Returns indices of sequences: [updates, microbatches, sequences in each]."""
        size = micro = self.num_sequences // self.num_minibatches
        if self.microbatch_size:
            most = self.microbatch_size // self.sequence_length
            micro = max(n for n in range(1, min(most, size) + 1) if size % n == 0)
        used = size * self.num_minibatches
        epochs = [
            rng.permutation(self.num_sequences)[:used] for _ in range(self.num_epochs)
        ]
        return np.reshape(epochs, (-1, size // micro, micro)).astype(np.int32)


class PPOLearner:
    """A function from a rollout to updated weights and averaged metrics."""

    def __init__(
        self,
        network: ActorCritic,
        descent: Descent,
        batching: Batching,
        value_coefficient: float,
        target_kl: float | None,
        normalize_advantages: bool,
    ) -> None:
        errors.check_numbers(0, value_coefficient=value_coefficient)
        if target_kl is not None:
            errors.check_positive(target_kl=target_kl)
        self._network, self._descent = network, descent
        self._value_coefficient, self._target_kl = value_coefficient, target_kl
        steps = (
            batching.num_sequences
            // batching.num_minibatches
            * batching.sequence_length
        )
        self._normalize_advantages = normalize_advantages and steps > 1
        self._policy_variables = len(weights.trainable(network.parts["policy"]))

    def __call__(
        self, data: Sequences, order: tf.Tensor, knobs: Knobs
    ) -> dict[str, tf.Tensor]:
        return mean_over_loop(
            order.shape[0],
            lambda i: self._update(data, tf.gather(order, i), knobs),
            (lambda metrics: metrics["approx_kl"] <= self._target_kl)
            if self._target_kl
            else None,
        )

    def _update(
        self, data: Sequences, minibatch: tf.Tensor, knobs: Knobs
    ) -> dict[str, tf.Tensor]:
        shift, scale = 0.0, 1.0
        if self._normalize_advantages:  # Over the minibatch, however it is split.
            advantages = tf.gather(data.advantage, minibatch)
            shift, scale = (
                tf.reduce_mean(advantages),
                tf.math.reduce_std(advantages) + 1e-8,
            )

        def microbatch(i: Any) -> list[tf.Tensor]:
            rows = tf.gather(minibatch, i)
            picked = specs.map_nest(lambda x: tf.gather(x, rows), data)
            with tf.GradientTape() as tape:
                metrics = self._loss(picked, (picked.advantage - shift) / scale, knobs)
            return [tf.stack(metrics), *self._descent.gradients(tape, metrics[0])]

        count = minibatch.shape[0]
        if count == 1:
            metrics, *gradients = microbatch(0)
        else:
            shapes = [[len(_LOSS_METRICS)], *(v.shape for v in self._descent.variables)]
            _, (metrics, *gradients) = tf.while_loop(
                lambda i, _: i < count,
                lambda i, sums: (
                    i + 1,
                    [s + x / count for s, x in zip(sums, microbatch(i))],
                ),
                (0, [tf.zeros(shape) for shape in shapes]),
                parallel_iterations=1,
            )
        if knobs.value_only is not None:
            keep = 1 - tf.cast(knobs.value_only, tf.float32)
            split = self._policy_variables
            gradients = [g * keep for g in gradients[:split]] + gradients[split:]
        norm = self._descent.apply(gradients, knobs.learning_rate)
        return {**dict(zip(_LOSS_METRICS, tf.unstack(metrics))), "gradient_norm": norm}

    def _loss(
        self, data: Sequences, advantage: tf.Tensor, knobs: Knobs
    ) -> list[tf.Tensor]:
        """Returns the `_LOSS_METRICS`."""
        observation, action, old_log_prob, old_value, target, advantage = time_major(
            (
                data.observation,
                data.action,
                data.log_prob,
                data.value,
                data.value + data.advantage,
                advantage,
            )
        )
        distribution, value, _ = self._network(
            observation, tf.transpose(data.first), data.memory
        )
        log_ratio = distribution.log_prob(action) - old_log_prob
        ratio = tf.exp(log_ratio)
        policy_loss = tf.reduce_mean(
            losses.clipped_policy_loss(ratio, advantage, knobs.clip_range)
        )
        value_loss = tf.reduce_mean(
            losses.value_loss(value, old_value, target, knobs.value_clip_range)
        )
        entropy = tf.reduce_mean(distribution.entropy())
        return [
            policy_loss
            + self._value_coefficient * value_loss
            - knobs.entropy_coefficient * entropy,
            policy_loss,
            value_loss,
            entropy,
            tf.reduce_mean(ratio - 1 - log_ratio),
            tf.reduce_mean(tf.cast(tf.abs(ratio - 1) > knobs.clip_range, tf.float32)),
        ]
