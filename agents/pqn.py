"""PQN (arXiv:2407.04811): Q(lambda) on rollouts, with no replay and no target network."""

import functools
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import devices, errors, losses, schedules, specs
from tfagents_lite.agents import arguments
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.exploration import EpsilonDecay
from tfagents_lite.agents.on_policy import OnPolicyAgent
from tfagents_lite.agents.q_network import QNetwork, count_actions, make_q_networks
from tfagents_lite.agents.rollout_experience import (
    Batching,
    RolloutExperience,
    Sequences,
)
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.agents.values import ScalarValue, Use
from tfagents_lite.loops import mean_over_loop
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.policies import CoreFactory, time_major
from tfagents_lite.networks.q_heads import QHead
from tfagents_lite.optimizers import OptimizerFactory, RAdam


class PQNLearner:
    """Regresses the values of a rollout's actions on their lambda-returns."""

    def __init__(self, network: QNetwork, optimizer: LayerOptimizer) -> None:
        self._network = network
        self._optimizer = optimizer

    def update(
        self, data: Sequences, order: tf.Tensor, learning_rate: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Makes an update for each row of `order` [updates, sequences in each]."""

        def update_on(i: tf.Tensor) -> dict[str, tf.Tensor]:
            rows = tf.gather(order, i)
            minibatch = devices.gather_rows(data, rows)
            return self._minibatch_update(minibatch, learning_rate)

        return mean_over_loop(order.shape[0], update_on)

    def _minibatch_update(
        self, data: Sequences, learning_rate: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        network = self._network
        steps = time_major(data._replace(first=None, memory=None))
        inputs = network.preprocess(steps.observation)
        action = network.to_index(steps.extras["action"])
        with tf.GradientTape() as tape:
            features = network.encode(inputs, training=True)
            features, _ = network.recur(features, tf.transpose(data.first), data.memory)
            q = network.predict(features, Use.ONLINE, None).of(action)[:, 0]
            # With the best action's value for a baseline, GAE plus that is Q(lambda)'s return.
            loss = tf.reduce_mean(
                losses.squared_error(q, steps.value + steps.advantage)
            )
        metrics = self._optimizer.step(tape, loss, learning_rate)
        return metrics | {"mean_q": tf.reduce_mean(q)}


def normalized_encoder() -> encoders.DefaultEncoder:
    """Returns a `DefaultEncoder` with the layer norms that keep PQN stable."""
    return encoders.DefaultEncoder(
        image=functools.partial(encoders.NatureCNN, layer_norm=True),
        vector=functools.partial(encoders.MLP, layer_norm=True),
    )


@gin.configurable(denylist=["task"])
class PQNAgent(OnPolicyAgent):
    """Plays `rollout_length` epsilon-greedy steps in each environment, then learns from them.

    Args:
        network: Makes the encoder, which should have layer norms. The head is linear.
        core: Makes the recurrent core between them; None for a feed-forward network.
        initializer: Of the head.
        q_lambda: Mixes n-step returns: 0 is one-step Q-learning. Exploring cuts no trace.
        sequence_length: With `num_epochs` and `num_minibatches`, as in `PPOAgent`.
        epsilon_train: Where epsilon ends, after falling from 1 over `epsilon_decay_period`.
        normalize_rewards: By the running deviation of the discounted return.
    """

    adjustable = Agent.adjustable | {
        "epsilon_decay_period",
        "epsilon_eval",
        "epsilon_start",
        "epsilon_train",
        "num_epochs",
        "num_minibatches",
    }
    evaluation_mode = Mode.SAMPLE

    @arguments.checked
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
        super().__init__(
            task,
            optimizer,
            learning_rate,
            max_grad_norm,
            jit_compile,
            jit_compile_actor,
        )
        errors.check_numbers(0, 1, gamma=gamma)  # Here it cannot be a schedule.
        num_actions = count_actions("PQNAgent", task.spec)
        self.gamma = gamma
        self.epsilon_eval = epsilon_eval
        self.update_schedule = UpdateSchedule(
            update_period=rollout_length * task.num_envs
        )
        self._epsilon = EpsilonDecay(
            epsilon_train, epsilon_decay_period, epsilon_start=epsilon_start
        )
        self._batching = Batching(
            task.num_envs,
            rollout_length,
            sequence_length or (rollout_length if core else 1),
            num_epochs,
            num_minibatches,
            microbatch_size=None,
        )

        self.scaling = Scaling(task.spec, normalize_rewards=normalize_rewards)
        self._make_networks = functools.partial(
            make_q_networks,
            spec=task.spec,
            value=ScalarValue("mse"),
            make_encoder=network,
            make_head=lambda size: QHead(
                size, num_actions, (), False, False, initializer
            ),
            make_core=core,
            scaling=self.scaling,
        )
        with weights.seeded(task.seed):
            (self.network,) = self._make_networks(1)
        self.parts = {"q": self.network.layers, **self.scaling.parts}
        self.memory_size = self.network.memory_size

        self.learner = PQNLearner(
            self.network, self.make_optimizer(self.network.layers)
        )
        self.experience = RolloutExperience(
            task.spec,
            self._batching,
            {"action": specs.zeros(task.spec.action_space, task.num_envs)},
            self.memory_size,
            gamma,
            q_lambda,
            normalize_rewards,
        )
        self._update = self.compile(self.learner.update)

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        q, memory = self.network.step(observation, first, memory, None)
        action = self.network.to_action(self.network.best_action(q, observation))
        if mode is not Mode.TRAIN:
            return Choice(action, memory, self.network.answers(q, observation))
        return Choice(
            action, memory, {"value": self.network.best_value(q, observation)}
        )

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        self.actor.epsilon = self._epsilon.after(self.steps)
        return super().act(observation, first)

    def metrics(self) -> dict[str, float]:
        return {**super().metrics(), "epsilon": self._epsilon.after(self.steps)}

    def _value(
        self, stack: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tf.Tensor:
        q, _ = self.network.step(stack, first, memory, None)
        return self.network.best_value(q, stack)

    def _learn(self) -> None:
        # There are no microbatches.
        order = self._batching.shuffle(self.host_rng)[:, 0]
        self.record(self._update(self.experience.take(), order, self.learning_rate))

    def _fresh_parts(self) -> Parts:
        return {"q": self._make_networks(1)[0].layers}

    def _parts_with_settings(self) -> tuple[list[Any], list[Any]]:
        on_host, in_graph = super()._parts_with_settings()
        return [*on_host, self._epsilon, self._batching], in_graph
