"""Layers that normalise activations or weights."""

import functools
import math
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite.networks import initializers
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
        self.gain = self.add_weight((size,), "ones", autocast=False, name="gain")
        self.offset = self.add_weight((size,), "zeros", autocast=False, name="offset")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        # In float32 even under mixed precision: XLA's bfloat16 is unreliable on a CPU.
        flat = tf.reshape(tf.cast(inputs, tf.float32), [-1, self.gain.shape[0]])
        gain = tf.convert_to_tensor(self.gain)
        offset = tf.convert_to_tensor(self.offset)
        if training:
            outputs = _normalized_relu(flat, gain, offset)
        else:  # An export then holds only plain operations.
            outputs = _scaled_relu(*_center(flat), gain, offset)
        return tf.cast(tf.reshape(outputs, [-1, *inputs.shape[1:]]), inputs.dtype)


def _center(inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the rows [B, N] less their means, and 1 over their deviations [B, 1]."""
    centered = inputs - tf.reduce_mean(inputs, axis=1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axis=1, keepdims=True)
    return centered, tf.math.rsqrt(variance + 1e-5)


def _scaled_relu(
    centered: tf.Tensor, scale: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor
) -> tf.Tensor:
    return tf.nn.relu(centered * scale * gain + offset)


_fused = functools.partial(tf.function, jit_compile=True, autograph=False)


@tf.custom_gradient
def _normalized_relu(inputs: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor) -> Any:
    """Writes the gradient out, and lets XLA fuse its elementwise parts.

    On a CPU, the automatic gradient costs about as much as the convolution before it.
    docs/reference/benchmarks.md has the gain.
    """
    centered, scale = _center(inputs)
    outputs = _fused(_scaled_relu)(centered, scale, gain, offset)

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        active = tf.raw_ops.ReluGrad(gradients=upstream, features=outputs)
        product = active * centered
        shares = gain[:, None] / inputs.shape[1]
        through_mean = active @ shares
        through_variance = (product @ shares) * tf.square(scale)

        @_fused
        def of_inputs() -> tf.Tensor:
            return (active * gain - through_mean - centered * through_variance) * scale

        of_gain = tf.matmul(scale, product, transpose_a=True)[0]
        return of_inputs(), of_gain, tf.reduce_sum(active, axis=0)

    return outputs, gradients


def min_max(features: tf.Tensor) -> tf.Tensor:
    """Maps each sample onto [0, 1], by its own lowest and highest element."""
    axes = list(range(1, features.shape.rank))
    lowest = tf.reduce_min(features, axes, keepdims=True)
    highest = tf.reduce_max(features, axes, keepdims=True)
    return (features - lowest) / (highest - lowest + 1e-5)


class SpectralConv(keras.layers.Layer):
    """A 3x3 convolution by a kernel divided by its top singular value (arXiv:1802.05957).

    That value is estimated by power iteration, of which each call in training keeps one
    step. Unlike with Keras's wrapper, the gradient goes through the division.
    """

    def __init__(self, name: str, filters: int, initializer: str) -> None:
        super().__init__(name=name, dtype=DTYPE)
        self._filters = filters
        self._initializer = initializers.make(initializer)

    def build(self, input_shape: Any) -> None:
        shape = (3, 3, input_shape[-1], self._filters)
        self.kernel = self.add_weight(shape, self._initializer, name="kernel")
        self.bias = self.add_weight((self._filters,), "zeros", name="bias")
        self.vector = self.add_weight(
            (self._filters, 1), "random_normal", trainable=False, name="singular_vector"
        )

    def normalized_kernel(self, training: bool = False) -> tf.Tensor:
        matrix = tf.reshape(self.kernel.value, [-1, self._filters])
        vector = tf.cast(self.vector.value, matrix.dtype)
        left = tf.stop_gradient(tf.nn.l2_normalize(matrix @ vector))
        product = tf.matmul(matrix, left, transpose_a=True)
        right = tf.stop_gradient(tf.nn.l2_normalize(product))
        if training:
            self.vector.assign(tf.cast(right, tf.float32))
        return self.kernel.value / tf.reduce_sum(right * product)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        kernel = tf.cast(self.normalized_kernel(training), inputs.dtype)
        outputs = tf.nn.conv2d(inputs, kernel, 1, "SAME")
        return tf.nn.bias_add(outputs, tf.cast(self.bias.value, inputs.dtype))
