"""Soft actor-critic, with a tuned temperature (arXiv:1812.05905)."""

import math
from collections.abc import Callable, Sequence

import gin
import keras
import tensorflow as tf

from tfagents_lite import datasets, schedules, specs
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.continuous.learner import ActorCriticLearner
from tfagents_lite.agents.continuous.networks import TARGET_UPDATE_TAU, ActorAndCritics
from tfagents_lite.agents.continuous.values import CriticValue
from tfagents_lite.agents.experience.logs import transitions_for
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.auxiliary import AuxiliaryFactory
from tfagents_lite.agents.learning.protocol import (
    Scalars,
)
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import distributions, encoders
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, Hindsight, ReplayBuffer

_IMITATED_LOG_STD = math.log(0.1)  # About that of the default `target_entropy`.


class SACNetworks(ActorAndCritics):
    """The actor is a squashed Gaussian, and there is a temperature."""

    outputs_per_dimension = 2

    def build(self) -> None:
        super().build()
        holder = keras.Layer(name="temperature", dtype=encoders.DTYPE)
        start = keras.initializers.Constant(math.log(self.settings.initial_temperature))
        self.log_temperature = holder.add_weight((), start, name="log_temperature")
        self.parts["temperature"] = [holder]

    def act(self, features: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        return self.sample(features, rng)[0]

    def sample(
        self,
        features: specs.Nest,
        rng: tf.random.Generator | None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns actions [B, size] and their log densities [B]; with no `rng`, the mode."""
        mean, log_std = tf.split(self.actor(features, training=training), 2, axis=1)
        noise = rng.normal(tf.shape(mean)) if rng else tf.zeros_like(mean)
        return distributions.Gaussian(mean, log_std).squashed(noise)


class SACLearner(ActorCriticLearner):
    """Adds an entropy bonus to values, and tunes its temperature after the actor."""

    def next_action(
        self, features: specs.Nest, values: Scalars
    ) -> tuple[tf.Tensor, tf.Tensor]:
        action, log_prob = self.networks.sample(features, self.rng)
        return action, -tf.exp(self.networks.log_temperature.value) * log_prob[:, None]

    def update_actor(
        self, features: specs.Nest, batch: Batch, values: Scalars
    ) -> Scalars:
        learning_rate = values["learning_rate"]
        networks = self.networks
        log_temperature = networks.log_temperature.value
        temperature = tf.exp(log_temperature)
        with tf.GradientTape() as tape:
            action, log_prob = networks.sample(features, self.rng, training=True)
            value = networks.value.estimate(networks.critics(features, action))
            loss = tf.reduce_mean(losses.sac_actor_loss(value, log_prob, temperature))
        actor_loss = self.optimizers["actor"].step(tape, loss, learning_rate)["loss"]

        entropy = -tf.reduce_mean(log_prob)
        target = self.settings.target_entropy
        target = float(-networks.codec.size if target is None else target)
        with tf.GradientTape() as tape:
            loss = losses.temperature_loss(log_temperature, entropy, target)
        self.optimizers["temperature"].step(tape, loss, learning_rate)
        return {
            "actor_loss": actor_loss,
            "entropy": entropy,
            "temperature": temperature,
        }

    def imitation_loss(self, features: specs.Nest, action: tf.Tensor) -> tf.Tensor:
        mean, log_std = tf.split(
            self.networks.actor(features, training=True), 2, axis=1
        )
        errors = [tf.tanh(mean) - action, 0.1 * (log_std - _IMITATED_LOG_STD)]
        return tf.reduce_mean(tf.square(tf.concat(errors, axis=1)), axis=1)


@gin.configurable(denylist=["task"])
class SACAgent(ComposedAgent):
    """Soft actor-critic with a tuned temperature (arXiv:1812.05905), for bounded Box actions.

    TQC and CrossQ are presets of this class. An n-step target adds the entropy bonus only
    where it bootstraps. See docs/agents/continuous-control.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        initial_temperature: The first weight of the entropy bonus, which is tuned from
            then on.
        target_entropy: The policy's entropy that the temperature is tuned to give. With
            None, it is minus the number of the action's dimensions.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256, 256),
        critic_sizes: Sequence[int] | None = None,
        num_critics: int = 2,
        value: Callable[[], CriticValue] = CriticValue,
        target_networks: bool = True,
        normalization: encoders.EncoderFactory | None = None,
        shared_network: bool = False,
        projection_size: int | None = None,
        augmentation: bool = False,
        auxiliary_losses: Sequence[AuxiliaryFactory] = (),
        policy_delay: int = 1,
        action_noise: schedules.Schedule = 0.0,
        initial_temperature: float = 1.0,
        target_entropy: float | None = None,
        gamma: schedules.Schedule = 0.99,
        update_horizon: schedules.Schedule = 1,
        min_replay_history: int = 10_000,
        update_period: int = 1,
        updates_per_period: int = 1,
        target_update_period: int | None = None,
        target_update_tau: float = TARGET_UPDATE_TAU,
        replay_scheme: str = "uniform",
        replay_capacity: int = 1_000_000,
        batch_size: int = 256,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        hindsight: Hindsight | None = None,
        dataset: datasets.Source | None = None,
        dataset_fraction: float = 0.5,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 3e-4,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        settings = Settings("SACAgent", locals())
        super().__init__(settings, SACNetworks, SACLearner)
        self.experience = transitions_for(self.networks, self.host_rng)
