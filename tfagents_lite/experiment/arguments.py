"""The `Runner`'s arguments."""

import dataclasses
import os
from collections.abc import Callable, Sequence

from tfagents_lite import errors, specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.envs import factory
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment.callbacks import Callback
from tfagents_lite.settings import declarations


@dataclasses.dataclass(eq=False)
class RunnerArguments:
    """The settings of `Runner`.

    Steps and periods count agent steps, summed over environments. A period of 0 turns its
    task off, but a run always logs, evaluates and saves at its end.

    Args:
        agent: The class of the agent: `@DQNAgent`, `@PQNAgent`, `@PPOAgent`, `@SACAgent`,
            `@TD3Agent`, `@IQLAgent`, `@BCAgent` or your own. A run needs one, which its
            preset normally names.
        steps: The length of the run, which `--steps` sets. A run can overshoot it by less
            than `num_envs`. For an offline agent, a step is one update.
        seed: The seed that fixes the whole run, which `--seed` sets.
        num_envs: How many copies of the environment are played at once in training.
        log_period: How many steps pass between rows of `metrics.csv`.
        checkpoint_period: How many steps pass between checkpoints.
        keep_weights_period: How many steps pass between copies of the weights that are
            never deleted. `--checkpoint` takes the step of such a copy.
        save_replay: Whether checkpoints hold the replay. With False, a resumed run starts
            with an empty replay, and refills it to `min_replay_history` before it learns
            again.
        eval_period: How many steps pass between evaluations, which have environments of
            their own. See docs/how-to/evaluation.md.
        eval_episodes: How many episodes each evaluation plays. With 0, none are played.
        eval_num_envs: How many evaluation episodes are played at once.
        eval_max_steps: An evaluation episode is cut off after this many steps.
        info_keys: A list of keys of the environment's `info`, such as `'is_success'` or
            `'costs/total'`. Each gets a column `info/KEY` in the logs of training and of
            evaluation.
        callbacks: A list of `Callback` classes or objects, which watch, change or stop
            the run. `@MLflow` and `@WandB` are ready-made ones.
        warm_start: The folder of another run, or one that `Agent.save` wrote, whose
            weights a new run starts from. With None, the weights start at random. See
            docs/how-to/fine-tuning.md.
        warm_start_checkpoint: Which of that run's weights to take: `'last'`, `'best'` or
            a step.
        warm_start_parts: With None, a warm start loads all the weights. With
            `['encoder']`, it loads only the agent's `network` and its statistics. The
            actions, and even the agent, may then differ.
        warm_start_updates: If the warm start's weights do not fit, DQN, SAC or TD3 with a
            dataset first imitates that policy for this many updates.
        debug: Whether to run eagerly, with the environments in this process and with full
            tracebacks.
        make_env: The function that makes the environments. To change them, bind the
            settings of `make_env` itself.
        best_by: The column of `evaluations.csv` whose highest value picks the `best`
            weights. With `-` before the name, the lowest value does. With None, it is
            `'-validation_loss'` for an agent that has one, and otherwise `'mean_return'`.
        overlap: Whether acting, stepping and sampling go on while the device learns. The
            actor then lags one round of updates behind. Only DQN, SAC and TD3 take it.
            See docs/how-to/speed.md#overlap.
        device: Where the networks run: `'cpu'`, `'gpu'`, or `'auto'` for a GPU if there
            is one. `'gpu'` is refused if there is none.
        frames_on_device: Whether the device keeps a copy of the stored frames, so that
            batches need not carry them. With None, a GPU does so if a step takes 1 KB or
            more and the frames fit. True forces it, even on a CPU, and refuses the run if
            that is impossible. With False, every batch carries its frames. The run is the
            same with each value. See docs/how-to/speed.md#frames-stay-on-the-device.
        repeatable: Whether a GPU adds numbers in a fixed order, so that one seed always
            gives the same run. See docs/how-to/speed.md#one-seed-is-one-run.
    """

    agent: Callable[[specs.Task], Agent] | None = None
    steps: int = 100_000
    seed: int = 0
    num_envs: int = 1
    log_period: int = 1_000
    checkpoint_period: int = 25_000
    keep_weights_period: int = 0
    save_replay: bool = True
    eval_period: int = 25_000
    eval_episodes: int = 10
    eval_num_envs: int = 5
    eval_max_steps: int = 27_000
    info_keys: Sequence[str] = ()
    callbacks: Sequence[Callback] = ()
    warm_start: str | os.PathLike[str] | None = None
    warm_start_checkpoint: str | int = "last"
    debug: bool = False
    make_env: Callable[..., EnvBatch] = factory.make_env
    best_by: str | None = None
    warm_start_parts: Sequence[str] | None = None
    overlap: bool = False
    device: str = "auto"
    frames_on_device: bool | None = None
    repeatable: bool = True
    warm_start_updates: int = 5_000

    def __post_init__(self) -> None:
        if self.agent is None:
            raise errors.UserError(
                "No agent is set. Give a preset, as in --gin_files=dqn_cartpole "
                "(`tfagents-lite presets` lists them), or bind Runner.agent."
            )
        for field in dataclasses.fields(self):
            if rule := declarations.of(f"Runner.{field.name}").rule:
                rule(field.name, getattr(self, field.name))
