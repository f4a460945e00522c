"""Soft actor-critic, with a tuned temperature (arXiv:1812.05905)."""

import functools
import math
from collections.abc import Callable, Sequence

import gin
import keras
import tensorflow as tf

from tfagents_lite import distributions, losses, schedules, specs
from tfagents_lite.agents import arguments, continuous
from tfagents_lite.agents.base import Choice, Mode
from tfagents_lite.agents.continuous import FeedForward, TwinCritics
from tfagents_lite.agents.off_policy import Metrics, OffPolicyAgent
from tfagents_lite.agents.replay_experience import ReplayExperience
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, ReplayBuffer


class SACNetworks:
    """A squashed Gaussian actor, two critics and their targets, and the temperature."""

    def __init__(
        self,
        spec: specs.EnvSpec,
        scaling: Scaling,
        network: encoders.EncoderFactory,
        hidden_sizes: Sequence[int],
        initial_temperature: float,
    ) -> None:
        self.scaling = scaling
        action_size = distributions.ActionCodec(spec.action_space).size
        self.actor = FeedForward(spec, network, hidden_sizes, 2 * action_size)
        self.critics = TwinCritics(spec, network, hidden_sizes)
        self.target_critics = TwinCritics(spec, network, hidden_sizes)
        holder = keras.Layer(name="temperature", dtype=encoders.DTYPE)
        start = keras.initializers.Constant(math.log(initial_temperature))
        self.log_temperature = holder.add_weight((), start, name="log_temperature")
        self.parts: dict[str, Sequence[keras.Layer]] = {
            "actor": self.actor.layers,
            "critics": self.critics.layers,
            "temperature": [holder],
        }

    def sample(
        self,
        inputs: specs.Nest,
        rng: tf.random.Generator | None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns actions [B, size] and their log densities [B]; with no `rng`, the mode."""
        mean, log_std = tf.split(self.actor(inputs, training=training), 2, axis=1)
        noise = rng.normal(tf.shape(mean)) if rng else tf.zeros_like(mean)
        return distributions.Gaussian(mean, log_std).squashed(noise)


class SACLearner:
    """Updates the critics, then the actor, then the temperature.

    Args:
        optimizers: One for each of the networks' `parts`.
    """

    def __init__(
        self,
        networks: SACNetworks,
        targets: TargetNetworks,
        optimizers: dict[str, LayerOptimizer],
        rng: tf.random.Generator,
        target_entropy: float,
    ) -> None:
        self.targets = targets
        self._networks = networks
        self._optimizers = optimizers
        self._rng = rng
        self._target_entropy = float(target_entropy)

    def update(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        networks = self._networks
        inputs = networks.scaling.preprocess(batch.observation)
        next_inputs = networks.scaling.preprocess(batch.next_observation)
        log_temperature = networks.log_temperature.value
        temperature = tf.exp(log_temperature)

        next_action, next_log_prob = networks.sample(next_inputs, self._rng)
        next_q = networks.target_critics(next_inputs, next_action)
        next_value = losses.soft_value(next_q, next_log_prob, temperature)
        metrics, priorities = networks.critics.update(
            self._optimizers["critics"], batch, inputs, next_value, learning_rate
        )

        with tf.GradientTape() as tape:
            action, log_prob = networks.sample(inputs, self._rng, training=True)
            q = networks.critics(inputs, action)
            loss = tf.reduce_mean(losses.sac_actor_loss(q, log_prob, temperature))
        actor_loss = self._optimizers["actor"].step(tape, loss, learning_rate)["loss"]

        entropy = -tf.reduce_mean(log_prob)
        with tf.GradientTape() as tape:
            loss = losses.temperature_loss(
                log_temperature, entropy, self._target_entropy
            )
        self._optimizers["temperature"].step(tape, loss, learning_rate)
        self.targets.after_update()

        metrics["actor_loss"] = actor_loss
        metrics["entropy"] = entropy
        metrics["temperature"] = temperature
        return metrics, priorities


@gin.configurable(denylist=["task"])
class SACAgent(OffPolicyAgent):
    """For a bounded Box of actions. `DQNAgent` describes the arguments that they share.

    Actions are uniformly random until `min_replay_history`, unless it was warm-started.
    An n-step target adds the
    entropy bonus only where it bootstraps.

    Args:
        network: Makes an encoder, for the actor and for each critic.
        hidden_sizes: The ReLU layers after it. A critic's also take the action.
        action_noise: Deviation of extra Gaussian noise in training, where bounds are +-1.
        target_entropy: What the temperature is tuned to give; by default minus the number
            of action dimensions.
    """

    adjustable = OffPolicyAgent.adjustable | {"action_noise"}

    @arguments.checked
    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256, 256),
        action_noise: float = 0.0,
        initial_temperature: float = 1.0,
        target_entropy: float | None = None,
        gamma: schedules.Schedule = 0.99,
        update_horizon: schedules.Schedule = 1,
        min_replay_history: int = 10_000,
        update_period: int = 1,
        updates_per_period: int = 1,
        target_update_period: int | None = None,
        target_update_tau: float = 0.005,
        replay_scheme: str = "uniform",
        replay_capacity: int = 1_000_000,
        batch_size: int = 256,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 3e-4,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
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
        continuous.check_bounded_box(type(self).__name__, task.spec.action_space)
        self.codec = distributions.ActionCodec(task.spec.action_space)
        self.action_noise = action_noise
        self.scaling = Scaling(task.spec, normalize_observations, normalize_rewards)
        self._make_networks = functools.partial(
            SACNetworks,
            task.spec,
            self.scaling,
            network,
            hidden_sizes,
            initial_temperature,
        )
        with weights.seeded(task.seed):
            networks = self.networks = self._make_networks()
        self.parts = networks.parts | self.scaling.parts
        self.targets = networks.target_critics.layers
        self.learner = SACLearner(
            networks,
            TargetNetworks(
                self.targets,
                networks.critics.layers,
                target_update_period,
                target_update_tau,
            ),
            {
                name: self.make_optimizer(layers)
                for name, layers in networks.parts.items()
            },
            self.rng,
            -self.codec.size if target_entropy is None else target_entropy,
        )
        self.experience = ReplayExperience(
            task,
            replay,
            replay_scheme,
            replay_capacity,
            batch_size,
            gamma,
            update_horizon,
            seed=int(self.host_rng.integers(2**62)),
        )
        self.update_schedule = UpdateSchedule(
            min_replay_history, update_period, updates_per_period, target_update_period
        )

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        inputs = self.scaling.preprocess(observation)
        action, _ = self.networks.sample(
            inputs, None if mode is Mode.DETERMINISTIC else rng
        )
        if mode is Mode.TRAIN:
            action = continuous.add_noise(action, self.action_noise, rng)
        return Choice(self.codec.decode(action), memory)

    def _fresh_parts(self) -> Parts:
        return self._make_networks().parts
