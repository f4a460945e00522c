"""The networks of actors and critics that have no memory."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.networks import encoders, initializers
from tfagents_lite.networks.names import NamedLayers


class FeedForward:
    """An encoder, ReLU layers and a linear output, built on the example `inputs`.

    Args:
        action_size: A critic's. It joins the action to the encoder's features.
        normalization: Makes a layer to put before each dense layer.
        encoder_name: What the first layer is called in a weights file.
    """

    def __init__(
        self,
        inputs: specs.Nest,
        encoder: encoders.EncoderFactory,
        hidden_sizes: Sequence[int],
        outputs: int,
        action_size: int = 0,
        normalization: encoders.EncoderFactory | None = None,
        encoder_name: str = "encoder",
    ) -> None:
        self.head = keras.layers.Dense(
            outputs,
            kernel_initializer=initializers.make("fan_in"),
            name="output",
            dtype=encoders.DTYPE,
        )
        self._encoder = encoder()
        hidden = encoders.dense_layers(hidden_sizes, "relu", "fan_in")
        self._layers = {}
        for name, layer in [*((x.name, x) for x in hidden), ("head", self.head)]:
            if normalization:
                self._layers[f"{name}_input_norm"] = normalization()
            self._layers[name] = layer
        self.layers = NamedLayers({encoder_name: self._encoder, **self._layers})
        action = tf.zeros([encoders.BUILD_ROWS, action_size]) if action_size else None
        self(inputs, action)

    def __call__(
        self,
        inputs: specs.Nest,
        action: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        features = encoders.flatten([self._encoder(inputs, training=training), action])
        return encoders.chain(list(self._layers.values()), features, training=training)


class Critics:
    """Q-networks that share nothing."""

    def __init__(self, members: Sequence[FeedForward]) -> None:
        self.members = list(members)
        self.layers = NamedLayers.join(
            {str(i): member.layers for i, member in enumerate(members)}
        )

    def __call__(
        self, inputs: specs.Nest, action: tf.Tensor, training: bool = False
    ) -> tf.Tensor:
        """Returns the K outputs of each of C critics: [B, C, K]."""
        return tf.stack([m(inputs, action, training) for m in self.members], axis=1)


class Projection(encoders.Block):
    """A linear layer, a layer norm and tanh, as follow DrQ-v2's encoder (arXiv:2107.09645).

    With no `size`, features pass as they are.
    """

    def __init__(self, size: int | None) -> None:
        super().__init__(name="projection")
        self.dense = encoders.dense_layers([size] if size else [], "linear", "fan_in")
        if size:
            self.norm = keras.layers.LayerNormalization(
                epsilon=1e-5, dtype=encoders.DTYPE
            )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not self.dense:
            return inputs
        return tf.tanh(self.norm(encoders.chain(self.dense, inputs)))
