"""The layers of a stochastic policy: a trunk and a head."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.networks import distributions, encoders
from tfagents_lite.networks.dense import Dense
from tfagents_lite.networks.keras_cell import CoreFactory, make_core


class TrunkOutput(NamedTuple):
    encoded: tf.Tensor  # The encoder's features [T * B, F].
    features: tf.Tensor  # The last layer's.
    memory: tf.Tensor  # After the last step: [B, M].


class Trunk:
    """An encoder, then optionally a recurrent core, then optionally dense ReLU layers."""

    def __init__(
        self,
        network: encoders.EncoderFactory,
        core: CoreFactory | None,
        hidden_sizes: Sequence[int],
    ) -> None:
        self._encoder = network()
        self._core = make_core(core)
        self._dense = encoders.dense_layers(hidden_sizes, "relu", "orthogonal")
        self.memory_size = self._core.memory_size if self._core else 0
        self.layers = {"encoder": self._encoder}
        if self._core:
            self.layers["core"] = self._core
        self.layers |= {layer.name: layer for layer in self._dense}

    def encode(self, inputs: specs.Nest, training: bool = False) -> tf.Tensor:
        return encoders.flatten(self._encoder(inputs, training=training))

    def __call__(
        self,
        inputs: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        training: bool = False,
    ) -> TrunkOutput:
        """Shapes are as for `Core.call`."""
        encoded = features = self.encode(inputs, training)
        if self._core:
            features, memory = self._core(features, first, memory, training=training)
        return TrunkOutput(encoded, encoders.chain(self._dense, features), memory)


class PolicyHead(encoders.Block):
    """Logits and means from features; deviations do not depend on the observation."""

    def __init__(
        self, codec: distributions.ActionCodec, initial_log_std: float
    ) -> None:
        super().__init__(name="policy_head")
        errors.check_numbers(
            *distributions.LOG_STD_BOUNDS, initial_log_std=initial_log_std
        )
        self.logits = Dense(
            codec.num_logits,
            kernel_initializer=keras.initializers.Orthogonal(0.01),
            name="logits",
            dtype=encoders.DTYPE,
        )
        self.log_std = None
        if codec.num_continuous:
            start = keras.initializers.Constant(initial_log_std)
            self.log_std = self.add_weight(
                (codec.num_continuous,), start, name="log_std"
            )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.logits(inputs)


def time_major(sequences: specs.Nest) -> specs.Nest:
    """Turns [B, T, ...] into [T * B, ...]."""

    def rearrange(x: tf.Tensor) -> tf.Tensor:
        if x.shape[1] > 1:
            x = tf.transpose(x, [1, 0, *range(2, x.shape.rank)])
        return tf.reshape(x, [-1, *x.shape[2:]])

    return specs.map_nest(rearrange, sequences)
