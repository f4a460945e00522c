"""Implicit Q-learning (arXiv:2110.06169), which learns from logs alone."""

from collections.abc import Sequence

import gin
import tensorflow as tf

from tfagents_lite import datasets, schedules, specs
from tfagents_lite.agents.acting.actor import Choice, Mode
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.experience.logs import LoggedExperience
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.protocol import Learner, Result, Scalars
from tfagents_lite.agents.ppo.networks import PolicyNetworks
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.feed_forward import Critics, FeedForward
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch


class IQLNetworks(PolicyNetworks):
    """The policy of PPO and cloning, two critics with targets, and the states' value."""

    def _make_layers(self) -> None:
        super()._make_layers()
        settings = self.settings
        inputs = self.scaling.preprocess(encoders.blank_observation(self.spec))

        def network(action_size: int = 0) -> FeedForward:
            sizes = settings.hidden_sizes
            return FeedForward(inputs, settings.network, sizes, 1, action_size)

        size = self.codec.num_logits
        self.critics = Critics([network(size), network(size)])
        self.target_critics = Critics([network(size), network(size)])
        self.state_value = network()
        self.parts["critics"] = self.followed = self.critics.layers
        self.parts["state_value"] = self.state_value.layers
        self.targets = self.target_critics.layers

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        choice = super().policy(observation, first, memory, rng, mode)
        value = self.state_value(self.scaling.preprocess(observation))[:, 0]
        choice.extras["value"] = self.scaling.in_reward_units(value)
        return choice


class IQLLearner(Learner):
    """Asks the critics only about logged actions, so it never trusts a guess about another."""

    scheduled = ("learning_rate", "actor_learning_rate")

    def update(self, batch: Batch, values: Scalars, variant: None = None) -> Result:
        networks, settings = self.networks, self.settings
        learning_rate = values["learning_rate"]
        inputs = networks.scaling.preprocess(batch.observation)
        next_inputs = networks.scaling.preprocess(batch.next_observation)
        raw = networks.codec.encode(batch.action)
        action = networks.codec.one_hot(raw)
        target_q = tf.reduce_min(networks.target_critics(inputs, action), axis=[1, 2])
        next_value = networks.state_value(next_inputs)
        targets = losses.bootstrap(batch.reward, batch.discount, next_value)[:, 0]

        with tf.GradientTape() as tape:
            advantage = target_q - networks.state_value(inputs, training=True)[:, 0]
            loss = tf.reduce_mean(losses.expectile_loss(advantage, settings.expectile))
        value_metrics = self.optimizers["state_value"].step(tape, loss, learning_rate)

        with tf.GradientTape() as tape:
            q = networks.critics(inputs, action, training=True)[..., 0]
            loss = tf.reduce_mean(losses.critic_loss(q, targets))
        metrics = self.optimizers["critics"].step(tape, loss, learning_rate)
        self.targets.after_update()

        with tf.GradientTape() as tape:
            distribution, _ = networks.distribution(batch.observation, None, None, True)
            sample_losses = losses.advantage_weighted_loss(
                distribution.log_prob(raw), advantage, settings.inverse_temperature
            )
            loss = tf.reduce_mean(sample_losses)
        actor_rate = values.get("actor_learning_rate", learning_rate)
        actor_metrics = self.optimizers["policy"].step(tape, loss, actor_rate)

        metrics["value_loss"] = value_metrics["loss"]
        metrics["actor_loss"] = actor_metrics["loss"]
        return metrics | {"mean_q": tf.reduce_mean(q)}, None


@gin.configurable(denylist=["task"])
class IQLAgent(ComposedAgent):
    """Implicit Q-learning (arXiv:2110.06169), which learns from a dataset's rewards alone.

    It takes every kind of action. It has PPO's policy network, two critics and a network
    for the state's value. A step of its run is one update. See docs/agents/offline.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        hidden_sizes: The widths of each network's ReLU layers, which follow its encoder.
            A critic's layers also take the action.
        expectile: Which of the logged actions' values stands for the state's value. At
            0.5 it is their mean, and near 1 it is the best of them.
        inverse_temperature: How strongly the policy prefers the better logged actions. It
            copies each with the weight `exp(inverse_temperature * advantage)`, up to 100.
            At 0, IQL clones the logs.
        actor_learning_rate: The policy's learning rate, as a number or a schedule. With
            None, it is `learning_rate`.
    """

    offline = True

    def __init__(
        self,
        task: specs.Task,
        *,
        dataset: datasets.Source | None = None,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256, 256),
        initial_log_std: float = 0.0,
        expectile: float = 0.7,
        inverse_temperature: float = 3.0,
        gamma: schedules.Schedule = 0.99,
        update_horizon: schedules.Schedule = 1,
        target_update_tau: float = 0.005,
        batch_size: int = 256,
        normalize_observations: bool = True,
        normalize_rewards: bool = True,
        deterministic_eval: bool = True,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 3e-4,
        actor_learning_rate: schedules.Schedule | None = None,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        super().__init__(Settings("IQLAgent", locals()), IQLNetworks, IQLLearner)
        self.experience = LoggedExperience(self.networks, self.host_rng)
