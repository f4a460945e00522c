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
    """Periods count agent steps, summed over environments, and 0 turns one off.

    Attributes:
        agent: Makes the agent from a `Task`.
        steps: When to stop. A run can overshoot by less than `num_envs`.
        keep_weights_period: Between copies of the weights that are never deleted.
        eval_episodes: For each evaluation; 0 turns evaluation off.
        eval_num_envs: How many of those are played at once.
        eval_max_steps: An evaluation episode is cut off after this many steps.
        info_keys: Values from the environment's `info` whose means are logged.
        best_by: The column of evaluations.csv that picks the best weights. With '-'
            before it, lower is better. By default, any validation loss, or the return.
        warm_start: A run folder whose weights a new run starts from.
        warm_start_checkpoint: Which of them: 'last', 'best' or a step.
        warm_start_parts: None for all of them, or ['encoder'].
        warm_start_updates: If they do not fit, the updates in which an agent with a dataset
            imitates that policy.
        debug: Runs eagerly, with environments in this process and full tracebacks.
        make_env: Makes a batch of environments.
        overlap: Whether acting, stepping and sampling go on while the device learns from
            replay. The actor then lags one round of updates behind.
        device: 'auto', 'cpu' or 'gpu'. The last is refused if there is none.
        frames_on_device: Whether frames stay there, so that batches only name them. With
            None they do on a GPU, if they are of 1 KB or more and fit. The run is the same.
        repeatable: Whether a GPU adds in a fixed order, so that one seed is one run.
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
