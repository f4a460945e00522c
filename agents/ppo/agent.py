"""Proximal policy optimisation (arXiv:1707.06347), feed-forward or recurrent."""

from collections.abc import Sequence

import gin

from tfagents_lite import schedules, specs
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.experience.rollout import RolloutExperience
from tfagents_lite.agents.learning.auxiliary import AuxiliaryFactory
from tfagents_lite.agents.ppo.learner import PPOLearner
from tfagents_lite.agents.ppo.networks import PPONetworks
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.keras_cell import CoreFactory
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory


@gin.configurable(module=__package__, denylist=["task"])
class PPOAgent(ComposedAgent):
    """Proximal policy optimisation (arXiv:1707.06347), for every kind of action.

    It plays `rollout_length` steps in each environment, and then learns from them. See
    docs/agents/ppo.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        hidden_sizes: The widths of the ReLU layers that follow the encoder and any core.
        shared_network: Whether the policy and the value share one encoder, core and set
            of hidden layers. With False, each has its own.
        gae_lambda: The λ of generalised advantage estimation. At 0 an advantage looks one
            step ahead, and at 1 it looks to the end of the rollout.
        microbatch_size: At most this many steps go through the network at once, which
            saves memory. The update stays the same. With None, a whole minibatch goes
            through at once.
        clip_range: How far the probability ratio may move from 1 before it is clipped, as
            a number or a schedule.
        value_clip_range: How far the value may move from the rollout's before it is
            clipped, as a number or a schedule. With None, it is not clipped.
        value_coefficient: The weight of the value's loss, which is half the squared
            error.
        entropy_coefficient: The weight of the bonus for the policy's entropy, as a number
            or a schedule.
        target_kl: An update ends early, after any minibatch whose approximate KL
            divergence is above this. With None, every update makes all its epochs.
        normalize_advantages: Whether advantages are standardised over each minibatch.
        value_warmup_rollouts: How many rollouts at the start train only the value. This
            suits a warm start from a clone, which has no value.
    """

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        core: CoreFactory | None = None,
        hidden_sizes: Sequence[int] = (),
        shared_network: bool = False,
        initial_log_std: float = 0.0,
        auxiliary_losses: Sequence[AuxiliaryFactory] = (),
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        rollout_length: int = 128,
        sequence_length: int | None = None,
        num_epochs: int = 4,
        num_minibatches: int = 1,
        microbatch_size: int | None = None,
        clip_range: schedules.Schedule = 0.2,
        value_clip_range: schedules.Schedule | None = None,
        value_coefficient: float = 0.5,
        entropy_coefficient: schedules.Schedule = 0.0,
        target_kl: float | None = None,
        normalize_advantages: bool = True,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        value_warmup_rollouts: int = 0,
        deterministic_eval: bool = True,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 3e-4,
        max_grad_norm: float | None = 0.5,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        settings = Settings("PPOAgent", locals())
        super().__init__(settings, PPONetworks, PPOLearner)
        self.experience = RolloutExperience(
            self.networks, self.host_rng, self.actor, "gae_lambda"
        )
