"""Losses and targets as pure, batched functions. None is reduced over the batch.

A `discount` includes gamma, and is 0 after a termination but not after a time limit.
"""

import math

import numpy as np
import tensorflow as tf

from tfagents_lite.device import hardware

_LOG_MOST_WEIGHT = math.log(100)
_RESCALE_SLOPE = 1e-3
_SHARE_OF_LARGEST_ERROR = 0.9  # In a sequence's priority.


def _check_shapes(*pairs: tuple[tf.Tensor, str]) -> None:
    """Refuses tensors that would broadcast by accident.

    Each letter names an axis, and a dot stands for an axis of any size.
    """
    tf.debugging.assert_shapes([(tensor, tuple(axes)) for tensor, axes in pairs])


def huber(error: tf.Tensor, delta: float = 1.0) -> tf.Tensor:
    """Returns error^2 / 2 within `delta` of zero, and its tangent lines beyond."""
    clipped = tf.stop_gradient(tf.clip_by_value(error, -delta, delta))
    return clipped * (error - 0.5 * clipped)


def squared_error(value: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Returns (value - target)^2, with no gradient through the target. Every shape is [B]."""
    _check_shapes((value, "B"), (target, "B"))
    return tf.square(value - tf.stop_gradient(target))


def rescale(value: tf.Tensor) -> tf.Tensor:
    """Returns sign(x) * (sqrt(|x| + 1) - 1) + 0.001 * x (arXiv:1805.11593), elementwise."""
    return value / (tf.sqrt(tf.abs(value) + 1) + 1) + _RESCALE_SLOPE * value


def unscale(value: tf.Tensor) -> tf.Tensor:
    """Undoes `rescale`, in a form that subtracts no two close numbers."""
    size = tf.abs(value)
    # u = sqrt(|x| + 1) - 1 is the positive root of slope * u^2 + (1 + 2 * slope) * u = size.
    linear = 1 + 2 * _RESCALE_SLOPE
    root = 2 * size / (linear + tf.sqrt(linear**2 + 4 * _RESCALE_SLOPE * size))
    return tf.sign(value) * root * (root + 2)


def bootstrap(
    reward: tf.Tensor, discount: tf.Tensor, next_values: tf.Tensor
) -> tf.Tensor:
    """Returns targets [B, K], without gradient, from reward, discount [B] and values [B, K].

    Values [1, K] serve every row.
    """
    _check_shapes((reward, "B"), (discount, "B"), (next_values, ".K"))
    return tf.stop_gradient(reward[:, None] + discount[:, None] * next_values)


def project_distribution(
    values: tf.Tensor, probabilities: tf.Tensor, support: tf.Tensor
) -> tf.Tensor:
    """Shares each value's probability between its neighbouring atoms (arXiv:1707.06887).

    Shapes: values, probabilities [B, M]; the evenly spaced support [N]; result [B, N].
    """
    _check_shapes((values, "BM"), (probabilities, "BM"), (support, "N"))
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
    rescaled: bool = False,
) -> tf.Tensor:
    """Returns C51's cross-entropy [B]. Shapes: logits [B, N]; reward, discount [B].

    If `rescaled`, the support holds values that have been through `rescale`.
    """
    _check_shapes((logits, "BN"), (next_logits, "BN"), (reward, "B"), (support, "N"))
    if rescaled:
        values = rescale(bootstrap(reward, discount, unscale(support)[None]))
    else:
        values = bootstrap(reward, discount, support[None])
    target = project_distribution(values, tf.nn.softmax(next_logits), support)
    return -tf.reduce_sum(tf.stop_gradient(target) * tf.nn.log_softmax(logits), axis=1)


def midpoints(count: int) -> tf.Tensor:
    """Returns the fractions [1, count] of evenly spaced quantiles."""
    return (tf.range(count, dtype=tf.float32)[None] + 0.5) / count


def quantile_loss(
    quantiles: tf.Tensor, fractions: tf.Tensor, targets: tf.Tensor, kappa: float
) -> tf.Tensor:
    """Returns the quantile Huber loss [B] (arXiv:1806.06923, equation 3).

    Shapes: quantiles [B, N]; their fractions [B or 1, N]; targets [B, M]. The loss is a sum
    over quantiles and a mean over targets.
    """
    _check_shapes((quantiles, "BN"), (fractions, ".N"), (targets, "BM"))
    fixed = tf.stop_gradient(quantiles)

    def loss_and_slope(target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        error = target - fixed
        clipped = tf.clip_by_value(error, -kappa, kappa)
        weighted = clipped * tf.where(error < 0, 1 - fractions, fractions)
        return weighted * (error - 0.5 * clipped), -weighted

    columns = tf.transpose(tf.stop_gradient(targets))[:, :, None]
    loss, slope = hardware.mean_over_rows(loss_and_slope, columns)
    # This term is zero, and its gradient is that of the loss. So the backward pass works on
    # [B, N] numbers, and not on all [B, N, M] pairs.
    loss += slope * (quantiles - fixed)
    return tf.reduce_sum(loss, axis=1) / kappa


def clipped_policy_loss(
    ratio: tf.Tensor, advantage: tf.Tensor, clip: tf.Tensor
) -> tf.Tensor:
    """Returns minus PPO's clipped objective (arXiv:1707.06347). Every shape is [B]."""
    _check_shapes((ratio, "B"), (advantage, "B"))
    clipped = tf.clip_by_value(ratio, 1 - clip, 1 + clip)
    return -tf.minimum(ratio * advantage, clipped * advantage)


def value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, clip: tf.Tensor | None
) -> tf.Tensor:
    """Returns half the squared error, or of the clipped value's if larger: all [B]."""
    _check_shapes((value, "B"), (old_value, "B"), (target, "B"))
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
    shapes = {x.shape for x in (reward, value, next_value, terminated, truncated)}
    if len(shapes) > 1:
        raise ValueError(f"Every array must be [T, B], but the shapes are {shapes}.")
    advantages = reward + gamma * np.where(terminated, 0, next_value) - value
    carry = gamma * gae_lambda * ~(terminated | truncated)
    for t in reversed(range(len(reward) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages.astype(np.float32)


def critic_loss(q: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Returns the mean squared error [B] of C critics' values [B, C] to one target [B]."""
    _check_shapes((q, "BC"), (target, "B"))
    return tf.reduce_mean(tf.square(q - tf.stop_gradient(target)[:, None]), axis=1)


def sac_actor_loss(
    value: tf.Tensor, log_prob: tf.Tensor, temperature: tf.Tensor
) -> tf.Tensor:
    """Returns minus a sampled action's value and entropy bonus (arXiv:1812.05905): all [B]."""
    _check_shapes((value, "B"), (log_prob, "B"))
    return temperature * log_prob - value


def temperature_loss(
    log_temperature: tf.Tensor, entropy: tf.Tensor, target_entropy: float
) -> tf.Tensor:
    """Returns the scalar loss that lowers SAC's temperature while entropy is too high."""
    return log_temperature * tf.stop_gradient(entropy - target_entropy)


def td3_bc_loss(
    value: tf.Tensor, action: tf.Tensor, logged_action: tf.Tensor, alpha: tf.Tensor
) -> tf.Tensor:
    """Returns the loss [B] of TD3+BC's actor (arXiv:2106.06860).

    Shapes: the value [B] of the actor's action [B, A]; logged_action [B, A]. Values are
    divided by their mean size, so `alpha` does not depend on the units of rewards.
    """
    _check_shapes((value, "B"), (action, "BA"), (logged_action, "BA"))
    size = tf.stop_gradient(tf.reduce_mean(tf.abs(value)))
    distance = tf.reduce_mean(tf.square(action - logged_action), axis=1)
    return distance - tf.math.divide_no_nan(alpha, size) * value


def expectile_loss(error: tf.Tensor, expectile: float) -> tf.Tensor:
    """Returns error^2, times `expectile` above 0 and 1 - `expectile` below, elementwise."""
    return tf.where(error > 0, float(expectile), 1.0 - expectile) * tf.square(error)


def advantage_weighted_loss(
    log_prob: tf.Tensor, advantage: tf.Tensor, inverse_temperature: float
) -> tf.Tensor:
    """Returns the loss of IQL's policy (arXiv:2110.06169). Every shape is [B].

    It is cloning's, weighted by exp(inverse_temperature * advantage), but by at most 100.
    """
    _check_shapes((log_prob, "B"), (advantage, "B"))
    exponent = float(inverse_temperature) * tf.stop_gradient(advantage)
    return -tf.exp(tf.minimum(exponent, _LOG_MOST_WEIGHT)) * log_prob


def conservative_penalty(q: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Returns CQL's log(sum(exp(q))) less the action's value (arXiv:2006.04779): [B].

    Shapes: q [B, A], with illegal actions far below the others; action (int) [B].
    """
    _check_shapes((q, "BA"), (action, "B"))
    return -tf.gather(tf.nn.log_softmax(q), action, batch_dims=1)


def smoothed_action(action: tf.Tensor, noise: tf.Tensor, clip: float) -> tf.Tensor:
    """Returns TD3's target action (arXiv:1802.09477), within +-1. Every shape is [B, A]."""
    _check_shapes((action, "BA"), (noise, "BA"))
    noisy = action + tf.clip_by_value(noise, -clip, clip)
    # The gradient passes the bounds, or an actor near one would not learn from half its noise.
    return tf.grad_pass_through(lambda x: tf.clip_by_value(x, -1, 1))(noisy)


def soft_policy(q: tf.Tensor, temperature: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns softmax(q / temperature) [B, A] and its entropy [B], without gradients."""
    _check_shapes((q, "BA"))
    log_policy = tf.nn.log_softmax(tf.stop_gradient(q) / temperature)
    policy = tf.exp(log_policy)
    return policy, -tf.reduce_sum(policy * log_policy, axis=1)


def munchausen_bonus(
    q: tf.Tensor, action: tf.Tensor, temperature: float, lowest: float
) -> tf.Tensor:
    """Returns temperature * log(`soft_policy`) of the action, but at least `lowest`: [B]."""
    _check_shapes((q, "BA"), (action, "B"))
    log_policy = tf.nn.log_softmax(tf.stop_gradient(q) / temperature)
    return tf.maximum(temperature * tf.gather(log_policy, action, batch_dims=1), lowest)


def sequence_priority(error: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
    """Returns R2D2's mix of the largest and the mean error: [B].

    Shapes: absolute errors [T, B]; is_step [T, B], which is 0 for padding and otherwise 1.
    """
    _check_shapes((error, "TB"), (is_step, "TB"))
    largest = tf.reduce_max(error * is_step, axis=0)
    mean = tf.reduce_sum(error * is_step, axis=0) / tf.reduce_sum(is_step, axis=0)
    return _SHARE_OF_LARGEST_ERROR * largest + (1 - _SHARE_OF_LARGEST_ERROR) * mean


def self_prediction_loss(
    predicted: tf.Tensor, actual: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """Returns SPR's mean over steps of 2 - 2 * cosine (arXiv:2007.05929): [B].

    Shapes: predicted, actual [K, B, D]; mask (bool) [K, B]. A masked step counts as 0.
    """
    _check_shapes((predicted, "KBD"), (actual, "KBD"), (mask, "KB"))
    target = tf.nn.l2_normalize(tf.stop_gradient(actual), axis=2)
    distance = tf.reduce_sum(
        tf.square(tf.nn.l2_normalize(predicted, axis=2) - target), 2
    )
    return tf.reduce_mean(distance * tf.cast(mask, tf.float32), axis=0)
