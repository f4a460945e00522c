"""A Q-network: an encoder, and a head that a `Value` reads."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf

from tfagents_lite import distributions, specs
from tfagents_lite.agents.values import Prediction, Use, Value
from tfagents_lite.networks import encoders
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.networks.q_heads import QHead


class QNetwork:
    """Builds the layers that it is given."""

    def __init__(
        self, spec: specs.EnvSpec, value: Value, encoder: keras.Layer, head: keras.Layer
    ) -> None:
        self.spec = spec
        self.value = value
        self.encoder = encoder
        self.head = head
        self.layers = NamedLayers({"encoder": encoder, "head": head})
        self(self.preprocess(encoders.blank_observation(spec)), Use.ACT, None)

    def preprocess(self, observation: specs.Nest) -> specs.Nest:
        return preprocess(self.spec, observation)

    def encode(self, inputs: specs.Nest, training: bool = False) -> tf.Tensor:
        """Returns the features [B, F] of preprocessed observations."""
        return encoders.flatten(self.encoder(inputs, training=training))

    def predict(
        self, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        """Applies the head. With no `rng`, it has no noise."""
        head = functools.partial(self.head, noise=rng, training=use is Use.ONLINE)
        return self.value.predict(head, features, use, rng)

    def __call__(
        self, inputs: specs.Nest, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        return self.predict(self.encode(inputs, use is Use.ONLINE), use, rng)

    def best_action(self, q: tf.Tensor, observation: specs.Nest) -> tf.Tensor:
        """Returns the best legal actions [B], counted from 0."""
        mask = distributions.action_mask(self.spec, observation)
        return tf.argmax(distributions.masked(q, mask), axis=1, output_type=tf.int32)


def make_q_networks(
    count: int,
    spec: specs.EnvSpec,
    value: Value,
    make_encoder: encoders.EncoderFactory,
    make_head: Callable[[int], QHead],
) -> list[QNetwork]:
    """Returns `count` networks.

    All layers are made before any is built: a seed's weights depend on that order.
    """
    layers = [(make_encoder(), value.head(make_head)) for _ in range(count)]
    return [QNetwork(spec, value, encoder, head) for encoder, head in layers]
