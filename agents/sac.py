"""Soft actor-critic, with a tuned temperature (arXiv:1812.05905)."""

import math
from collections.abc import Callable, Sequence

import gin
import keras
import tensorflow as tf

from tfagents_lite import distributions, errors, schedules, specs
from tfagents_lite.agents.continuous import TwinCriticAgent, values
from tfagents_lite.agents.off_policy import Metrics, ReplaySettings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, ReplayBuffer


@gin.configurable(denylist=["task"])
class SACAgent(TwinCriticAgent):
    """For a bounded Box of actions. `DQNAgent` describes the arguments of replay.

    Actions are uniformly random until `min_replay_history`. An n-step target adds the
    entropy bonus only where it bootstraps.

    Args:
        network: Makes an encoder, for the actor and for each critic.
        hidden_sizes: The ReLU layers after it. A critic's also take the action.
        action_noise: Deviation of extra Gaussian noise in training, where bounds are +-1.
        target_entropy: What the temperature is tuned to give; by default minus the number
            of action dimensions.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256, 256),
        action_noise: float = 0.0,
        initial_temperature: float = 1.0,
        target_entropy: float | None = None,
        gamma: float = 0.99,
        update_horizon: int = 1,
        min_replay_history: int = 10_000,
        update_period: int = 1,
        updates_per_period: int = 1,
        target_update_period: int | None = None,
        target_update_tau: float = 0.005,
        replay_scheme: str = "uniform",
        replay_capacity: int = 1_000_000,
        batch_size: int = 256,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 3e-4,
        max_grad_norm: float | None = None,
        jit_compile: bool = False,
        jit_compile_actor: bool = True,
    ) -> None:
        super().__init__(
            task,
            optimizer,
            learning_rate,
            max_grad_norm,
            jit_compile,
            jit_compile_actor,
        )
        settings = ReplaySettings.pick(locals())
        errors.check_positive(initial_temperature=initial_temperature)
        errors.check_numbers(-math.inf, target_entropy=target_entropy or 0)
        self.set_up_networks(
            settings,
            network,
            hidden_sizes,
            action_noise,
            outputs_per_action=2,
            target_actor=False,
        )
        self._target_entropy = float(
            -self.codec.size if target_entropy is None else target_entropy
        )
        holder = keras.Layer(name="temperature")
        self.log_temperature = holder.add_weight(
            (),
            keras.initializers.Constant(math.log(initial_temperature)),
            name="log_temperature",
        )
        self.parts["temperature"] = [holder]
        self._temperature_descent = self.descent([holder])

    def choose(self, inputs: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        return self.sample(inputs, rng)[0]

    def sample(
        self,
        inputs: specs.Nest,
        rng: tf.random.Generator | None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns actions [B, size] and their log densities [B]."""
        mean, log_std = tf.split(
            self.actor_network(inputs, training=training), 2, axis=1
        )
        noise = rng.normal(tf.shape(mean)) if rng else tf.zeros_like(mean)
        return distributions.Gaussian(mean, log_std).squashed(noise)

    def learn(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        inputs = preprocess(self.spec, batch.observation)
        next_inputs = preprocess(self.spec, batch.next_observation)
        temperature = tf.exp(self.log_temperature.value)

        next_action, next_log_prob = self.sample(next_inputs, self.rng)
        next_q = tf.reduce_min(
            values(self.target_critics, next_inputs, next_action), axis=1
        )
        next_value = next_q - temperature * next_log_prob
        metrics, priorities = self.update_critics(
            batch, inputs, next_value, learning_rate
        )

        with tf.GradientTape() as tape:
            action, log_prob = self.sample(inputs, self.rng, training=True)
            q = tf.reduce_min(values(self.critics, inputs, action), axis=1)
            actor_loss = tf.reduce_mean(temperature * log_prob - q)
        self.actor_descent.minimize(tape, actor_loss, learning_rate)

        # The gradient of log_temperature * (entropy - target).
        entropy = -tf.reduce_mean(log_prob)
        self._temperature_descent.apply([entropy - self._target_entropy], learning_rate)
        more = {
            "actor_loss": actor_loss,
            "entropy": entropy,
            "temperature": temperature,
        }
        return metrics | more, priorities
