"""The one loop that trains every agent."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gin
import keras
import numpy as np

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.base import Agent
from tfagents_lite.envs import factory
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment import checkpoints, evaluation
from tfagents_lite.experiment.callbacks import Callback
from tfagents_lite.experiment.metrics import Reporter
from tfagents_lite.experiment.signals import StopSignals

_log = logging.getLogger(__name__)


@gin.configurable
@dataclasses.dataclass(eq=False)
class Runner:
    """Steps environments, hands each step to the agent, and logs, evaluates and saves.

    Call `build`, `restore`, `run` and `close`, in that order. Periods count agent steps, summed over
    environments, and 0 turns one off. A run always logs, evaluates and saves at its end.

    Attributes:
        agent: Makes the agent from a `Task`.
        steps: When to stop. A run can overshoot by less than `num_envs`.
        keep_weights_period: Between copies of the weights that are never deleted.
        eval_episodes: For each evaluation; 0 turns evaluation off.
        eval_num_envs: How many of those are played at once.
        eval_max_steps: An evaluation episode is cut off after this many steps.
        info_keys: Values from the environment's `info` whose means are logged.
        warm_start: A run folder whose weights a new run starts from.
        warm_start_checkpoint: Which of them: 'last', 'best' or a step.
        debug: Runs eagerly, with environments in this process and full tracebacks.
        make_env: Makes a batch of environments.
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

    def __post_init__(self) -> None:
        if self.agent is None:
            raise errors.UserError(
                "No agent is set. Give a preset, as in --gin_files=dqn_cartpole "
                "(`tfagents-lite presets` lists them), or bind Runner.agent."
            )
        errors.check_factories(agent=self.agent)
        for low, names in (
            (0, ("seed", "log_period", "checkpoint_period", "keep_weights_period")),
            (0, ("eval_period", "eval_episodes")),
            (1, ("steps", "num_envs", "eval_num_envs", "eval_max_steps")),
        ):
            errors.check_integers(low, **{name: getattr(self, name) for name in names})
        errors.check_numbers(0, 2**32 - 1, seed=self.seed)
        errors.check_booleans(save_replay=self.save_replay, debug=self.debug)
        for name in ("info_keys", "callbacks"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise errors.UserError(f"Runner.{name} must be a list, not {value!r}.")
        self.callbacks = [c() if isinstance(c, type) else c for c in self.callbacks]
        for callback in self.callbacks:
            if not any(
                hasattr(callback, n) for n in vars(Callback) if n.startswith("on_")
            ):
                raise errors.UserError(
                    f"Runner.callbacks: {callback!r} is not a Callback."
                )
        self._cleanup = contextlib.ExitStack()
        self.envs: EnvBatch | None = None
        self._eval_envs: EnvBatch | None = None

    def make_agent(self, spec: specs.EnvSpec) -> Agent:
        assert self.agent
        return self.agent(
            specs.Task(spec, self.num_envs, self.steps, self.seed, self.debug)
        )

    def open_envs(self, num_envs: int, **options: Any) -> EnvBatch:
        """Returns environments that `close` will close."""
        envs = self.make_env(num_envs=num_envs, in_process=self.debug, **options)
        self._cleanup.callback(envs.close)
        return envs

    def open_task_envs(self, num_envs: int) -> tuple[EnvBatch | None, specs.EnvSpec]:
        """Returns the environments to train in, which an offline agent may lack."""
        try:
            envs = self.open_envs(num_envs)
        except factory.NoEnvironmentError as error:
            if not getattr(self.agent, "offline", False):
                raise
            _log.info("No --env was given, so no episodes will be played.")
            return None, error.spec
        return envs, envs.spec

    def open_eval_envs(self, episodes: int, **options: Any) -> EnvBatch:
        count = min(episodes, self.eval_num_envs)
        return self.open_envs(count, step_cap=self.eval_max_steps, **options)

    def build(self) -> Agent:
        """Makes the environments and the agent, and writes nothing."""
        if self.debug and keras.config.is_traceback_filtering_enabled():
            keras.config.disable_traceback_filtering()
            self._cleanup.callback(keras.config.enable_traceback_filtering)
        keras.utils.set_random_seed(self.seed)
        self.envs, spec = self.open_task_envs(self.num_envs)
        agent = self._agent = self.make_agent(spec)
        agent.prepare()
        if self.envs and self.eval_episodes:
            self._eval_envs = self.open_eval_envs(self.eval_episodes)
            self._eval_actor = agent.make_actor(
                self._eval_envs.num_envs, agent.evaluation_mode
            )
        if agent.offline:
            self.envs = None
        return agent

    def restore(self, base_dir: Path) -> int:
        """Loads the run in `base_dir`, or starts one. Returns the step that it is at."""
        agent = self._agent
        self._base_dir = base_dir
        self._checkpointer = checkpoints.Checkpointer(base_dir, agent, self.save_replay)
        self._state = self._checkpointer.restore()
        return agent.steps

    def is_complete(self) -> bool:
        """Returns whether the restored run has nothing left to do."""
        return self._state is not None and self._state["done"]["evaluate"] >= self.steps

    def run(self) -> int:
        """Trains until `steps`, a callback's word or a signal. Returns the step reached."""
        agent, state = self._agent, self._state
        if self.envs and not state:
            self.envs.reset(self.seed)
        elif self.envs and state and (lost := self.envs.restore(state["envs"])).any():
            agent.truncate(lost)
            _log.warning(
                "%d open episode(s) could not be put back: they are closed as truncated and "
                "left out of episodes.csv.",
                lost.sum(),
            )
        # The step at which each chore was last done.
        self._done = dict.fromkeys(("log", "evaluate", "keep_weights"), 0)
        self._done |= state["done"] if state else {}
        self._saved = agent.steps
        self._reporter = Reporter(
            self._base_dir,
            agent.steps,
            self.steps,
            self.info_keys,
            self.callbacks,
            state and state["reporter"],
        )
        self._state = None
        with contextlib.closing(self._reporter), StopSignals() as self._signals:
            while self._do_chores():
                if self.envs:
                    agent.observe(
                        self.envs.step(
                            agent.act(self.envs.observation, self.envs.first)
                        )
                    )
                    self._reporter.note_step(agent.steps, self.envs)
                else:
                    agent.update()
                self._reporter.advance(agent.steps)
            if agent.steps < self.steps:
                _log.info(
                    "Stopped and saved at step %d. Run it again to resume.", agent.steps
                )
        return agent.steps

    def close(self) -> None:
        self._cleanup.close()

    def _do_chores(self) -> bool:
        """Does what is due between two steps, and returns whether to go on."""
        step, done = self._agent.steps, self._done
        finished = step >= self.steps

        def due(period: int, last: int, at_end: bool = True) -> bool:
            return bool(schedules.multiples(period, last, step)) or (
                at_end and finished and last < step
            )

        if due(self.log_period, done["log"]):
            self._reporter.note_metrics(step, self._agent.metrics())
            done["log"] = step
        if due(self.eval_period, done["evaluate"]) and self._evaluate():
            done["evaluate"] = step
        if due(self.keep_weights_period, done["keep_weights"], at_end=False):
            self._checkpointer.keep_weights()
            done["keep_weights"] = step
        stopping = bool(self._signals.received or self._reporter.stop_requested)
        if due(self.checkpoint_period, self._saved) or (
            stopping and self._saved < step
        ):
            envs = self.envs and self.envs.state()
            self._checkpointer.save(
                {"done": done, "reporter": self._reporter.state(), "envs": envs}
            )
            self._saved = step
        return not (finished or stopping)

    def _evaluate(self) -> bool:
        """Returns False if a signal cut it short. The resumed run then starts with it."""
        step, result = self._agent.steps, {}
        if self._eval_envs:
            seed = int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0])
            result = evaluation.evaluate(
                self._eval_actor,
                self._eval_envs,
                self.eval_episodes,
                seed,
                lambda: self._signals.received,
            )
            if not result:
                return False
        if result := result | self._agent.validate():
            self._reporter.note_evaluation(step, result)
            loss = result.get("validation_loss")
            self._checkpointer.offer_best(
                result["mean_return"] if loss is None else -loss
            )
        return True

    def load_warm_start(self) -> None:
        """Gives a new run the weights of `warm_start`, if that is set."""
        if not self.warm_start:
            return
        source = Path(self.warm_start).expanduser()
        saved = checkpoints.read_weights(source, self.warm_start_checkpoint)
        fresh = self._agent.warm_start(saved["parts"])
        checkpoints.check_spaces(saved, self._agent.spec, str(source))
        _log.info("Starting from the weights of %s at step %d.", source, saved["step"])
        for part in fresh:
            _log.info(
                "That run has no %s network: this one's %s head starts fresh.",
                part,
                part,
            )
