"""The agents and their parts. Importing this module makes all of them known to gin.

These settings mean the same in every agent that takes them, and each agent has its own
defaults. Where an agent describes a setting of the same name itself, that description
holds.

A step is one action in one environment. Counts of steps are summed over environments, so
`Runner.num_envs` changes neither the updates for each step nor the target's period. A
schedule is a `LinearSchedule`, an `ExponentialSchedule` or any function of the step (not
of the share of the run that has passed).

The first group builds the networks.

Args:
    task: The `Task`, which holds the spaces, the seed and the length of the run. The
        runner gives it, and gin cannot bind it.
    network: The class of the encoder, which turns an observation into features. It may be
        `@DefaultEncoder`, `@MLP`, `@NatureCNN`, `@ImpalaCNN`, `@GridCNN` or any Keras
        layer. Each of an agent's networks makes an encoder of its own, unless the agent
        has `shared_network` on.
    core: The class of a recurrent core, which follows the encoder and gives the agent
        memory. It may be `@LSTMCore`, `@LayerNormLSTMCore`, `@GRUCore`, a `Core` of your
        own or a Keras RNN cell. With None, the network is feed-forward.
    initializer: How the weights of the Q-network's head are first drawn: `'glorot'`,
        `'rainbow'`, `'fan_in'` or `'orthogonal'`. The encoder has an `initializer` of its
        own, with the same choices.
    initial_log_std: The logarithm of the policy's first standard deviation for Box
        actions, in units where their bounds are -1 and 1.
    auxiliary_losses: A list of `AuxiliaryLoss` classes, each of which adds a loss on the
        encoder's features or a bonus to the reward. PPO applies them to the policy's
        encoder. SAC and TD3 need `shared_network` for them, and DQN cannot use them with
        a `core`.
    augmentation: Whether the images in each batch are shifted and brightened at random,
        as in DrQ.
    normalize_observations: Whether each element of a Box observation is standardised by
        its running mean and deviation, and clipped to ±10. Images and grids are left
        alone. The statistics are saved with the weights and are frozen in evaluation. In
        PPO they change only between rollouts. See
        docs/how-to/environments.md#normalisation.
    normalize_rewards: Whether rewards are divided by a running scale, so that their units
        do not matter. PPO and PQN divide by the deviation of the discounted return. The
        other agents divide by the root mean square of the rewards that are not 0. Logged
        returns and Q-values stay in the task's units.

These settings control how an update is made.

Args:
    gamma: The discount for each step. DQN, SAC, TD3 and IQL also take a schedule. Its
        present value applies to all of the stored steps as they are read, and is logged.
    optimizer: The class of the optimiser. It may be `@FusedAdam`, `@RAdam`,
        `@CenteredRMSprop`, or Keras's `@Adam`, `@AdamW`, `@Adadelta`, `@Adagrad`,
        `@Lion`, `@Nadam`, `@RMSprop` or `@SGD`. Keras's `use_ema` is refused unless
        `ema_overwrite_frequency` is set too.
    learning_rate: The learning rate of all the agent's optimisers, as a number or a
        schedule. Set it here, because a rate that is given to the optimiser itself is
        refused.
    max_grad_norm: The global norm that the gradients are clipped to. With None, they are
        not clipped.
    jit_compile: Whether XLA compiles the update. With None, the device and the kind of
        update decide. See docs/how-to/speed.md#xla.
    jit_compile_actor: Whether XLA compiles the choice of actions.

These settings are for the agents that learn from a replay or a dataset.

Args:
    batch_size: How many transitions each update learns from. If DQN has a `core`, it
        counts sequences.
    update_horizon: The n of n-step returns, as a number or a schedule, which is rounded.
        Its present value applies to all of the stored steps as they are read, and a
        schedule's value is logged.
    min_replay_history: How many steps are stored before learning starts. In this warm-up,
        DQN keeps its first epsilon. SAC and TD3 take uniformly random actions in it,
        unless the run has a warm start.
    update_period: How many steps pass between rounds of updates.
    updates_per_period: How many updates each round makes.
    target_update_period: How many steps pass between moves of the target networks. With
        None, they move after every update, or in SAC and TD3 after every update of the
        actor.
    target_update_tau: How far the target networks move towards the online ones each time.
        A value of 1 copies the weights, and a smaller value gives a soft update.
    replay_scheme: How steps are drawn: `'uniform'`, or `'prioritized'` for a
        `PrioritizedSampler`.
    replay_capacity: How many frames the replay holds, over all environments. Each step
        takes one frame, and each episode's last observation takes one more.
    replay: The class of the replay: `ReplayBuffer` or a subclass of it. A subclass cannot
        be used with a `core`, a `dataset` or `hindsight`.
    hindsight: With `@Hindsight()`, sampled steps are given goals that their episodes
        reached. With None, they keep their own. See docs/how-to/goals.md.
    dataset: Logged episodes to learn from, which `--dataset` sets. They may be a table,
        arrays, another run's folder or a Minari dataset. Only `BCAgent` can do without
        their rewards. With None, DQN, SAC and TD3 learn from their own steps alone. See
        docs/how-to/datasets.md.
    dataset_fraction: The share of each batch that comes from the `dataset`, if there is
        one. At 1 the agent is offline: a step is one update, there is no replay, and an
        environment only evaluates.

These settings are for PPO and PQN, which learn from rollouts.

Args:
    rollout_length: How many steps *each* environment plays between updates.
    sequence_length: How many steps the gradients of a recurrent core flow back through.
        It must divide `rollout_length`. With None, a sequence is the whole rollout, or a
        single step if there is no `core`.
    num_epochs: How many passes an update makes over its rollout.
    num_minibatches: How many minibatches each epoch is split into. A minibatch holds
        whole sequences. If the sequences do not divide evenly, a few are left out of each
        epoch, chosen at random.

These settings control exploration and evaluation. Epsilon is the chance of a uniformly
random legal action.

Args:
    epsilon_start: The first epsilon, which DQN keeps through its warm-up. With None it is
        1, or `epsilon_train` after a warm start.
    epsilon_train: The epsilon that training ends with.
    epsilon_decay_period: Over how many steps epsilon falls linearly from `epsilon_start`
        to `epsilon_train`. In DQN, the fall starts after `min_replay_history`.
    epsilon_eval: The epsilon in a run's evaluations, in `eval`, `play` and `record`, and
        in an export's model `sample`. A policy from `load` is greedy by default.
    deterministic_eval: Whether evaluation takes the policy's likeliest action. With
        False, it samples the policy.

These settings are for SAC and TD3, which have an actor and several critics.

Args:
    hidden_sizes: The widths of the ReLU layers after the encoder, in the actor and by
        default in each critic. A critic's layers also take the action.
    critic_sizes: The widths of the critics' ReLU layers. With None, they are
        `hidden_sizes`.
    num_critics: How many critics there are.
    value: The class that says what the critics' outputs stand for. With `@CriticValue`,
        each critic gives one number, and the lowest counts. With `@TruncatedQuantiles`,
        each gives quantiles, as in TQC.
    target_networks: Whether targets come from slow copies of the networks. With False, as
        in CrossQ, the critics value a batch and its next steps in one pass.
    normalization: The class of a layer, such as `@BatchRenorm`, to put before each dense
        layer of the actor and the critics. With None, there is no such layer.
    shared_network: Whether the actor and the critics read one encoder, which only the
        critics and any `auxiliary_losses` train.
    projection_size: With `shared_network`, the actor and each critic first map the shared
        features onto this many, with a layer norm and tanh. With None, they read the
        features as they are.
    policy_delay: How many updates of the critics there are for each update of the actor.
    action_noise: The standard deviation of Gaussian noise that is added to actions in
        training, as a number or a schedule. It is in units where the actions' bounds are
        -1 and 1.
"""

