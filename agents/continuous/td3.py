"""Twin delayed deterministic policy gradient (arXiv:1802.09477)."""

from collections.abc import Callable, Sequence

import gin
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
from tfagents_lite.networks import encoders
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, Hindsight, ReplayBuffer


class TD3Networks(ActorAndCritics):
    """The actor is deterministic, and may have a target too."""

    outputs_per_dimension = 1

    def build(self) -> None:
        super().build()
        self.target_actor = self.actor
        if self.settings.target_networks and self.settings.target_actor:
            self.target_actor = self._make_actor()
            self.targets = NamedLayers.join(
                {
                    "critics": self.target_critics.layers,
                    "actor": self.target_actor.layers,
                }
            )
            self.followed = [*self.critics.layers, *self.actor.layers]

    def act(self, features: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        return tf.tanh(self.actor(features))


class TD3Learner(ActorCriticLearner):
    """Bootstraps from a noisy action, so that no narrow peak of the critics is exploited."""

    scheduled = ("learning_rate", "target_noise", "bc_alpha")

    def next_action(
        self, features: specs.Nest, values: Scalars
    ) -> tuple[tf.Tensor, float]:
        return self._smoothed(
            tf.tanh(self.networks.target_actor(features)), values
        ), 0.0

    def update_actor(
        self, features: specs.Nest, batch: Batch, values: Scalars
    ) -> Scalars:
        networks = self.networks
        with tf.GradientTape() as tape:
            action = tf.tanh(networks.actor(features, training=True))
            if self.settings.smoothed_actor:
                q = networks.critics(features, self._smoothed(action, values))
            else:
                q = networks.critics.members[0](features, action)[:, None]
            value = networks.value.estimate(q)
            sample_losses = -value
            if "bc_alpha" in values:
                logged = networks.codec.encode(batch.action)
                sample_losses = losses.td3_bc_loss(
                    value, action, logged, values["bc_alpha"]
                )
            loss = tf.reduce_mean(sample_losses)
        metrics = self.optimizers["actor"].step(tape, loss, values["learning_rate"])
        return {"actor_loss": metrics["loss"]}

    def imitation_loss(self, features: specs.Nest, action: tf.Tensor) -> tf.Tensor:
        own = tf.tanh(self.networks.actor(features, training=True))
        return tf.reduce_mean(tf.square(own - action), axis=1)

    def _smoothed(self, action: tf.Tensor, values: Scalars) -> tf.Tensor:
        noise = values["target_noise"] * self.rng.normal(tf.shape(action))
        clip = float(self.settings.target_noise_clip)
        return losses.smoothed_action(action, noise, clip)


@gin.configurable(denylist=["task"])
class TD3Agent(ComposedAgent):
    """Twin delayed deterministic policy gradient (arXiv:1802.09477), for bounded Box actions.

    DrQ-v2 and TD3+BC are presets of this class. All noise is in units where the actions'
    bounds are -1 and 1. See docs/agents/continuous-control.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        target_noise: The standard deviation of the noise on the next actions that targets
            are computed from, as a number or a schedule.
        target_noise_clip: The largest size that the target noise may have.
        target_actor: Whether a slow copy of the actor chooses those next actions. With
            False, the actor itself does.
        smoothed_actor: With True, as in DrQ-v2, the actor raises the lowest critic's
            value of its action plus the target noise. With False, it raises the first
            critic's value of the action itself.
        bc_alpha: With a number or a schedule, the actor also pays for its distance from
            the batch's actions, as in TD3+BC. The higher this is, the more the critic
            counts against that distance. With None, the actor follows the critic alone.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (400, 300),
        critic_sizes: Sequence[int] | None = None,
        num_critics: int = 2,
        value: Callable[[], CriticValue] = CriticValue,
        target_networks: bool = True,
        normalization: encoders.EncoderFactory | None = None,
        shared_network: bool = False,
        projection_size: int | None = None,
        augmentation: bool = False,
        auxiliary_losses: Sequence[AuxiliaryFactory] = (),
        action_noise: schedules.Schedule = 0.1,
        target_noise: schedules.Schedule = 0.2,
        target_noise_clip: float = 0.5,
        target_actor: bool = True,
        smoothed_actor: bool = False,
        policy_delay: int = 2,
        bc_alpha: schedules.Schedule | None = None,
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
        learning_rate: schedules.Schedule = 1e-3,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        settings = Settings("TD3Agent", locals())
        super().__init__(settings, TD3Networks, TD3Learner)
        self.experience = transitions_for(self.networks, self.host_rng)
