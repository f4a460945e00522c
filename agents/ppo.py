"""Proximal policy optimisation (arXiv:1707.06347), feed-forward or recurrent."""

from collections.abc import Mapping, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, losses, schedules, specs
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.ppo_learner import Batching, Knobs, PPOLearner, Sequences
from tfagents_lite.agents.rollout import RewardScaler, Rollout
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.policies import (
    ActorCritic,
    CoreFactory,
    PolicyNetwork,
    Trunk,
)
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory


@gin.configurable(denylist=["task"])
class PPOAgent(Agent):
    """Collects `rollout_length` steps from each environment, then learns from them.

    Args:
        network: Makes the encoder.
        core: Makes the recurrent core that follows it; None for a feed-forward policy.
        hidden_sizes: ReLU layers after the core.
        shared_network: Whether value and policy share all of that, or each has its own.
        initial_log_std: Of Box actions, in units where their bounds are -1 and 1.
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

    def __init__(
        self,
        task: specs.Task,
        *,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        core: CoreFactory | None = None,
        hidden_sizes: Sequence[int] = (),
        shared_network: bool = False,
        initial_log_std: float = 0.0,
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
        errors.check_numbers(0, 1, gamma=gamma, gae_lambda=gae_lambda)
        errors.check_integers(0, value_warmup_rollouts=value_warmup_rollouts)
        errors.check_booleans(
            shared_network=shared_network,
            normalize_advantages=normalize_advantages,
            normalize_observations=normalize_observations,
            normalize_rewards=normalize_rewards,
            deterministic_eval=deterministic_eval,
        )
        self._schedules = {
            "clip_range": clip_range,
            "entropy_coefficient": entropy_coefficient,
            **(
                {}
                if value_clip_range is None
                else {"value_clip_range": value_clip_range}
            ),
        }
        schedules.check(**self._schedules)
        if sequence_length is None:
            sequence_length = rollout_length if core else 1
        self._batching = Batching(
            task.num_envs,
            rollout_length,
            sequence_length,
            num_epochs,
            num_minibatches,
            microbatch_size,
        )
        self.schedule.update_period = rollout_length * task.num_envs
        self.gamma, self._gae_lambda = gamma, gae_lambda
        self._normalize_observations = normalize_observations
        self._reward_scaler = (
            RewardScaler(task.num_envs, gamma) if normalize_rewards else None
        )
        self._warmup_steps = value_warmup_rollouts * rollout_length * task.num_envs
        self.evaluation_mode = Mode.DETERMINISTIC if deterministic_eval else Mode.SAMPLE

        policy = PolicyNetwork(
            self.spec, Trunk(network, core, hidden_sizes), initial_log_std
        )
        value_trunk = None if shared_network else Trunk(network, core, hidden_sizes)
        self.network = ActorCritic(policy, value_trunk)
        self.memory_size, self.parts = self.network.memory_size, self.network.parts
        self.build_policy()
        self._descent = self.descent([*self.parts["policy"], *self.parts["value"]])
        self.learner = self.compile(
            PPOLearner(
                self.network,
                self._descent,
                self._batching,
                value_coefficient,
                target_kl,
                normalize_advantages,
            )
        )
        self._next_value = self.compile_actor(self._value_of)

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        distribution, value, following = self.network(observation, first[None], memory)
        raw = (
            distribution.mode()
            if mode is Mode.DETERMINISTIC
            else distribution.sample(rng)
        )
        extras = None
        if mode is Mode.TRAIN:
            extras = (raw, distribution.log_prob(raw), value, memory)
        return Choice(self.network.policy.codec.decode(raw), following, extras)

    @property
    def experience_bytes(self) -> int:
        frame = sum(leaf.nbytes for leaf in specs.leaves(self.spec.blank_stack()))
        copies = 3  # Ours, the learner's and TensorFlow's.
        return copies * self._batching.rollout_length * self.task.num_envs * frame

    def prepare(self) -> None:
        super().prepare()
        batching = self._batching
        shape = (batching.rollout_length, batching.num_envs)
        errors.check_memory(
            f"A rollout of {shape[0] * shape[1]:,} steps",
            self.experience_bytes,
            "Lower rollout_length or num_envs.",
        )
        size = self.network.policy.codec.size
        self.rollout = Rollout(
            self.spec, shape, batching.sequence_length, size, self.memory_size
        )
        self._last_frame = specs.zeros(self.spec.observation_space, batching.num_envs)
        self._fresh_optimizer = [v.numpy() for v in self._descent.optimizer.variables]
        if not self._warmup_steps:
            self._fresh_optimizer.clear()

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        rollout, t = self.rollout, self.rollout.size
        action = self.actor.act(observation, first)
        stacks = specs.leaves(self.actor.stacker.stack)
        for stored, stack in zip(specs.leaves(rollout.observation), stacks):
            stored[t] = stack
        rollout.action[t], rollout.log_prob[t], rollout.value[t], memory = (
            self.actor.extras
        )
        sequence, offset = divmod(t, self._batching.sequence_length)
        if not offset:
            rollout.memory[sequence] = memory
        return action

    def observe(self, step: specs.Step) -> None:
        rollout, t = self.rollout, self.rollout.size
        rollout.first[t], rollout.reward[t] = step.first, step.reward
        rollout.terminated[t], rollout.truncated[t] = step.terminated, step.truncated
        rollout.size += 1
        self.steps += len(step.first)
        self._last_frame = step.next_observation
        full = rollout.size == self._batching.rollout_length
        if full or step.truncated.any():
            rollout.last_value[t] = self._value_of_last_frame()
        if full:
            self._learn()

    def truncate(self, lost: np.ndarray) -> None:
        rollout, t = self.rollout, self.rollout.size - 1
        if rollout.size:
            rollout.truncated[t] |= lost & ~rollout.terminated[t]
            rollout.last_value[t] = self._value_of_last_frame()

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        fresh = [] if "value" in saved else ["value"]
        weights.restore({k: v for k, v in self.parts.items() if k not in fresh}, saved)
        return fresh

    def state(self) -> dict[str, Any]:
        return {
            **super().state(),
            "rollout": self.rollout.state(),
            "last_frame": specs.leaves(self._last_frame),
            "reward_scaler": self._reward_scaler and self._reward_scaler.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.rollout.restore(state["rollout"])
        self._last_frame = specs.from_leaves(self._last_frame, state["last_frame"])
        if self._reward_scaler:
            self._reward_scaler.restore(state["reward_scaler"])

    def _value_of_last_frame(self) -> np.ndarray:
        """Continues each episode's stack and memory by one frame, and changes neither."""
        same_episode = np.zeros(self.task.num_envs, bool)
        return self._next_value(self.actor.stacker.peek(self._last_frame, same_episode))

    def _value_of(self, stack: specs.Nest) -> tf.Tensor:
        first = tf.zeros([1, self.task.num_envs], tf.bool)
        return self.network(stack, first, self.actor.memory.read_value())[1]

    def _learn(self) -> None:
        rollout, reward = self.rollout, self.rollout.reward
        if self._reward_scaler:
            reward = self._reward_scaler.scale(reward, rollout.first)
        following = np.concatenate([rollout.value[1:], rollout.last_value[-1:]])
        advantage = losses.generalized_advantages(
            reward,
            rollout.value,
            np.where(rollout.truncated, rollout.last_value, following),
            rollout.terminated,
            rollout.truncated,
            self.gamma,
            self._gae_lambda,
        )
        steps = (rollout.observation, rollout.first, rollout.action, rollout.log_prob)
        cut = specs.map_nest(rollout.sequences, (*steps, rollout.value, advantage))
        memory = rollout.memory.reshape(self._batching.num_sequences, self.memory_size)
        sequences = Sequences._make((*cut, memory))
        warming_up = self.steps <= self._warmup_steps
        knobs = Knobs(
            learning_rate=self.learning_rate,
            value_only=np.bool_(warming_up) if self._warmup_steps else None,
            **{name: self.now(schedule) for name, schedule in self._schedules.items()},
        )
        metrics = self.learner(sequences, self._batching.shuffle(self.host_rng), knobs)
        spread = np.var(rollout.value + advantage)
        explained = 1 - np.var(advantage) / spread if spread else 0.0
        self.record({**metrics, "explained_variance": explained})
        if self.steps == self._warmup_steps:
            # Adam has counted steps on which the policy had no gradient, and would leap.
            for variable, value in zip(
                self._descent.optimizer.variables, self._fresh_optimizer
            ):
                variable.assign(value)
        if self._normalize_observations and not warming_up:
            # Only now, so that the rollout was learnt with the statistics it was played with.
            flat = specs.map_nest(
                lambda x: x.reshape(-1, *x.shape[2:]), rollout.observation
            )
            self.network.policy.normalizer.update(flat)
        rollout.size = 0
