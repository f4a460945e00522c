"""One agent for the whole DQN family. Rainbow and the rest are presets of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents import arguments
from tfagents_lite.agents.auxiliary import AuxiliaryFactory, AuxiliaryLosses
from tfagents_lite.agents.base import Choice, Mode
from tfagents_lite.agents.dqn_learner import DQNLearner
from tfagents_lite.agents.exploration import EpsilonDecay
from tfagents_lite.agents.off_policy import OffPolicyAgent
from tfagents_lite.agents.q_network import count_actions, make_q_networks
from tfagents_lite.agents.replay_experience import ReplayExperience
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.agents.values import ScalarValue, Use, Value
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.preprocessing import is_image
from tfagents_lite.networks.q_heads import QHead
from tfagents_lite.networks.targets import TargetNetworks
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import ReplayBuffer


@gin.configurable(denylist=["task"])
class DQNAgent(OffPolicyAgent):
    """Deep Q-learning for Discrete actions. Periods count agent steps.

    Args:
        value: Makes the `Value`: scalar, categorical, quantile or implicit-quantile.
        network: Makes the encoder.
        hidden_sizes: The head's ReLU layers, after the encoder.
        initializer: Of the head: 'glorot', 'rainbow', 'fan_in' or 'orthogonal'.
        double_dqn: Whether the online network chooses the next action.
        dueling: Whether the head separates the state's value from advantages.
        noisy: Whether the head's layers are noisy. Epsilon is then 0 in training, and the
            noise is off in evaluation.
        augmentation: Whether training images are shifted and brightened, as in DrQ.
        auxiliary_losses: Each makes an `AuxiliaryLoss` on the encoder.
        gamma: A number or a schedule.
        update_horizon: The n of n-step returns: a number, or a schedule that is rounded.
        min_replay_history: Steps before learning starts and epsilon starts to fall.
        update_period: Steps between runs of `updates_per_period` updates.
        target_update_period: Steps between target updates; None for after every update.
        target_update_tau: How far a target update moves: 1 copies the weights.
        replay_scheme: 'uniform', or 'prioritized' by loss (see `PrioritizedSampler`).
        replay: Makes the replay; it is given the arguments of `ReplayBuffer`.
        epsilon_train: Where epsilon ends, after falling from 1 over `epsilon_decay_period`.
        jit_compile: Whether XLA compiles the update.
        jit_compile_actor: Whether XLA compiles acting.
    """

    adjustable = OffPolicyAgent.adjustable | {
        "epsilon_decay_period",
        "epsilon_eval",
        "epsilon_train",
    }
    evaluation_mode = Mode.SAMPLE

    @arguments.checked
    def __init__(
        self,
        task: specs.Task,
        *,
        value: Callable[[], Value] = ScalarValue,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256,),
        initializer: str = "glorot",
        double_dqn: bool = False,
        dueling: bool = False,
        noisy: bool = False,
        augmentation: bool = False,
        auxiliary_losses: Sequence[AuxiliaryFactory] = (),
        gamma: schedules.Schedule = 0.99,
        update_horizon: schedules.Schedule = 1,
        min_replay_history: int = 20_000,
        update_period: int = 4,
        updates_per_period: int = 1,
        target_update_period: int | None = 8_000,
        target_update_tau: float = 1.0,
        replay_scheme: str = "uniform",
        replay_capacity: int = 1_000_000,
        batch_size: int = 32,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        epsilon_train: float = 0.01,
        epsilon_eval: float = 0.001,
        epsilon_decay_period: int = 250_000,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 6.25e-5,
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
        spec = task.spec
        num_actions = count_actions("DQNAgent", spec)
        if augmentation:
            _check_has_image(spec)
        self.value = _make_value(value)
        self.epsilon_eval = epsilon_eval
        self._noisy = noisy
        self._epsilon = EpsilonDecay(epsilon_train, epsilon_decay_period)

        def make_head(size: int) -> QHead:
            return QHead(size, num_actions, hidden_sizes, dueling, noisy, initializer)

        self._make_networks = functools.partial(
            make_q_networks,
            spec=spec,
            value=self.value,
            make_encoder=network,
            make_head=make_head,
        )
        with weights.seeded(task.seed):
            online, target = self._make_networks(2)
            self._auxiliary = AuxiliaryLosses(
                auxiliary_losses, spec, online.preprocess, online.encode
            )
        self.network = online
        self.parts = {"q": online.layers}
        self.targets = target.layers

        self.learner = DQNLearner(
            online,
            target,
            TargetNetworks(
                target.layers, online.layers, target_update_period, target_update_tau
            ),
            self.make_optimizer([*online.layers, *self._auxiliary.layers]),
            self._auxiliary,
            self.rng,
            double_dqn,
            augmentation,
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
        self._q_values = self.compile_actor(self._q_values_in_graph)

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        noise = rng if mode is Mode.TRAIN else None
        q, memory = self.network.step(observation, first, memory, noise)
        best = self.network.best_action(q, observation)
        return Choice(self.network.to_action(best), memory)

    def q_values(self, observation: specs.Nest) -> np.ndarray:
        """Returns each action's value [B, A], with no noise and no mask.

        `observation` is a batch, stacked on a last axis if `stack_size` is above 1.
        """
        return self._q_values(_as_stacks(self.spec, observation))

    def epsilon(self) -> float:
        if self._noisy:
            return 0.0
        return self._epsilon.after(self.steps - self.update_schedule.min_replay_history)

    def metrics(self) -> dict[str, float]:
        return {**super().metrics(), "epsilon": self.epsilon()}

    def _q_values_in_graph(self, observation: specs.Nest) -> tf.Tensor:
        return self.network(self.network.preprocess(observation), Use.ACT, None).q

    def _fresh_parts(self) -> Parts:
        return {"q": self._make_networks(1)[0].layers}

    def _parts_with_settings(self) -> tuple[list[Any], list[Any]]:
        on_host, in_graph = super()._parts_with_settings()
        return [*on_host, self._epsilon], in_graph


def _check_has_image(spec: specs.EnvSpec) -> None:
    if not any(map(is_image, specs.leaves(specs.nest_of(spec.observation_space)))):
        raise errors.UserError(
            f"augmentation needs an image, and {spec.observation_space} has none."
        )


def _make_value(factory: Callable[[], Value]) -> Value:
    value = factory()
    if not isinstance(value, Value):
        raise errors.UserError(f"DQNAgent.value must make a Value, not {value!r}.")
    return value


def _as_stacks(spec: specs.EnvSpec, observation: specs.Nest) -> specs.Nest:
    """Returns a batch of stacked observations in the space's dtypes, or refuses it."""

    def conform(blank: np.ndarray, rows: Any) -> np.ndarray:
        array = np.asarray(rows, blank.dtype)
        if not array.ndim or array.shape[1:] != blank.shape:
            raise errors.UserError(
                f"Expected a batch of observations, each of shape {blank.shape}, but got "
                f"an array of shape {array.shape}."
            )
        return array

    return specs.map_nest(conform, spec.blank_stack(), observation)
