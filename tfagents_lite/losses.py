"""Losses and targets as pure, batched functions. None is reduced over the batch.

A `discount` includes gamma, and is 0 after a termination but not after a time limit.
"""

import numpy as np
import tensorflow as tf


def huber(error: tf.Tensor, delta: float = 1.0) -> tf.Tensor:
    """Returns error^2 / 2 within `delta` of zero, and its tangent lines beyond."""
    clipped = tf.stop_gradient(tf.clip_by_value(error, -delta, delta))
    return clipped * (error - 0.5 * clipped)


def bootstrap(
    reward: tf.Tensor, discount: tf.Tensor, next_values: tf.Tensor
) -> tf.Tensor:
    """Returns targets [B, K], without gradient, from reward, discount [B] and values [B, K]."""
    return tf.stop_gradient(reward[:, None] + discount[:, None] * next_values)


def project_distribution(
    values: tf.Tensor, probabilities: tf.Tensor, support: tf.Tensor
) -> tf.Tensor:
    """Shares each value's probability between its neighbouring atoms (arXiv:1707.06887).

    Shapes: values, probabilities [B, M]; the evenly spaced support [N]; result [B, N].
    """
    clipped = tf.clip_by_value(values, support[0], support[-1])
    spacing = (support[-1] - support[0]) / (support.shape[0] - 1)
    closeness = 1 - tf.abs(clipped[:, None, :] - support[None, :, None]) / spacing
    return tf.reduce_sum(tf.nn.relu(closeness) * probabilities[:, None, :], axis=2)


def categorical_loss(
    logits: tf.Tensor,
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_logits: tf.Tensor,
    support: tf.Tensor,
) -> tf.Tensor:
    """Returns C51's cross-entropy [B]. Shapes: logits [B, N]; reward, discount [B]."""
    values = bootstrap(reward, discount, support[None])
    target = project_distribution(values, tf.nn.softmax(next_logits), support)
    return -tf.reduce_sum(tf.stop_gradient(target) * tf.nn.log_softmax(logits), axis=1)


def quantile_loss(
    quantiles: tf.Tensor, fractions: tf.Tensor, targets: tf.Tensor, kappa: float
) -> tf.Tensor:
    """Returns the quantile Huber loss [B] (arXiv:1806.06923, equation 3).

    Shapes: quantiles [B, N]; their fractions [B or 1, N]; targets [B, M]. The loss is a sum
    over quantiles and a mean over targets.
    """
    fixed = tf.stop_gradient(quantiles)
    error = tf.stop_gradient(targets)[:, None, :] - fixed[:, :, None]
    clipped = tf.clip_by_value(error, -kappa, kappa)
    weighted = clipped * tf.where(
        error < 0, 1 - fractions[..., None], fractions[..., None]
    )
    loss = tf.reduce_mean(weighted * (error - 0.5 * clipped), axis=2)
    # The slope is at hand, so the backward pass need not visit the [B, N, M] pairs.
    loss -= tf.reduce_mean(weighted, axis=2) * (quantiles - fixed)
    return tf.reduce_sum(loss, axis=1) / kappa


def clipped_policy_loss(
    ratio: tf.Tensor, advantage: tf.Tensor, clip: tf.Tensor
) -> tf.Tensor:
    """Returns minus PPO's clipped objective (arXiv:1707.06347), elementwise."""
    clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
    return -tf.minimum(ratio * advantage, clipped * advantage)


def value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, clip: tf.Tensor | None
) -> tf.Tensor:
    """Returns half the squared error, or of the clipped value's if larger, elementwise."""
    loss = tf.square(value - target)
    if clip is not None:
        clipped = old_value + tf.clip_by_value(value - old_value, -clip, clip)
        loss = tf.maximum(loss, tf.square(clipped - target))
    return 0.5 * loss


def generalized_advantages(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Returns GAE (arXiv:1506.02438). Every array is [T, B].

    Where an episode was truncated, `next_value` is that of its true last observation.
    """
    advantages = reward + gamma * np.where(terminated, 0, next_value) - value
    carry = gamma * gae_lambda * ~(terminated | truncated)
    for t in reversed(range(len(reward) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages.astype(np.float32)
