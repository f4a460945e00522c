"""Declares each setting once: its rule, when it may change, and what depends on it."""

import enum
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfagents_lite.settings import rules
from tfagents_lite.settings.rules import (
    boolean,
    count,
    count_or_zero,
    factory,
    fraction,
    non_negative,
    or_none,
    or_schedule,
    positive,
    schedule,
)


class Change(enum.Enum):
    """When a setting may take another value, in a run that has started."""

    NEVER = enum.auto()
    ON_RESUME = enum.auto()
    ANY_STEP = enum.auto()  # By `set` too.
    RECOMPILING = enum.auto()  # Likewise, but the graphs hold it, and are traced again.


class Shapes(enum.Enum):
    """Which results depend on a setting."""

    LEARNING = enum.auto()
    EVALUATION = enum.auto()
    NOTHING = enum.auto()  # Or it tells runs apart by itself, as the seed does.


class Need(enum.IntEnum):
    """The least that a command must do for a setting to matter."""

    ACT = enum.auto()  # Build the policy.
    PLAY = enum.auto()  # Make its environments too.
    TRAIN = enum.auto()


class Setting(NamedTuple):
    rule: rules.Rule | None = None  # With None, the part that takes it checks it.
    change: Change = Change.NEVER
    shapes: Shapes = Shapes.LEARNING
    need: Need = Need.TRAIN


NEVER, ON_RESUME, ANY_STEP, RECOMPILING = Change
LEARNING, EVALUATION, NOTHING = Shapes
ACT, PLAY, TRAIN = Need
UNDECLARED = Setting(need=ACT)

EVALUATION_SCOPE = "eval"
_AGENT_CLASSES = (
    "BCAgent",
    "DQNAgent",
    "IQLAgent",
    "PPOAgent",
    "PQNAgent",
    "SACAgent",
    "TD3Agent",
)