from tfagents_lite import startup

startup.import_tensorflow()

from tfagents_lite.agents.acting.actor import Choice, Mode
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.bc import BCAgent
from tfagents_lite.agents.continuous.sac import SACAgent
from tfagents_lite.agents.continuous.td3 import TD3Agent
from tfagents_lite.agents.continuous.values import CriticValue, TruncatedQuantiles
from tfagents_lite.agents.dqn.agent import DQNAgent
from tfagents_lite.agents.dqn.learner import Munchausen
from tfagents_lite.agents.dqn.values import (
    CategoricalValue,
    ImplicitQuantileValue,
    QuantileValue,
    ScalarValue,
    Value,
)
from tfagents_lite.agents.fitted_q import FittedQ
from tfagents_lite.agents.iql import IQLAgent
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from tfagents_lite.agents.learning.resets import PeriodicResets
from tfagents_lite.agents.learning.self_prediction import SelfPrediction
from tfagents_lite.agents.ppo.agent import PPOAgent
from tfagents_lite.agents.pqn import PQNAgent

__all__ = [
    "Agent",
    "AuxiliaryBatch",
    "AuxiliaryLoss",
    "BCAgent",
    "CategoricalValue",
    "Choice",
    "CriticValue",
    "DQNAgent",
    "FittedQ",
    "IQLAgent",
    "ImplicitQuantileValue",
    "Mode",
    "Munchausen",
    "PPOAgent",
    "PQNAgent",
    "PeriodicResets",
    "QuantileValue",
    "SACAgent",
    "ScalarValue",
    "SelfPrediction",
    "TD3Agent",
    "TruncatedQuantiles",
    "Value",
]
