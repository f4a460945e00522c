"""Means over a rollout's valid steps, inside a graph. With None, every step is valid."""

import tensorflow as tf


def of(valid: tf.Tensor | None) -> tf.Tensor | None:
    """Returns weights whose mean is 1, and which are 0 where a step only resets."""
    if valid is None:
        return None
    counted = tf.cast(valid, tf.float32)
    return tf.math.divide_no_nan(counted, tf.reduce_mean(counted))


def mean(values: tf.Tensor, weight: tf.Tensor | None) -> tf.Tensor:
    return tf.reduce_mean(values if weight is None else weight * values)


def variance(values: tf.Tensor, weight: tf.Tensor | None) -> tf.Tensor:
    if weight is None:
        return tf.math.reduce_variance(values)
    return mean(tf.square(values - mean(values, weight)), weight)
