"""The policy network that PPO and behavioural cloning share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfagents_lite import distributions, errors, specs
from tfagents_lite.networks import encoders
from tfagents_lite.networks.cores import Core
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.networks.preprocessing import Normalizer

CoreFactory = Callable[[], Core]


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
        self._core = core() if core else None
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
        self.logits = keras.layers.Dense(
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


class PolicyNetwork:
    """A normaliser, a trunk and a head."""

    def __init__(
        self, spec: specs.EnvSpec, trunk: Trunk, initial_log_std: float
    ) -> None:
        self._spec = spec
        self.codec = distributions.ActionCodec(spec.action_space)
        self.codec.check_mask(spec)
        self.normalizer = Normalizer(spec)
        self.trunk = trunk
        self.head = PolicyHead(self.codec, initial_log_std)
        self.memory_size = trunk.memory_size
        self.parts: dict[str, Sequence[keras.Layer]] = {
            "normalizer": NamedLayers({"statistics": self.normalizer}),
            "policy": NamedLayers({**trunk.layers, "head": self.head}),
        }

    def __call__(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        training: bool = False,
    ) -> tuple[distributions.ActionDistribution, TrunkOutput]:
        """Shapes: stacked observations [T * B, ...], time-major; first [T, B]; memory [B, M]."""
        inputs = self.normalizer.normalize(observation)
        output = self.trunk(inputs, first, memory, training)
        mask = distributions.action_mask(self._spec, observation)
        log_std = None if self.head.log_std is None else self.head.log_std.value
        distribution = distributions.ActionDistribution(
            self.codec, self.head(output.features), log_std, mask
        )
        return distribution, output


class ActorCriticOutput(NamedTuple):
    distribution: distributions.ActionDistribution
    value: tf.Tensor  # [T * B].
    memory: tf.Tensor  # After the last step.
    encoded: tf.Tensor  # The features of the policy's encoder.


class ActorCritic:
    """A policy and a value head, on the policy's trunk or on one of its own.

    With two trunks, the memory is the policy's and then the value's.
    """

    def __init__(self, policy: PolicyNetwork, value_trunk: Trunk | None) -> None:
        self.policy = policy
        self._value_trunk = value_trunk
        self._value_head = keras.layers.Dense(
            1, kernel_initializer="orthogonal", name="value", dtype=encoders.DTYPE
        )
        self.memory_size = policy.memory_size * (2 if value_trunk else 1)
        value_layers = value_trunk.layers if value_trunk else {}
        self.parts: dict[str, Sequence[keras.Layer]] = {
            **policy.parts,
            "value": NamedLayers({**value_layers, "head": self._value_head}),
        }

    def __call__(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        train_policy: bool = False,
        train_value: bool = False,
    ) -> ActorCriticOutput:
        """Shapes are as for `PolicyNetwork`. The flags set each trunk's training mode."""
        size = self.policy.memory_size
        distribution, output = self.policy(
            observation, first, memory[:, :size], train_policy
        )
        encoded, features, last_memory = output
        if self._value_trunk:
            inputs = self.policy.normalizer.normalize(observation)
            output = self._value_trunk(inputs, first, memory[:, size:], train_value)
            features = output.features
            last_memory = tf.concat([last_memory, output.memory], axis=1)
        value = self._value_head(features)[:, 0]
        return ActorCriticOutput(distribution, value, last_memory, encoded)


def make_policy(
    spec: specs.EnvSpec, make_trunk: Callable[[], Trunk], initial_log_std: float
) -> PolicyNetwork:
    """Returns a new policy network, built."""
    network = PolicyNetwork(spec, make_trunk(), initial_log_std)
    _build(network, spec)
    return network


def make_actor_critic(
    spec: specs.EnvSpec,
    make_trunk: Callable[[], Trunk],
    initial_log_std: float,
    shared_trunk: bool,
) -> ActorCritic:
    """Returns a new policy network with a value head, built."""
    policy = PolicyNetwork(spec, make_trunk(), initial_log_std)
    network = ActorCritic(policy, None if shared_trunk else make_trunk())
    _build(network, spec)
    return network


def _build(network: PolicyNetwork | ActorCritic, spec: specs.EnvSpec) -> None:
    """Runs a network once, so that Keras creates its variables."""
    observation = encoders.blank_observation(spec)
    first = tf.ones([1, encoders.BUILD_ROWS], tf.bool)
    network(observation, first, tf.zeros([encoders.BUILD_ROWS, network.memory_size]))


def time_major(sequences: specs.Nest) -> specs.Nest:
    """Turns [B, T, ...] into [T * B, ...]."""

    def rearrange(x: tf.Tensor) -> tf.Tensor:
        if x.shape[1] > 1:
            x = tf.transpose(x, [1, 0, *range(2, x.shape.rank)])
        return tf.reshape(x, [-1, *x.shape[2:]])

    return specs.map_nest(rearrange, sequences)
