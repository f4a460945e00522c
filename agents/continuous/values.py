"""What the outputs of SAC's and TD3's critics stand for, and how they are trained."""

import gin
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.agents.learning import losses


@gin.configurable
class CriticValue:
    """The default `value` of SAC and TD3: each critic gives one number, and the lowest counts.

    For another kind of value, subclass this and write its three methods. Set `size` to K,
    the number of each critic's outputs. Every `q` holds the outputs of all C critics:
    `[B, C, K]`.
    """

    size = 1  # K.

    def estimate(self, q: tf.Tensor) -> tf.Tensor:
        """Returns the value [B] that SAC's actor raises, and a loaded policy gives."""
        return tf.reduce_min(q[..., 0], axis=1)

    def next_values(self, q: tf.Tensor) -> tf.Tensor:
        """Returns the values [B, M] that the targets bootstrap from."""
        return self.estimate(q)[:, None]

    def loss(self, q: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Returns each sample's loss [B], for targets [B, M]."""
        return losses.critic_loss(q[..., 0], targets[:, 0])


@gin.configurable
class TruncatedQuantiles(CriticValue):
    """TQC's critics (arXiv:2005.04269), which give quantiles. Targets leave the highest out.

    Args:
        num_quantiles: How many quantiles each critic gives.
        num_dropped: How many quantiles the targets drop for each critic. They are the
            highest of all critics' quantiles together.
    """

    def __init__(self, num_quantiles: int = 25, num_dropped: int = 2) -> None:
        errors.check_integers(1, num_quantiles=num_quantiles)
        errors.check_integers(0, num_dropped=num_dropped)
        if num_dropped >= num_quantiles:
            raise errors.UserError(
                f"num_dropped ({num_dropped}) must be below num_quantiles ({num_quantiles})."
            )
        self.size = num_quantiles
        self._num_dropped = num_dropped

    def estimate(self, q: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(q, axis=[1, 2])

    def next_values(self, q: tf.Tensor) -> tf.Tensor:
        # The loss needs no order, so the highest are taken out one at a time, and the last
        # quantile fills each gap. On a CPU that is several times quicker than a sort.
        count = q.shape[1]
        pooled = tf.transpose(tf.reshape(q, [-1, count * self.size]))
        for _ in range(count * self._num_dropped):
            places = tf.range(pooled.shape[0], dtype=tf.float32)[:, None]
            is_highest = pooled == tf.reduce_max(pooled, axis=0)
            gap = tf.reduce_max(tf.where(is_highest, places, 0.0), axis=0)
            pooled = tf.where(places[:-1] == gap, pooled[-1:], pooled[:-1])
        return tf.transpose(pooled)

    def loss(self, q: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        count = q.shape[1]
        pooled = tf.reshape(q, [-1, count * self.size])
        fractions = tf.tile(losses.midpoints(self.size), [1, count])
        return losses.quantile_loss(pooled, fractions, targets, 1.0) / pooled.shape[1]