AGENTS = {
    "act_with_target": Setting(boolean, need=ACT),
    "action_noise": Setting(schedule, RECOMPILING),
    "actor_learning_rate": Setting(or_none(schedule), ANY_STEP),
    "augmentation": Setting(boolean),
    "auxiliary_losses": Setting(rules.list_of(factory)),
    "batch_size": Setting(count, ANY_STEP),
    "BCAgent.batch_size": Setting(count),
    "bc_alpha": Setting(or_none(schedule), ANY_STEP),
    "burn_in": Setting(count_or_zero),
    "clip_range": Setting(schedule, ANY_STEP),
    "core": Setting(or_none(factory), need=ACT),
    "cql_alpha": Setting(or_none(schedule), ANY_STEP),
    "critic_sizes": Setting(need=ACT),
    "dataset": Setting(None, ON_RESUME),  # Its place may change, but not its data.
    "dataset_fraction": Setting(fraction),
    "deterministic_eval": Setting(boolean, ANY_STEP, EVALUATION, need=ACT),
    "double_dqn": Setting(boolean),
    "dueling": Setting(boolean, need=ACT),
    "entropy_coefficient": Setting(schedule, ANY_STEP),
    "epsilon_decay_period": Setting(count, ANY_STEP),
    "epsilon_eval": Setting(fraction, ANY_STEP, EVALUATION, need=ACT),
    "epsilon_schedule": Setting(or_none(or_schedule(fraction, 0, 1)), ANY_STEP),
    "epsilon_spread": Setting(non_negative),
    "epsilon_start": Setting(or_none(fraction), ANY_STEP),
    "epsilon_train": Setting(fraction, ANY_STEP),
    "expectile": Setting(rules.between(0.01, 0.999)),
    "gae_lambda": Setting(fraction, ANY_STEP),
    "gamma": Setting(or_schedule(fraction, 0, 1)),
    "PPOAgent.gamma": Setting(fraction),
    "PQNAgent.gamma": Setting(fraction),
    "hidden_sizes": Setting(need=ACT),
    "hindsight": Setting(or_none(rules.instance)),
    "initial_log_std": Setting(),
    "initializer": Setting(),
    "initial_temperature": Setting(positive),
    "inverse_temperature": Setting(non_negative),
    "jit_compile": Setting(or_none(boolean), RECOMPILING, NOTHING),
    "jit_compile_actor": Setting(boolean, RECOMPILING, NOTHING, need=ACT),
    "learning_rate": Setting(schedule, ANY_STEP),
    "max_grad_norm": Setting(or_none(positive), RECOMPILING),
    "microbatch_size": Setting(or_none(count), ANY_STEP),
    "min_replay_history": Setting(count_or_zero, ANY_STEP),
    "munchausen": Setting(or_none(rules.instance)),
    "network": Setting(factory, need=ACT),
    "noisy": Setting(boolean, need=ACT),
    "normalization": Setting(or_none(factory), need=ACT),
    "normalize_advantages": Setting(boolean),
    "normalize_observations": Setting(boolean, need=ACT),
    "normalize_rewards": Setting(boolean, need=ACT),
    "num_critics": Setting(count, need=ACT),
    "num_epochs": Setting(count, ANY_STEP),
    "num_minibatches": Setting(count, ANY_STEP),
    "optimizer": Setting(factory),
    "policy_delay": Setting(count),
    "priority": Setting(rules.one_of("loss", "td_error")),
    "projection_size": Setting(or_none(count), need=ACT),
    "q_lambda": Setting(fraction),
    "reads_previous": Setting(boolean, need=ACT),
    "renormalize_features": Setting(boolean, need=ACT),
    "replay": Setting(factory),
    "replay_capacity": Setting(count),
    "replay_scheme": Setting(rules.replay_scheme),
    "rescale_values": Setting(boolean, need=ACT),
    "resets": Setting(or_none(rules.instance)),
    "rollout_length": Setting(count),
    "separate_streams": Setting(boolean, need=ACT),
    "sequence_length": Setting(count),
    "PPOAgent.sequence_length": Setting(or_none(count)),
    "PQNAgent.sequence_length": Setting(or_none(count)),
    "sequence_period": Setting(or_none(count)),
    "shared_network": Setting(boolean, need=ACT),
    "smoothed_actor": Setting(boolean),
    "target_actor": Setting(boolean),
    "target_entropy": Setting(or_none(rules.between(-math.inf))),
    "target_kl": Setting(or_none(positive), RECOMPILING),
    "target_networks": Setting(boolean),
    "target_noise": Setting(schedule),
    "target_noise_clip": Setting(non_negative),
    "target_update_period": Setting(or_none(count), RECOMPILING),
    "target_update_tau": Setting(rules.between(1e-9, 1), RECOMPILING),
    "update_horizon": Setting(or_schedule(count, 1), ANY_STEP),
    "update_period": Setting(count, ANY_STEP),
    "updates_per_period": Setting(count, ANY_STEP),
    "validation_fraction": Setting(rules.between(0, 0.9)),
    "value": Setting(factory, need=ACT),
    "value_clip_range": Setting(or_none(schedule), ANY_STEP),
    "value_coefficient": Setting(non_negative, RECOMPILING),
    "value_warmup_rollouts": Setting(count_or_zero),
}
"""The agents' arguments. A name means the same in all, unless an agent is named with it."""

