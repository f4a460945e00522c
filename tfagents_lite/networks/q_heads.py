"""Heads that turn features into K numbers for each action."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import gin
import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.device import hardware
from tfagents_lite.networks import initializers
from tfagents_lite.networks.configurable import keep_signature
from tfagents_lite.networks.encoders import DTYPE, Block, count_weights

Noise: TypeAlias = tf.random.Generator | None


def _product(inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
    """Returns `inputs @ kernel`.

    A trick for CPUs: with a small batch and a huge kernel, oneDNN copies the kernel into
    another layout on the way forward and on the way back. Transposed, it does not.
    docs/reference/benchmarks.md has the gain.
    """
    is_lopsided = (
        1 < (inputs.shape[0] or 1) <= 64 and math.prod(kernel.shape) > 1_000_000
    )
    if is_lopsided and not hardware.has_gpu():
        return tf.transpose(tf.matmul(kernel, tf.transpose(inputs), transpose_a=True))
    return tf.matmul(inputs, kernel)


class _Dense(keras.layers.Dense):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _product(inputs, self.kernel) + self.bias


@keep_signature
@gin.configurable(denylist=["units", "name"])
class NoisyDense(keras.layers.Layer):
    """A linear layer with factorised Gaussian noise on its weights (arXiv:1706.10295).

    `DQNAgent.noisy` builds the head from these layers. Each call draws new noise, once
    for the whole batch. A call with no generator for its `noise` uses the mean weights.

    Args:
        units: The width of the layer, which the head gives.
        name: The name of the layer, which the head gives.
        sigma: The scale of the first noise. Each weight's deviation starts at
            `sigma / sqrt(fan_in)`.
    """

    def __init__(self, units: int, name: str | None = None, sigma: float = 0.1) -> None:
        super().__init__(name=name, dtype=DTYPE)
        errors.check_numbers(0, sigma=sigma)
        self.units = units
        self._sigma = sigma

    def build(self, input_shape: Any) -> None:
        bound = input_shape[-1] ** -0.5

        def pair(name: str, shape: tuple[int, ...]) -> tuple[keras.Variable, ...]:
            mean = keras.initializers.RandomUniform(-bound, bound)
            sigma = keras.initializers.Constant(self._sigma * bound)
            return (
                self.add_weight(shape, mean, name=name),
                self.add_weight(shape, sigma, name=f"{name}_sigma"),
            )

        self.kernel, self.kernel_sigma = pair("kernel", (input_shape[-1], self.units))
        self.bias, self.bias_sigma = pair("bias", (self.units,))

    def call(self, inputs: tf.Tensor, noise: Noise = None) -> tf.Tensor:
        outputs = _product(inputs, self.kernel) + self.bias
        if noise is None:
            return outputs
        draw = noise.normal([inputs.shape[-1] + self.units])
        draw = tf.sign(draw) * tf.sqrt(tf.abs(draw))
        draw_in = draw[: -self.units]
        draw_out = draw[-self.units :]
        # Scaling inputs and outputs avoids building a noisy copy of the kernel.
        spread = _product(inputs * draw_in, self.kernel_sigma) + self.bias_sigma
        return outputs + spread * draw_out


class QHead(Block):
    """Hidden ReLU layers and an output layer: features [B, F] to [B, A, K].

    With `dueling`, value and advantage outputs share the hidden layers, as in Dopamine. With
    `separate_streams` too, each has hidden layers of its own, as in arXiv:1511.06581.
    """

    def __init__(
        self,
        size: int,
        num_actions: int,
        hidden_sizes: Sequence[int],
        dueling: bool,
        noisy: bool,
        initializer: str,
        separate_streams: bool = False,
    ) -> None:
        super().__init__(name="q_head")
        errors.check_sizes(hidden_sizes=hidden_sizes)
        self._shape = [-1, num_actions, size]
        self._noisy = noisy
        self.initializer = initializer

        def linear(units: int, name: str) -> keras.Layer:
            if noisy:
                return NoisyDense(units, name)
            kernel = initializers.make(initializer)
            return _Dense(units, kernel_initializer=kernel, name=name, dtype=DTYPE)

        self.hidden = [linear(n, f"dense_{i}") for i, n in enumerate(hidden_sizes)]
        self.advantage = linear(num_actions * size, "actions")
        self.value = linear(size, "state_value") if dueling else None
        value_sizes = hidden_sizes if dueling and separate_streams else ()
        self.value_hidden = [
            linear(n, f"value_dense_{i}") for i, n in enumerate(value_sizes)
        ]

    def build(self, input_shape: Any) -> None:
        count = count_weights([*self.hidden, self.advantage], input_shape[-1])
        count += count_weights(self.value_hidden, input_shape[-1])
        errors.check_weights(
            "The head, with its hidden_sizes, actions and atoms,",
            2 * count if self._noisy else count,
        )

    def call(self, inputs: tf.Tensor, noise: Noise = None) -> tf.Tensor:
        options = {"noise": noise} if self._noisy else {}

        def stream(layers: Sequence[keras.Layer]) -> tf.Tensor:
            x = inputs
            for layer in layers:
                x = tf.nn.relu(layer(x, **options))
            return x

        x = stream(self.hidden)
        outputs = tf.reshape(self.advantage(x, **options), self._shape)
        if self.value is None:
            return outputs
        if self.value_hidden:
            x = stream(self.value_hidden)
        mean = tf.reduce_mean(outputs, axis=1, keepdims=True)
        return self.value(x, **options)[:, None] + outputs - mean

    def project(self, features: tf.Tensor) -> tf.Tensor:
        """Returns the first hidden layer's outputs, with no noise and before its ReLU."""
        return self.hidden[0](features) if self.hidden else features


class ImplicitQuantileHead(keras.layers.Layer):
    """IQN's head (arXiv:1806.06923): features [B, F] and fractions [B, K] to [B, A, K]."""

    def __init__(
        self, head: QHead, embedding_size: int, first_frequency: int = 1
    ) -> None:
        super().__init__(name="quantile_head", dtype=DTYPE)
        self.head = head
        multiples = first_frequency + np.arange(embedding_size, dtype=np.float32)
        self._frequencies = math.pi * multiples

    def build(self, inputs_shape: Any) -> None:
        count = inputs_shape[-1] * len(self._frequencies)
        errors.check_weights("The layer of quantile_embedding_dim", count)
        kernel = initializers.make(self.head.initializer)
        self.embedding = keras.layers.Dense(
            inputs_shape[-1],
            "relu",
            kernel_initializer=kernel,
            name="embedding",
            dtype=DTYPE,
        )

    def call(
        self, inputs: tf.Tensor, fractions: tf.Tensor, noise: Noise = None
    ) -> tf.Tensor:
        count = fractions.shape[1]
        width = inputs.shape[1]
        cosines = tf.cos(tf.reshape(fractions, [-1, 1]) * self._frequencies)
        mixed = inputs[:, None] * tf.reshape(
            self.embedding(cosines), [-1, count, width]
        )
        outputs = self.head(tf.reshape(mixed, [-1, width]), noise=noise)
        return tf.transpose(
            tf.reshape(outputs, [-1, count, outputs.shape[1]]), [0, 2, 1]
        )
