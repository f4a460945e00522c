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
    """Deep Q-learning, for Discrete actions.

    C51, Rainbow, IQN, R2D2 and the rest of the family are presets of this class. See
    docs/agents/dqn.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        value: The class that represents an action's value, with its own head, target and
            loss. It may be `@ScalarValue`, `@CategoricalValue`, `@QuantileValue`,
            `@ImplicitQuantileValue` or a `Value` of your own.
        hidden_sizes: The widths of the head's ReLU layers, which follow the encoder and
            any core.
        double_dqn: Whether the online network chooses the next action, which the target
            network then values.
        dueling: Whether the head gives the state's value and the actions' advantages
            separately.
        separate_streams: With `dueling`, whether the value and the advantages each have
            hidden layers of their own.
        renormalize_features: Whether each sample's features are rescaled to lie in [0,
            1], as in SPR and BBF.
        noisy: Whether the head's layers are `NoisyDense`, whose noise explores. Epsilon
            is then 0 in training, and the noise is off in evaluation.
        munchausen: With `@Munchausen()`, the targets are soft and the reward gets
            Munchausen's bonus. With None, the targets take the best next action.
        cql_alpha: The weight of CQL's penalty, as a number or a schedule. The penalty
            lowers the values of actions that the batch does not show. With None, there is
            no penalty. It cannot be used with a `core`.
        rescale_values: Whether the head learns roughly the square root of large values,
            as in R2D2, so that rewards need no clipping. A categorical support is then on
            that scale.
        resets: With `@PeriodicResets()`, the network's weights are reset at intervals, as
            in BBF. With None, they never are.
        act_with_target: Whether the target network chooses the actions, both in training
            and after it.
        sequence_length: With a `core`, the agent learns from sequences of this many
            steps, and gradients flow back through them.
        sequence_period: With a `core`, how many steps lie between the starts of an
            episode's sequences. With None it is `sequence_length`, so sequences do not
            overlap.
        burn_in: With a `core`, how many steps before each sequence are replayed only to
            bring its stored memory up to date.
        reads_previous: Whether the `core` also takes the previous action, and the
            previous reward clipped to [-1, 1].
        priority: What a step's priority is under prioritized replay: its `'loss'`, or its
            absolute `'td_error'`.
        epsilon_schedule: Epsilon as a number, or as a schedule of the steps since the
            warm-up. It replaces the linear fall, and applies even with `noisy`. With
            None, epsilon falls to `epsilon_train`.
        epsilon_spread: Gives each environment its own epsilon, as in Ape-X. Environment i
            of N, counted from 0, has epsilon to the power of
            `1 + epsilon_spread * i / (N - 1)`.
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
        """Returns each action's value `[B, A]`, with no noise and no mask.

        `observation` is a batch. If `stack_size` is above 1, give stacks, such as
        `agent.actor.stacker.stack`. An agent with a `core` refuses this call.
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
