"""PQN (arXiv:2407.04811): Q(lambda) on rollouts, with no replay and no target network."""

import functools

import gin
import tensorflow as tf

from tfagents_lite import schedules, specs
from tfagents_lite.agents.acting.exploration import EpsilonGreedy
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.dqn.networks import GreedyNetworks
from tfagents_lite.agents.dqn.values import ScalarValue, Use
from tfagents_lite.agents.experience import rollout_weights
from tfagents_lite.agents.experience.rollout import (
    RolloutBatch,
    RolloutExperience,
    Sequences,
)
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.protocol import (
    Learner,
    Result,
    Scalars,
)
from tfagents_lite.agents.settings import Settings
from tfagents_lite.device import hardware
from tfagents_lite.device.loops import mean_over_loop
from tfagents_lite.networks import encoders
from tfagents_lite.networks.keras_cell import CoreFactory
from tfagents_lite.networks.policies import time_major
from tfagents_lite.optimizers import OptimizerFactory, RAdam


class PQNNetworks(GreedyNetworks):
    """One Q-network with a linear head."""

    def build(self) -> None:
        (self.acting,) = self._make_q_networks(1, ScalarValue("mse"))
        self.parts = {"q": self.acting.layers}

    def example_extras(self, num_envs: int) -> dict[str, specs.Nest]:
        return {"action": specs.zeros(self.spec.action_space, num_envs)}

    def bootstrap_value(
        self, stack: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tf.Tensor:
        q, _ = self.acting.step(stack, first, memory, None)
        return self.acting.best_value(q, stack)


class PQNLearner(Learner):
    """Regresses the values of a rollout's actions on their lambda-returns."""

    def update(
        self, batch: RolloutBatch, values: Scalars, variant: None = None
    ) -> Result:
        order = batch.order[:, 0]  # There are no microbatches.

        def update_on(i: tf.Tensor) -> Scalars:
            minibatch = hardware.gather_rows(batch.sequences, tf.gather(order, i))
            return self._minibatch_update(minibatch, values["learning_rate"])

        return mean_over_loop(order.shape[0], update_on), None

    def _minibatch_update(self, data: Sequences, learning_rate: tf.Tensor) -> Scalars:
        network = self.networks.acting
        steps = time_major(data._replace(first=None, memory=None))
        inputs = network.preprocess(steps.observation)
        action = network.to_index(steps.extras["action"])
        weight = rollout_weights.of(steps.valid)
        with tf.GradientTape() as tape:
            features = network.encode(inputs, training=True)
            features, _ = network.recur(features, tf.transpose(data.first), data.memory)
            q = network.predict(features, Use.ONLINE, None).of(action)[:, 0]
            # With the best action's value for a baseline, GAE plus that is Q(lambda)'s return.
            error = losses.squared_error(q, steps.value + steps.advantage)
            loss = rollout_weights.mean(error, weight)
        metrics = self.optimizers["q"].step(tape, loss, learning_rate)
        return metrics | {"mean_q": rollout_weights.mean(q, weight)}


def normalized_encoder() -> encoders.DefaultEncoder:
    """Returns a `DefaultEncoder` with the layer norms that keep PQN stable."""
    return encoders.DefaultEncoder(
        image=functools.partial(encoders.NatureCNN, layer_norm=True),
        vector=functools.partial(encoders.MLP, layer_norm=True),
    )


@gin.configurable(denylist=["task"])
class PQNAgent(ComposedAgent):
    """Q(λ) on rollouts, with no replay and no target network, for Discrete actions.

    It plays `rollout_length` epsilon-greedy steps in each environment, and then learns
    from them (arXiv:2407.04811). See docs/agents/pqn.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        network: The class of the encoder, which should have layer norms to keep learning
            stable. The default is a `DefaultEncoder` with them. `MLP.layer_norm` and
            `NatureCNN.layer_norm` add them to those encoders. The head is linear.
        q_lambda: The λ that mixes n-step returns. At 0, PQN is one-step Q-learning. A
            random action does not cut the return short.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = normalized_encoder,
        core: CoreFactory | None = None,
        initializer: str = "orthogonal",
        gamma: float = 0.99,
        q_lambda: float = 0.65,
        rollout_length: int = 128,
        sequence_length: int | None = None,
        num_epochs: int = 4,
        num_minibatches: int = 1,
        epsilon_start: float = 1.0,
        epsilon_train: float = 0.01,
        epsilon_eval: float = 0.0,
        epsilon_decay_period: int = 100_000,
        normalize_rewards: bool = False,
        optimizer: OptimizerFactory = RAdam,
        learning_rate: schedules.Schedule = 2.5e-4,
        max_grad_norm: float | None = 10.0,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        settings = Settings("PQNAgent", locals())
        super().__init__(settings, PQNNetworks, PQNLearner, EpsilonGreedy)
        self.experience = RolloutExperience(
            self.networks, self.host_rng, self.actor, "q_lambda"
        )
