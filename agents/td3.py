"""Twin delayed deterministic policy gradient (arXiv:1802.09477)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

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
from tfagents_lite.compiled import Compiled
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, ReplayBuffer


class TD3Networks:
    """A deterministic actor, two critics, and a target for each."""

    def __init__(
        self,
        spec: specs.EnvSpec,
        scaling: Scaling,
        network: encoders.EncoderFactory,
        hidden_sizes: Sequence[int],
    ) -> None:
        self.scaling = scaling
        action_size = distributions.ActionCodec(spec.action_space).size
        self.actor = FeedForward(spec, network, hidden_sizes, action_size)
        self.critics = TwinCritics(spec, network, hidden_sizes)
        self.target_critics = TwinCritics(spec, network, hidden_sizes)
        self.target_actor = FeedForward(spec, network, hidden_sizes, action_size)
        self.parts: dict[str, Sequence[keras.Layer]] = {
            "actor": self.actor.layers,
            "critics": self.critics.layers,
        }
        self.target_layers = continuous.join(
            {"critics": self.target_critics.layers, "actor": self.target_actor.layers}
        )


class TD3Learner:
    """Updates the critics and then, if asked to, the actor and the targets.

    Args:
        optimizers: One for each of the networks' `parts`.
    """

    def __init__(
        self,
        networks: TD3Networks,
        targets: TargetNetworks,
        optimizers: dict[str, LayerOptimizer],
        rng: tf.random.Generator,
        target_noise: float,
        target_noise_clip: float,
    ) -> None:
        self.targets = targets
        self._networks = networks
        self._optimizers = optimizers
        self._rng = rng
        self._target_noise = float(target_noise)
        self._target_noise_clip = float(target_noise_clip)

    def update(
        self, batch: Batch, learning_rate: tf.Tensor, with_actor: bool = True
    ) -> tuple[Metrics, tf.Tensor]:
        networks = self._networks
        inputs = networks.scaling.preprocess(batch.observation)
        next_inputs = networks.scaling.preprocess(batch.next_observation)
        next_q = networks.target_critics(next_inputs, self.target_action(next_inputs))
        next_value = tf.reduce_min(next_q, axis=1)
        metrics, priorities = networks.critics.update(
            self._optimizers["critics"], batch, inputs, next_value, learning_rate
        )
        if with_actor:
            metrics["actor_loss"] = self._update_actor(inputs, learning_rate)
        return metrics, priorities

    def target_action(self, inputs: specs.Nest) -> tf.Tensor:
        action = tf.tanh(self._networks.target_actor(inputs))
        noise = self._target_noise * self._rng.normal(tf.shape(action))
        return losses.smoothed_action(action, noise, self._target_noise_clip)

    def _update_actor(self, inputs: specs.Nest, learning_rate: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            action = tf.tanh(self._networks.actor(inputs, training=True))
            q = self._networks.critics.members[0](inputs, action)
            loss = tf.reduce_mean(losses.td3_actor_loss(q))
        loss = self._optimizers["actor"].step(tape, loss, learning_rate)["loss"]
        self.targets.after_update()
        return loss


@gin.configurable(denylist=["task"])
class TD3Agent(OffPolicyAgent):
    """For a bounded Box of actions. `DQNAgent` describes the arguments that they share.

    Actions are uniformly random until `min_replay_history`, unless it was warm-started.
    Noise is in units where the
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

    adjustable = OffPolicyAgent.adjustable | {"action_noise"}

    @arguments.checked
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
        learning_rate: schedules.Schedule = 1e-3,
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
            TD3Networks, task.spec, self.scaling, network, hidden_sizes
        )
        with weights.seeded(task.seed):
            networks = self.networks = self._make_networks()
        self.parts = networks.parts | self.scaling.parts
        self.targets = networks.target_layers
        self._policy_delay = policy_delay
        self._optimizers = {
            name: self.make_optimizer(layers) for name, layers in networks.parts.items()
        }
        self._critic_updates = (
            0  # Their optimiser's count, kept where it costs no wait.
        )
        self.learner = TD3Learner(
            networks,
            TargetNetworks(
                self.targets,
                [*networks.critics.layers, *networks.actor.layers],
                target_update_period,
                target_update_tau,
            ),
            self._optimizers,
            self.rng,
            target_noise,
            target_noise_clip,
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
        action = tf.tanh(self.networks.actor(inputs))
        if mode is Mode.TRAIN:
            action = continuous.add_noise(action, self.action_noise, rng)
        return Choice(self.codec.decode(action), memory)

    def reset_layers(self, *names: str, keep: float = 0.0) -> None:
        super().reset_layers(*names, keep=keep)
        self._recount_updates()

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._recount_updates()

    def _recount_updates(self) -> None:
        self._critic_updates = int(self._optimizers["critics"].optimizer.iterations)

    def _batches_per_call(self, periods: int = 1) -> int:
        return 1

    def _next_update(self) -> Compiled:
        """The host chooses: a condition inside the graph would stall a GPU."""
        self._critic_updates += 1
        if self._critic_updates % self._policy_delay:
            return self._update_critics
        return self._update

    @functools.cached_property
    def _update_critics(self) -> Compiled:
        return self.compile(functools.partial(self._update_in_graph, with_actor=False))

    def _fresh_parts(self) -> Parts:
        return self._make_networks().parts
