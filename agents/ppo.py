"""Proximal policy optimisation (arXiv:1707.06347), feed-forward or recurrent."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents import arguments
from tfagents_lite.agents.actor import pick
from tfagents_lite.agents.auxiliary import AuxiliaryFactory, AuxiliaryLosses
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.on_policy import OnPolicyAgent
from tfagents_lite.agents.ppo_learner import Hyperparameters, PPOLearner
from tfagents_lite.agents.rollout_experience import Batching, RolloutExperience
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.networks import encoders, policies, weights
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.policies import CoreFactory
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory


@dataclasses.dataclass
class _LossSchedules:
    clip_range: schedules.Schedule
    entropy_coefficient: schedules.Schedule
    value_clip_range: schedules.Schedule | None


@gin.configurable(denylist=["task"])
class PPOAgent(OnPolicyAgent):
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
        num_minibatches: For each epoch. If it does not divide the number of sequences, the
            remainder, drawn afresh each time, sits that epoch out.
        microbatch_size: At most this many steps go through the network at once.
        clip_range: Of the probability ratio.
        value_clip_range: Of the value's change; None for no clipping.
        target_kl: An update ends after a minibatch whose approximate KL is above this.
        normalize_observations: By running statistics, which change only between rollouts.
        normalize_rewards: By the running deviation of the discounted return.
        value_warmup_rollouts: How many rollouts, at the start, train the value alone.
        deterministic_eval: Whether evaluation takes the likeliest action, or samples.
    """

    adjustable = Agent.adjustable | {
        "clip_range",
        "deterministic_eval",
        "entropy_coefficient",
        "gae_lambda",
        "microbatch_size",
        "num_epochs",
        "num_minibatches",
        "target_kl",
        "value_clip_range",
        "value_coefficient",
    }

    @arguments.checked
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
        super().__init__(
            task,
            optimizer,
            learning_rate,
            max_grad_norm,
            jit_compile,
            jit_compile_actor,
        )
        errors.check_numbers(0, 1, gamma=gamma)  # Here it cannot be a schedule.
        self.gamma = gamma
        self.deterministic_eval = deterministic_eval
        self.update_schedule = UpdateSchedule(
            update_period=rollout_length * task.num_envs
        )
        self._warmup_steps = value_warmup_rollouts * self.update_schedule.update_period
        self._normalize_observations = normalize_observations
        self._loss_schedules = _LossSchedules(
            clip_range, entropy_coefficient, value_clip_range
        )
        self._batching = Batching(
            task.num_envs,
            rollout_length,
            sequence_length or (rollout_length if core else 1),
            num_epochs,
            num_minibatches,
            microbatch_size,
        )

        self._make_network = functools.partial(
            policies.make_actor_critic,
            task.spec,
            functools.partial(policies.Trunk, network, core, hidden_sizes),
            initial_log_std,
            shared_network,
        )
        with weights.seeded(task.seed):
            self.network = self._make_network()
            policy = self.network.policy
            self._auxiliary = AuxiliaryLosses(
                auxiliary_losses,
                task.spec,
                policy.normalizer.normalize,
                policy.trunk.encode,
            )
        self.scaling = Scaling(task.spec, normalize_rewards=normalize_rewards)
        self.parts = self.network.parts | self.scaling.parts
        self.memory_size = self.network.memory_size

        trained = [*self.parts["policy"], *self.parts["value"], *self._auxiliary.layers]
        self.learner = PPOLearner(
            self.network,
            self.make_optimizer(trained),
            self._auxiliary,
            self.rng,
            value_coefficient,
            target_kl,
            normalize_advantages,
        )
        self.experience = RolloutExperience(
            task.spec,
            self._batching,
            {
                # Raw, and not clipped.
                "action": np.zeros((task.num_envs, policy.codec.size), np.float32),
                "log_prob": np.zeros(task.num_envs, np.float32),
            },
            self.memory_size,
            gamma,
            gae_lambda,
            normalize_rewards,
            keeps_next_observation=bool(self._auxiliary),
        )
        self._update = self.compile(self.learner.update)
        self._update_value = self.compile(
            functools.partial(self.learner.update, value_only=True)
        )

    @property
    def evaluation_mode(self) -> Mode:  # type: ignore[override]
        return Mode.DETERMINISTIC if self.deterministic_eval else Mode.SAMPLE

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        output = self.network(observation, first[None], memory)
        raw = pick(output.distribution, rng, mode)
        if mode is Mode.TRAIN:
            log_prob = output.distribution.log_prob(raw)
            extras = {"action": raw, "log_prob": log_prob, "value": output.value}
        else:
            extras = {
                "probabilities": output.distribution.probabilities(),
                "value": self.scaling.in_reward_units(output.value),
            }
        return Choice(self.network.policy.codec.decode(raw), output.memory, extras)

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        fresh = [] if "value" in saved else ["value"]
        weights.restore({k: v for k, v in self.parts.items() if k not in fresh}, saved)
        return fresh

    def _value(
        self, stack: specs.Nest, first: tf.Tensor, memory: tf.Tensor
    ) -> tf.Tensor:
        return self.network(stack, first[None], memory).value

    def _learn(self) -> None:
        sequences = self.experience.take()
        scheduled = {
            name: self.schedule_value(schedule)
            for name, schedule in vars(self._loss_schedules).items()
            if schedule is not None
        }
        hyperparameters = Hyperparameters(self.learning_rate, **scheduled)
        order = self._batching.shuffle(self.host_rng)
        warming_up = self.steps <= self._warmup_steps
        update = self._update_value if warming_up else self._update
        self.record(update(sequences, order, hyperparameters))
        self.record({"explained_variance": sequences.explained_variance()})
        if self.steps == self._warmup_steps:
            # Adam corrects for its count of updates. The policy has had none of them.
            self.learner.optimizer.reset()
        if self._normalize_observations and not warming_up:
            # After the update, which must use the statistics that the actor used.
            observations = self.experience.rollout["observation"]
            self.network.policy.normalizer.update(
                specs.map_nest(np.concatenate, observations)
            )

    def _fresh_parts(self) -> Parts:
        return self._make_network().parts

    def _parts_with_settings(self) -> tuple[list[Any], list[Any]]:
        on_host, in_graph = super()._parts_with_settings()
        on_host += [self._loss_schedules, self._batching, self.experience]
        return on_host, [*in_graph, self.learner]
