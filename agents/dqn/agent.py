"""One agent for the whole DQN family. Rainbow and the rest are presets of it."""

from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np

from tfagents_lite import datasets, errors, schedules, specs
from tfagents_lite.agents.acting.exploration import EpsilonGreedy
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.dqn.learner import DQNLearner, Munchausen
from tfagents_lite.agents.dqn.networks import DQNNetworks
from tfagents_lite.agents.dqn.recurrent_learner import RecurrentDQNLearner
from tfagents_lite.agents.dqn.values import ScalarValue, Value
from tfagents_lite.agents.experience.logs import transitions_for
from tfagents_lite.agents.experience.replay import SequenceExperience
from tfagents_lite.agents.learning.auxiliary import AuxiliaryFactory
from tfagents_lite.agents.learning.resets import PeriodicResets
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.keras_cell import CoreFactory
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Hindsight, ReplayBuffer

_SEQUENCE_LENGTH = 40
_EPSILON_TRAIN = 0.01
_EPSILON_DECAY_PERIOD = 250_000


@gin.configurable(module=__package__, denylist=["task"])
class DQNAgent(ComposedAgent):
    """Deep Q-learning for Discrete actions. Periods count agent steps.

    Args:
        value: Makes the `Value`: scalar, categorical, quantile or implicit-quantile.
        network: Makes the encoder.
        core: Makes a recurrent core to follow it. The agent then learns from sequences.
        hidden_sizes: The head's ReLU layers, after the encoder.
        initializer: Of the head: 'glorot', 'rainbow', 'fan_in' or 'orthogonal'.
        double_dqn: Whether the online network chooses the next action.
        dueling: Whether the head separates the state's value from advantages.
        separate_streams: Whether each of those has its own hidden layers.
        renormalize_features: Whether each sample's features are mapped onto [0, 1].
        noisy: Whether the head's layers are noisy. Epsilon is then 0 in training, and the
            noise is off in evaluation.
        augmentation: Whether training images are shifted and brightened, as in DrQ.
        auxiliary_losses: Each makes an `AuxiliaryLoss` on the encoder.
        munchausen: Makes the targets soft, and adds its bonus to the reward.
        cql_alpha: With a number, the weight of CQL's penalty, which lowers the values of
            actions that the batch does not show.
        rescale_values: Whether the head learns about the square root of large values.
        resets: With these, the schedules of n and gamma count updates since the last one.
        act_with_target: Whether the target network acts, in training and after it.
        sequence_length: With a core, the steps of a sequence that are learnt from.
        sequence_period: Steps between the starts of sequences; by default their length.
        burn_in: Steps before a sequence, which only bring the stored memory up to date.
        reads_previous: Whether the core also takes the previous action and reward.
        gamma: A number or a schedule.
        update_horizon: The n of n-step returns: a number, or a schedule that is rounded.
        min_replay_history: Steps before learning starts and epsilon starts to fall.
        update_period: Steps between runs of `updates_per_period` updates.
        target_update_period: Steps between target updates; None for after every update.
        target_update_tau: How far a target update moves: 1 copies the weights.
        replay_scheme: 'uniform', or 'prioritized' (see `PrioritizedSampler`).
        priority: A step's 'loss', or its absolute 'td_error'.
        replay: Makes the replay; it is given the arguments of `ReplayBuffer`.
        hindsight: Gives sampled steps goals that their episodes reached.
        dataset: Logged steps to learn from: see docs/how-to/datasets.md.
        dataset_fraction: Their share of each batch. At 1 the agent is offline: a step is
            one update, there is no replay, and an environment only evaluates.
        epsilon_start: Epsilon in the warm-up; by default 1, or `epsilon_train` after a warm start.
        epsilon_train: Where epsilon ends, after falling from there over `epsilon_decay_period`.
        epsilon_schedule: By the steps since the warm-up, in place of that, even if `noisy`.
        epsilon_spread: The last environment's epsilon is the first's to the power of 1 + this.
        normalize_observations: By the running mean and deviation of each vector's elements.
        normalize_rewards: By their running size. `q_values` are still in the task's units.
        jit_compile: Whether XLA compiles the update; by default where that is quicker.
        jit_compile_actor: Whether XLA compiles acting.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        value: Callable[[], Value] = ScalarValue,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        core: CoreFactory | None = None,
        hidden_sizes: Sequence[int] = (256,),
        initializer: str = "glorot",
        double_dqn: bool = False,
        dueling: bool = False,
        separate_streams: bool = False,
        renormalize_features: bool = False,
        noisy: bool = False,
        augmentation: bool = False,
        auxiliary_losses: Sequence[AuxiliaryFactory] = (),
        munchausen: Munchausen | None = None,
        cql_alpha: schedules.Schedule | None = None,
        rescale_values: bool = False,
        resets: PeriodicResets | None = None,
        act_with_target: bool = False,
        sequence_length: int = _SEQUENCE_LENGTH,
        sequence_period: int | None = None,
        burn_in: int = 0,
        reads_previous: bool = False,
        gamma: schedules.Schedule = 0.99,
        update_horizon: schedules.Schedule = 1,
        min_replay_history: int = 20_000,
        update_period: int = 4,
        updates_per_period: int = 1,
        target_update_period: int | None = 8_000,
        target_update_tau: float = 1.0,
        replay_scheme: str = "uniform",
        priority: str = "loss",
        replay_capacity: int = 1_000_000,
        batch_size: int = 32,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        hindsight: Hindsight | None = None,
        dataset: datasets.Source | None = None,
        dataset_fraction: float = 0.5,
        epsilon_start: float | None = None,
        epsilon_train: float = _EPSILON_TRAIN,
        epsilon_eval: float = 0.001,
        epsilon_decay_period: int = _EPSILON_DECAY_PERIOD,
        epsilon_schedule: schedules.Schedule | None = None,
        epsilon_spread: float = 0.0,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 6.25e-5,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        settings = Settings("DQNAgent", locals())
        learner = RecurrentDQNLearner if core else DQNLearner
        super().__init__(settings, DQNNetworks, learner, EpsilonGreedy)
        self._refuse_unused()
        self.experience = (SequenceExperience if core else transitions_for)(
            self.networks, self.host_rng, self.learner.returns_clock
        )
        self._q_values = self._compile_actor(self.networks.q_values)

    def q_values(self, observation: specs.Nest) -> np.ndarray:
        """Returns each action's value [B, A], with no noise and no mask.

        `observation` is a batch, stacked on a last axis if `stack_size` is above 1.
        """
        if self.memory_size:
            raise errors.UserError(
                "q_values is for an agent with no core: this one's values depend on its memory."
            )
        blank = self.spec.blank_stack()
        return self._q_values(specs.map_nest(_as_batch, blank, observation))

    def _refuse_unused(self) -> None:
        """Refuses a setting that was changed from its default, and would do nothing."""
        settings = self._settings
        if settings.core:
            reason = "with a core, which learns from sequences"
            is_set = {
                "auxiliary_losses": settings.auxiliary_losses,
                "replay": settings.replay is not ReplayBuffer,
                "cql_alpha": settings.cql_alpha is not None,
                "hindsight": settings.hindsight,
                "dataset": settings.dataset is not None,
                "dataset_fraction": self.offline,
            }
        else:
            reason = "without a core, such as @LSTMCore"
            is_set = {
                "reads_previous": settings.reads_previous,
                "burn_in": settings.burn_in,
                "sequence_length": settings.sequence_length != _SEQUENCE_LENGTH,
                "sequence_period": settings.sequence_period,
            }
        for name in filter(is_set.get, is_set):
            raise settings.unused(name, reason)
        if settings.epsilon_start:
            self.exploration.check_used("epsilon_start")
        # The presets with noisy layers include files that set these two.
        if settings.epsilon_schedule is not None:
            if settings.epsilon_train != _EPSILON_TRAIN:
                self.exploration.check_used("epsilon_train")
            if settings.epsilon_decay_period != _EPSILON_DECAY_PERIOD:
                self.exploration.check_used("epsilon_decay_period")


def _as_batch(blank: np.ndarray, rows: Any) -> np.ndarray:
    """Returns `rows` in the dtype of `blank`, or refuses them if they have another shape."""
    array = np.asarray(rows, blank.dtype)
    if not array.ndim or array.shape[1:] != blank.shape:
        raise errors.UserError(
            f"Expected a batch of observations, each of shape {blank.shape}, but got "
            f"an array of shape {array.shape}."
        )
    return array
