"""Batch renormalisation, which Keras 3 lacks."""

from typing import Any

import gin
import keras
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.networks.configurable import keep_signature
from tfagents_lite.networks.initializers import DTYPE

_EPSILON = 1e-3
_MOST_RATIO = 3.0
_MOST_SHIFT = 5.0


@keep_signature
@gin.configurable
class BatchRenorm(keras.layers.Layer):
    """Batch norm that is corrected towards its running statistics (arXiv:1702.03275).

    CrossQ uses it as the `normalization` of SAC.

    Args:
        momentum: The share of the running statistics that stays at each update.
        warmup_updates: For this many updates at the start, it is plain batch norm.
    """

    def __init__(self, momentum: float = 0.99, warmup_updates: int = 100_000) -> None:
        super().__init__(name="batch_renorm", dtype=DTYPE)
        errors.check_numbers(0, 1, momentum=momentum)
        errors.check_integers(0, warmup_updates=warmup_updates)
        self._momentum = float(momentum)
        self._warmup_updates = warmup_updates

    def build(self, input_shape: Any) -> None:
        shape = input_shape[-1:]
        self.gain = self.add_weight(shape, "ones", name="gain")
        self.offset = self.add_weight(shape, "zeros", name="offset")
        self.mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
        self.variance = self.add_weight(shape, "ones", trainable=False, name="variance")
        self.count = self.add_weight(
            (), "zeros", "int64", trainable=False, name="count"
        )

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        running_scale = tf.math.rsqrt(self.variance + _EPSILON)
        if not training:
            return (inputs - self.mean) * (running_scale * self.gain) + self.offset
        mean, variance = tf.nn.moments(inputs, axes=[0])
        scale = tf.math.rsqrt(variance + _EPSILON)
        ratio = tf.clip_by_value(running_scale / scale, 1 / _MOST_RATIO, _MOST_RATIO)
        shift = (mean - self.mean) * running_scale
        shift = tf.clip_by_value(shift, -_MOST_SHIFT, _MOST_SHIFT)
        is_warm = self.count.value >= self._warmup_updates
        ratio = tf.stop_gradient(tf.where(is_warm, ratio, 1.0))
        shift = tf.stop_gradient(tf.where(is_warm, shift, 0.0))
        for running, seen in ((self.mean, mean), (self.variance, variance)):
            running.assign_add((1 - self._momentum) * tf.stop_gradient(seen - running))
        self.count.assign_add(1)
        gain = scale * ratio * self.gain
        return (inputs - mean) * gain + (shift * self.gain + self.offset)
