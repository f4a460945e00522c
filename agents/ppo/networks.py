"""The stochastic policy that PPO and behavioural cloning share, and PPO's value."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.acting.actor import Choice, Mode, pick
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.learning.auxiliary import AuxiliaryLosses
from tfagents_lite.networks import distributions, encoders
from tfagents_lite.networks.dense import Dense
from tfagents_lite.networks.names import NamedLayers, Parts
from tfagents_lite.networks.policies import PolicyHead, Trunk, TrunkOutput


class PolicyNetworks(Networks):
    """A trunk, and a head that gives a distribution of actions."""

    takes_any_statistics = True

    def build(self) -> None:
        spec = self.spec
        self.codec = distributions.ActionCodec(spec.action_space)
        self.codec.check_mask(spec)
        self._make_layers()
        # Running the policy once makes Keras create its variables.
        first = tf.ones(encoders.BUILD_ROWS, tf.bool)
        memory = tf.zeros([encoders.BUILD_ROWS, self.memory_size])
        self.policy(
            encoders.blank_observation(spec), first, memory, None, Mode.DETERMINISTIC
        )

    def distribution(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        training: bool = False,
    ) -> tuple[distributions.ActionDistribution, TrunkOutput]:
        """Shapes: stacked observations [T * B, ...], time-major; first [T, B]; memory [B, M]."""
        output = self.trunk(
            self.scaling.preprocess(observation), first, memory, training
        )
        mask = distributions.action_mask(self.spec, observation)
        log_std = None if self.head.log_std is None else self.head.log_std.value
        logits = self.head(output.features)
        return distributions.ActionDistribution(
            self.codec, logits, log_std, mask
        ), output

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        distribution, output = self.distribution(observation, first[None], memory)
        action = self.codec.decode(pick(distribution, rng, mode))
        return Choice(
            action, output.memory, {"probabilities": distribution.probabilities()}
        )

    def _make_trunk(self) -> Trunk:
        settings = self.settings
        return Trunk(settings.network, settings.get("core"), settings.hidden_sizes)

    def _make_layers(self) -> None:
        self.trunk = self._make_trunk()
        self.head = PolicyHead(self.codec, self.settings.initial_log_std)
        self.memory_size = self.trunk.memory_size
        self.parts = {"policy": NamedLayers({**self.trunk.layers, "head": self.head})}


class ActorCriticOutput(NamedTuple):
    distribution: distributions.ActionDistribution
    value: tf.Tensor  # [T * B].
    memory: tf.Tensor  # After the last step.
    encoded: tf.Tensor  # The features of the policy's encoder.


class PPONetworks(PolicyNetworks):
    """Adds a value head, on the policy's trunk or on one of its own.

    With two trunks, the memory is the policy's and then the value's.
    """

    def build(self) -> None:
        super().build()
        self.auxiliary = AuxiliaryLosses(
            self.settings.auxiliary_losses,
            self.spec,
            self.scaling.preprocess,
            self.trunk.encode,
        )

    def trained(self) -> Parts:
        parts = self.parts
        return {"all": [*parts["policy"], *parts["value"], *self.auxiliary.layers]}

    def __call__(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        train_policy: bool = False,
        train_value: bool = False,
    ) -> ActorCriticOutput:
        """Shapes are as for `distribution`. The flags set each trunk's training mode."""
        size = self.trunk.memory_size
        distribution, output = self.distribution(
            observation, first, memory[:, :size], train_policy
        )
        encoded, features, last_memory = output
        if self._value_trunk:
            inputs = self.scaling.preprocess(observation)
            output = self._value_trunk(inputs, first, memory[:, size:], train_value)
            features = output.features
            last_memory = tf.concat([last_memory, output.memory], axis=1)
        value = self._value_head(features)[:, 0]
        return ActorCriticOutput(distribution, value, last_memory, encoded)

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        output = self(observation, first[None], memory)
        raw = pick(output.distribution, rng, mode)
        if mode is Mode.TRAIN:
            log_prob = output.distribution.log_prob(raw)
            extras = {"action": raw, "log_prob": log_prob, "value": output.value}
        else:
            extras = {
                "probabilities": output.distribution.probabilities(),
                "value": self.scaling.in_reward_units(output.value),
            }
        return Choice(self.codec.decode(raw), output.memory, extras)

    def example_extras(self, num_envs: int) -> dict[str, np.ndarray]:
        """The action is the raw one, before any clipping."""
        return {
            "action": np.zeros((num_envs, self.codec.size), np.float32),
            "log_prob": np.zeros(num_envs, np.float32),
        }

    def bootstrap_value(
        self, stack: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tf.Tensor:
        return self(stack, first[None], memory).value

    def _make_layers(self) -> None:
        super()._make_layers()
        self._value_trunk = None if self.settings.shared_network else self._make_trunk()
        self._value_head = Dense(
            1, kernel_initializer="orthogonal", name="value", dtype=encoders.DTYPE
        )
        own_layers = self._value_trunk.layers if self._value_trunk else {}
        self.parts["value"] = NamedLayers({**own_layers, "head": self._value_head})
        self.memory_size *= 2 if self._value_trunk else 1
