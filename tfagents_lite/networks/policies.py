"""The policy network that PPO and behavioural cloning share."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from tfagents_lite import distributions, errors, specs
from tfagents_lite.networks import encoders
from tfagents_lite.networks.cores import Core
from tfagents_lite.networks.preprocessing import Normalizer

CoreFactory = Callable[[], Core]


class Trunk:
    """An encoder, then optionally a recurrent core, then optionally dense ReLU layers."""

    def __init__(
        self,
        network: encoders.EncoderFactory,
        core: CoreFactory | None,
        hidden_sizes: Sequence[int],
    ) -> None:
        errors.check_factories(network=network, **({"core": core} if core else {}))
        self._encoder = network()
        self._core = core() if core else None
        self._dense = encoders.dense_layers(hidden_sizes, "relu", "orthogonal")
        self.memory_size = self._core.memory_size if self._core else 0
        self.layers = [
            self._encoder,
            *([self._core] if self._core else []),
            *self._dense,
        ]

    def __call__(
        self, inputs: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns features and the last memory. Shapes are as for `Core.call`."""
        features = encoders.flatten(self._encoder(inputs))
        if self._core:
            features, memory = self._core(features, first, memory)
        return encoders.chain(self._dense, features), memory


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
        self.parts = {
            "normalizer": [self.normalizer],
            "policy": [*trunk.layers, self.head],
        }

    def __call__(
        self, observation: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tuple[distributions.ActionDistribution, tf.Tensor, tf.Tensor]:
        """Returns the distribution, the trunk's features and the last memory.

        Shapes: stacked observations [T * B, ...], time-major; first [T, B]; memory [B, M].
        """
        features, memory = self.trunk(
            self.normalizer.normalize(observation), first, memory
        )
        mask = distributions.action_mask(self._spec, observation)
        log_std = None if self.head.log_std is None else self.head.log_std.value
        distribution = distributions.ActionDistribution(
            self.codec, self.head(features), log_std, mask
        )
        return distribution, features, memory


class ActorCritic:
    """A policy and a value head, on the policy's trunk or on one of its own.

    With two trunks, the memory is the policy's and then the value's.
    """

    def __init__(self, policy: PolicyNetwork, value_trunk: Trunk | None) -> None:
        self.policy, self._value_trunk = policy, value_trunk
        self._value_head = keras.layers.Dense(
            1, kernel_initializer="orthogonal", name="value"
        )
        self.memory_size = policy.trunk.memory_size * (2 if value_trunk else 1)
        self.parts: dict[str, Sequence[keras.Layer]] = {
            **policy.parts,
            "value": [*(value_trunk.layers if value_trunk else []), self._value_head],
        }

    def __call__(
        self, observation: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tuple[distributions.ActionDistribution, tf.Tensor, tf.Tensor]:
        """Returns the distribution, values [T * B] and the last memory."""
        size = self.policy.trunk.memory_size
        distribution, features, last = self.policy(observation, first, memory[:, :size])
        if self._value_trunk:
            inputs = self.policy.normalizer.normalize(observation)
            features, value_last = self._value_trunk(inputs, first, memory[:, size:])
            last = tf.concat([last, value_last], axis=1)
        return distribution, self._value_head(features)[:, 0], last


def time_major(sequences: specs.Nest) -> specs.Nest:
    """Turns [B, T, ...] into [T * B, ...]."""

    def rearrange(x: tf.Tensor) -> tf.Tensor:
        if x.shape[1] > 1:
            x = tf.transpose(x, [1, 0, *range(2, x.shape.rank)])
        return tf.reshape(x, [-1, *x.shape[2:]])

    return specs.map_nest(rearrange, sequences)
