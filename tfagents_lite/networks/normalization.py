"""Layers that normalise activations or weights."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite.networks.initializers import DTYPE


class NormalizedReLU(keras.layers.Layer):
    """Layer normalisation (arXiv:1607.06450), and then a ReLU.

    As in PyTorch, it normalises over all of a sample's axes together, has a gain and an
    offset for each element, and adds 1e-5 to the variance.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype=DTYPE)

    def build(self, input_shape: Any) -> None:
        size = math.prod(input_shape[1:])
        self.gain = self.add_weight((size,), "ones", name="gain")
        self.offset = self.add_weight((size,), "zeros", name="offset")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(inputs, [-1, self.gain.shape[0]])
        centered = flat - tf.reduce_mean(flat, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), axis=1, keepdims=True)
        outputs = centered * tf.math.rsqrt(variance + 1e-5) * self.gain + self.offset
        return tf.reshape(tf.nn.relu(outputs), [-1, *inputs.shape[1:]])
