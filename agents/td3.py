"""Twin delayed deterministic policy gradient (arXiv:1802.09477)."""

from collections.abc import Callable, Sequence

import gin
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.continuous import TwinCriticAgent, values
from tfagents_lite.agents.off_policy import Metrics, ReplaySettings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, ReplayBuffer


@gin.configurable(denylist=["task"])
class TD3Agent(TwinCriticAgent):
    """For a bounded Box of actions. `DQNAgent` describes the arguments of replay.

    Actions are uniformly random until `min_replay_history`. Noise is in units where the
    action bounds are -1 and 1.

    Args:
        network: Makes an encoder, for the actor and for each critic.
        hidden_sizes: The ReLU layers after it. A critic's also take the action.
        action_noise: Deviation of the Gaussian noise that explores.
        target_noise: Deviation of the noise on the target's actions.
        target_noise_clip: Its largest size.
        policy_delay: Critic updates for each update of the actor. If `target_update_period`
            is None, the targets move with the actor.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (400, 300),
        action_noise: float = 0.1,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        policy_delay: int = 2,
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
        learning_rate: schedules.Schedule = 1e-3,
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
        errors.check_numbers(
            0, target_noise=target_noise, target_noise_clip=target_noise_clip
        )
        errors.check_integers(1, policy_delay=policy_delay)
        self._target_noise, self._noise_clip = (
            float(target_noise),
            float(target_noise_clip),
        )
        self._policy_delay = policy_delay
        self.set_up_networks(
            settings,
            network,
            hidden_sizes,
            action_noise,
            outputs_per_action=1,
            target_actor=True,
        )

    def choose(self, inputs: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        return tf.tanh(self.actor_network(inputs))

    def target_action(self, inputs: specs.Nest) -> tf.Tensor:
        action = tf.tanh(self.target_actor(inputs))
        noise = self._target_noise * self.rng.normal(tf.shape(action))
        noise = tf.clip_by_value(noise, -self._noise_clip, self._noise_clip)
        return tf.clip_by_value(action + noise, -1, 1)

    def learn(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        inputs = preprocess(self.spec, batch.observation)
        next_inputs = preprocess(self.spec, batch.next_observation)
        next_q = values(
            self.target_critics, next_inputs, self.target_action(next_inputs)
        )
        next_value = tf.reduce_min(next_q, axis=1)
        metrics, priorities = self.update_critics(
            batch, inputs, next_value, learning_rate
        )

        def update_actor() -> tf.Tensor:
            with tf.GradientTape() as tape:
                action = tf.tanh(self.actor_network(inputs, training=True))
                loss = -tf.reduce_mean(self.critics[0](inputs, action))
            self.actor_descent.minimize(tape, loss, learning_rate)
            super(TD3Agent, self).after_update()
            return loss

        due = self.critic_descent.optimizer.iterations.value % self._policy_delay == 0
        loss = tf.cond(due, update_actor, lambda: tf.constant(0.0))
        # Scaled so that its average over all updates is that over the actor's.
        return metrics | {"actor_loss": loss * self._policy_delay}, priorities

    def after_update(self) -> None:
        """Does nothing: `learn` moves the targets, when it updates the actor."""
