"""The networks and the critics' update that SAC and TD3 share."""

import abc
from collections.abc import Sequence

import keras
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import distributions, errors, specs
from tfagents_lite.agents.base import Choice, Mode
from tfagents_lite.agents.off_policy import Metrics, OffPolicyAgent, ReplaySettings
from tfagents_lite.networks import encoders, initializers
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.replay import Batch


class Tower:
    """An encoder, an action joined to its features if one is given, and dense layers."""

    def __init__(
        self,
        network: encoders.EncoderFactory,
        hidden_sizes: Sequence[int],
        outputs: int,
    ) -> None:
        last = keras.layers.Dense(
            outputs, kernel_initializer=initializers.make("fan_in"), name="output"
        )
        self.layers = [
            network(),
            *encoders.dense_layers(hidden_sizes, "relu", "fan_in"),
            last,
        ]

    def __call__(
        self,
        inputs: specs.Nest,
        action: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        encoder, *dense = self.layers
        features = encoder(inputs, training=training)
        return encoders.chain(dense, encoders.flatten([features, action]))


class TwinCriticAgent(OffPolicyAgent):
    """An actor and two critics. Inside, actions are flat and lie in [-1, 1]."""

    adjustable = OffPolicyAgent.adjustable | {"action_noise"}

    def set_up_networks(
        self,
        settings: ReplaySettings,
        network: encoders.EncoderFactory,
        hidden_sizes: Sequence[int],
        action_noise: float,
        outputs_per_action: int,
        target_actor: bool,
    ) -> None:
        errors.check_factories(network=network)
        errors.check_numbers(0, action_noise=action_noise)
        space, name = self.spec.action_space, type(self).__name__
        if not isinstance(space, spaces.Box) or space.dtype.kind != "f":  # type: ignore[union-attr]
            raise errors.UserError(
                f"{name} needs a Box of float actions, not {space}. PPOAgent takes any space."
            )
        if max(abs(space.low).max(), abs(space.high).max()) >= distributions.UNBOUNDED:
            raise errors.UserError(
                f"{name} needs bounded actions, but {space} is unbounded: low {space.low}, "
                f"high {space.high}. Give the environment's action space finite bounds."
            )
        self.codec = distributions.ActionCodec(space)
        self._action_noise = float(action_noise)
        blank = preprocess(
            self.spec, specs.map_nest(tf.constant, self.spec.blank_stack(2))
        )

        def tower(outputs: int, action: tf.Tensor | None = None) -> Tower:
            result = Tower(network, hidden_sizes, outputs)
            result(blank, action)
            return result

        size = self.codec.size
        self.actor_network = tower(outputs_per_action * size)
        self.critics = [tower(1, tf.zeros([2, size])) for _ in range(2)]
        self.target_critics = [tower(1, tf.zeros([2, size])) for _ in range(2)]
        self.parts = {
            "actor": self.actor_network.layers,
            "critics": _layers(self.critics),
        }
        self.targets, tracked = _layers(self.target_critics), _layers(self.critics)
        if target_actor:
            self.target_actor = tower(outputs_per_action * size)
            self.targets += self.target_actor.layers
            tracked += self.actor_network.layers
        self.actor_descent = self.descent(self.parts["actor"])
        self.critic_descent = self.descent(self.parts["critics"])
        self.set_up_replay(settings, tracked)

    @abc.abstractmethod
    def choose(self, inputs: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        """Returns the actor's action: its best one if there is no `rng`."""

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        inputs = preprocess(self.spec, observation)
        action = self.choose(inputs, None if mode is Mode.DETERMINISTIC else rng)
        if mode is Mode.TRAIN and self._action_noise:
            action += self._action_noise * rng.normal(tf.shape(action))
        return Choice(self.codec.decode(action), memory)

    def update_critics(
        self,
        batch: Batch,
        inputs: specs.Nest,
        next_value: tf.Tensor,
        learning_rate: tf.Tensor,
    ) -> tuple[Metrics, tf.Tensor]:
        """Regresses both critics on one target. Returns metrics and priorities."""
        target = batch.reward + batch.discount * next_value
        action = self.codec.encode(batch.action)
        with tf.GradientTape() as tape:
            q = values(self.critics, inputs, action, training=True)
            sample_losses = tf.reduce_mean(tf.square(q - target[:, None]), axis=1)
            loss = tf.reduce_mean(batch.weight * sample_losses)
        norm = self.critic_descent.minimize(tape, loss, learning_rate)
        return {
            "loss": loss,
            "mean_q": tf.reduce_mean(q),
            "gradient_norm": norm,
        }, sample_losses


def values(
    critics: Sequence[Tower],
    inputs: specs.Nest,
    action: tf.Tensor,
    training: bool = False,
) -> tf.Tensor:
    """Returns each critic's values: [B, critics]."""
    return tf.concat([critic(inputs, action, training) for critic in critics], axis=1)


def _layers(towers: Sequence[Tower]) -> list[keras.Layer]:
    return [layer for tower in towers for layer in tower.layers]
