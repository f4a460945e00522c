"""A Q-network: an encoder, optionally a recurrent core, and a head that a `Value` reads."""

import functools
from collections.abc import Callable

import keras
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import distributions, errors, specs
from tfagents_lite.agents.values import Prediction, Use, Value
from tfagents_lite.networks import encoders
from tfagents_lite.networks.cores import Core
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.networks.policies import CoreFactory
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.networks.q_heads import QHead


class QNetwork:
    """Builds the layers that it is given."""

    def __init__(
        self,
        spec: specs.EnvSpec,
        value: Value,
        encoder: keras.Layer,
        core: Core | None,
        head: keras.Layer,
    ) -> None:
        self.spec = spec
        self.value = value
        self.encoder = encoder
        self.core = core
        self.head = head
        self.codec = distributions.ActionCodec(spec.action_space)
        self.codec.check_mask(spec)
        self.memory_size = core.memory_size if core else 0
        layers = {"encoder": encoder, "core": core, "head": head}
        self.layers = NamedLayers({k: v for k, v in layers.items() if v is not None})
        first = tf.ones(encoders.BUILD_ROWS, tf.bool)
        memory = tf.zeros([encoders.BUILD_ROWS, self.memory_size])
        self.step(encoders.blank_observation(spec), first, memory, None)

    def preprocess(self, observation: specs.Nest) -> specs.Nest:
        return preprocess(self.spec, observation)

    def encode(self, inputs: specs.Nest, training: bool = False) -> tf.Tensor:
        """Returns the features [B, F] of preprocessed observations."""
        return encoders.flatten(self.encoder(inputs, training=training))

    def recur(
        self, features: tf.Tensor, first: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Applies the core, if there is one. Shapes are as for `Core.call`."""
        return self.core(features, first, memory) if self.core else (features, memory)

    def predict(
        self, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        """Applies the head. With no `rng`, it has no noise."""
        head = functools.partial(self.head, noise=rng, training=use is Use.ONLINE)
        return self.value.predict(head, features, use, rng)

    def __call__(
        self, inputs: specs.Nest, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        """Runs a network that has no core."""
        return self.predict(self.encode(inputs, use is Use.ONLINE), use, rng)

    def step(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the values [B, A] to act on, and the next memory."""
        features = self.encode(self.preprocess(observation))
        features, memory = self.recur(features, first[None], memory)
        return self.predict(features, Use.ACT, rng).q, memory

    def best_action(self, q: tf.Tensor, observation: specs.Nest) -> tf.Tensor:
        """Returns the best legal actions [B], counted from 0."""
        mask = distributions.action_mask(self.spec, observation)
        return tf.argmax(distributions.masked(q, mask), axis=1, output_type=tf.int32)

    def to_action(self, index: tf.Tensor) -> specs.Nest:
        """Returns the environment's actions for indices [B] that count from 0."""
        return self.codec.decode(tf.cast(index, tf.float32)[:, None])

    def to_index(self, action: specs.Nest) -> tf.Tensor:
        return tf.cast(self.codec.encode(action)[:, 0], tf.int32)


def count_actions(agent: str, spec: specs.EnvSpec) -> int:
    if not isinstance(spec.action_space, spaces.Discrete):
        raise errors.UserError(
            f"{agent} needs Discrete actions, not {spec.action_space}. PPOAgent takes any "
            "space."
        )
    return int(spec.action_space.n)


def make_q_networks(
    count: int,
    spec: specs.EnvSpec,
    value: Value,
    make_encoder: encoders.EncoderFactory,
    make_head: Callable[[int], QHead],
    make_core: CoreFactory | None = None,
) -> list[QNetwork]:
    """Returns `count` networks.

    All layers are made before any is built: a seed's weights depend on that order.
    """
    layers = [
        (make_encoder(), make_core() if make_core else None, value.head(make_head))
        for _ in range(count)
    ]
    return [QNetwork(spec, value, *each) for each in layers]