OTHERS = {
    "Columns.action_space": Setting(),
    "GridCNN.initializer": Setting(),
    "Hindsight.*": Setting(),
    "ImpalaCNN.initializer": Setting(),
    "ImplicitQuantileValue.kappa": Setting(),
    "ImplicitQuantileValue.num_tau_prime_samples": Setting(),
    "ImplicitQuantileValue.num_tau_samples": Setting(),
    "LinearSchedule.*": Setting(None, ON_RESUME, need=ACT),
    "make_env.*": Setting(need=PLAY),
    "make_env.env": Setting(None, NEVER, NOTHING, need=PLAY),
    "make_env.num_workers": Setting(None, ON_RESUME, NOTHING, need=PLAY),
    "make_env.ray_address": Setting(None, ON_RESUME, NOTHING, need=PLAY),
    "MLflow.*": Setting(None, ON_RESUME, NOTHING),
    "MLP.initializer": Setting(),
    "NatureCNN.initializer": Setting(),
    "PrioritizedSampler.importance_exponent": Setting(schedule, ANY_STEP),
    "QuantileValue.kappa": Setting(),
    "Runner.agent": Setting(factory, need=ACT),
    "Runner.best_by": Setting(or_none(rules.column), ON_RESUME, NOTHING),
    "Runner.callbacks": Setting(rules.list_of(), ON_RESUME),
    "Runner.checkpoint_period": Setting(count_or_zero, ANY_STEP, NOTHING),
    "Runner.debug": Setting(boolean, ON_RESUME, NOTHING, need=ACT),
    "Runner.device": Setting(
        rules.one_of("auto", "cpu", "gpu"), ON_RESUME, NOTHING, need=PLAY
    ),
    "Runner.eval_episodes": Setting(count_or_zero, ANY_STEP, NOTHING),
    "Runner.eval_max_steps": Setting(count, ON_RESUME, EVALUATION, need=PLAY),
    "Runner.eval_num_envs": Setting(count, ON_RESUME, NOTHING, need=PLAY),
    "Runner.eval_period": Setting(count_or_zero, ANY_STEP, NOTHING),
    "Runner.frames_on_device": Setting(or_none(boolean), ON_RESUME, NOTHING, need=PLAY),
    "Runner.info_keys": Setting(
        rules.list_of(rules.key), ON_RESUME, NOTHING, need=PLAY
    ),
    "Runner.keep_weights_period": Setting(count_or_zero, ANY_STEP, NOTHING),
    "Runner.log_period": Setting(count_or_zero, ANY_STEP, NOTHING),
    "Runner.make_env": Setting(need=PLAY),
    "Runner.num_envs": Setting(count),
    "Runner.overlap": Setting(boolean, ON_RESUME),
    "Runner.repeatable": Setting(boolean, ON_RESUME, NOTHING, need=PLAY),
    "Runner.save_replay": Setting(boolean, ON_RESUME, NOTHING),
    "Runner.seed": Setting(rules.seed, NEVER, NOTHING),
    "Runner.steps": Setting(count, ON_RESUME, NOTHING),
    "Runner.warm_start": Setting(),
    "Runner.warm_start_checkpoint": Setting(),
    "Runner.warm_start_parts": Setting(or_none(rules.only_the_encoder)),
    "Runner.warm_start_updates": Setting(count),
    "ScalarValue.loss_type": Setting(),
    "TruncatedQuantiles.num_dropped": Setting(),
    "WandB.*": Setting(None, ON_RESUME, NOTHING),
}
"""The settings that are not an agent's. A * stands for all arguments of its owner."""


def of_agent(agent: str, name: str) -> Setting:
    return AGENTS.get(f"{agent}.{name}") or AGENTS.get(name, UNDECLARED)


def of(binding: str, settings: Mapping[str, Any] | None = None) -> Setting:
    """Returns the declaration of a name such as 'eval/make_env.kwargs'.

    One that is not declared, such as a user's own, always matters and may never change.

    Args:
        settings: The run's, whose `Runner.agent` may name a class of the user's.
    """
    scope, _, name = binding.rpartition("/")
    owner, _, argument = name.rpartition(".")
    agent = str((settings or {}).get("Runner.agent")).rpartition("/")[2].lstrip("@")
    if owner in (*_AGENT_CLASSES, agent):
        return of_agent(owner, argument)
    declared = OTHERS.get(name) or OTHERS.get(f"{owner}.*", UNDECLARED)
    if scope and name == "make_env.env":  # Only the unscoped one names a run's task.
        declared = declared._replace(shapes=LEARNING)
    if scope.partition("/")[0] == EVALUATION_SCOPE:
        shapes = NOTHING if declared.shapes is NOTHING else EVALUATION
        return declared._replace(change=ON_RESUME, shapes=shapes)
    return declared
