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
    """Collects `rollout_length` steps from each environment, then learns from them.

    Args:
        network: Makes the encoder.
        core: Makes the recurrent core that follows it; None for a feed-forward policy.
        hidden_sizes: ReLU layers after the core.
        shared_network: Whether value and policy share all of that, or each has its own.
        initial_log_std: Of Box actions, in units where their bounds are -1 and 1.
        auxiliary_losses: Each makes an `AuxiliaryLoss` on the policy's encoder.
        sequence_length: Steps that gradients flow back through. It must divide the rollout.
            By default the whole rollout, or single steps if there is no core.
        num_minibatches: For each epoch. If the sequences do not divide evenly into
            minibatches, a few are left out of each epoch, chosen at random.
        microbatch_size: At most this many steps go through the network at once.
        clip_range: Of the probability ratio.
        value_clip_range: Of the value's change; None for no clipping.
        target_kl: An update ends after a minibatch whose approximate KL is above this.
        normalize_observations: By running statistics, which change only between rollouts.
        normalize_rewards: By the running deviation of the discounted return.
        value_warmup_rollouts: How many rollouts, at the start, train the value alone.
        deterministic_eval: Whether evaluation takes the likeliest action, or samples.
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
