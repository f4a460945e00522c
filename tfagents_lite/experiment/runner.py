"""The one loop that trains every agent."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gin
import keras

from tfagents_lite import errors, specs
from tfagents_lite.agents.agent import Agent
from tfagents_lite.device import diagnosis, hardware
from tfagents_lite.envs import eval_scope, factory
from tfagents_lite.envs.backends.backend import EpisodesLost
from tfagents_lite.envs.batch import EnvBatch
from tfagents_lite.experiment import (
    best,
    checkpoints,
    evaluation,
    seeding,
    trackers,
    warm_start,
)
from tfagents_lite.experiment.arguments import RunnerArguments
from tfagents_lite.experiment.callbacks import Callbacks
from tfagents_lite.experiment.folder import RunFolder
from tfagents_lite.experiment.logs.metrics import Reporter
from tfagents_lite.experiment.logs.progress import Progress, TimeLeft
from tfagents_lite.experiment.run import Run
from tfagents_lite.experiment.signals import StopSignals
from tfagents_lite.storage.layout import Layout

_log = logging.getLogger(__name__)


@gin.configurable
@dataclasses.dataclass(eq=False)
class Runner(RunnerArguments):
    """The loop that trains every agent, and that logs, evaluates and saves.

    `help(tfagents_lite.experiment.arguments)` describes the settings.
    """

    # A command calls `build`, `restore`, `run` and `close`, in that order. Only `run` writes.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._callbacks = Callbacks(self.callbacks)
        self.envs: EnvBatch | None = None
        self._evaluator: evaluation.Evaluator | None = None
        self._missing_env: factory.NoEnvironmentError | None = None
        self._cleanup = contextlib.ExitStack()

    def make_agent(self, spec: specs.EnvSpec) -> Agent:
        assert self.agent
        task = specs.Task(
            spec,
            self.num_envs,
            self.steps,
            self.seed,
            self.debug,
            self.overlap,
            self.frames_on_device,
            self.repeatable,
        )
        if not self._missing_env:
            return self.agent(task)
        try:
            agent = self.agent(task)
        except Exception as error:
            if _may_be_offline(self.agent):
                raise
            raise errors.UserError(
                f"{errors.message(self._missing_env)} An offline agent needs none, but "
                f"making this one failed: {errors.message(error)}"
            ) from error
        if not agent.offline:
            raise self._missing_env
        return agent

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
            if _may_be_offline(self.agent) is False:
                raise
            self._missing_env = error
            with contextlib.suppress(factory.NoEnvironmentError):
                return None, self._try_eval_env()
            return None, error.spec
        return envs, envs.spec

    def open_eval_envs(self, episodes: int, **options: Any) -> EnvBatch:
        count = min(episodes, self.eval_num_envs)
        with eval_scope.entered():
            return self.open_envs(count, step_cap=self.eval_max_steps, **options)

    def build(self, resumed: Path | None = None) -> Agent:
        """Makes the environments and the agent, and writes nothing.

        The global random streams are the run's from here until `close`. `resumed` is
        the folder of the run that will be restored, if there is one.
        """
        if self.debug and keras.config.is_traceback_filtering_enabled():
            keras.config.disable_traceback_filtering()
            self._cleanup.callback(keras.config.enable_traceback_filtering)
        trackers.check_usable(self._callbacks.instances)
        self._cleanup.enter_context(hardware.using(self.device))
        if self.device == "auto" and not hardware.has_gpu():
            if cause := diagnosis.why_no_gpu():
                _log.warning("The run will use the CPU. %s", cause)
        self._cleanup.enter_context(seeding.seeded(self.seed))
        self.envs, spec = self.open_task_envs(self.num_envs)
        agent = self.make_agent(self._as_trained(spec, resumed))
        self._agent = agent
        self._check_heeds_valid(agent)
        agent.prepare()
        if spec.action_space is not specs.UNKNOWN:
            self._evaluator = evaluation.Evaluator(
                agent, self.open_eval_envs, self.info_keys
            )
            if self.eval_episodes:
                self._evaluator.prepare(self.eval_episodes)
            elif eval_scope.is_bound():  # For a callback, or for `eval` afterwards.
                evaluation.check_fits(agent, self._try_eval_env())
        else:
            _log.info("No --env was given, so no episodes will be played.")
        best.check_column(self.best_by, self.info_keys, agent)
        if agent.offline:
            self.envs = None
        elif self.envs:
            self.envs.translate = agent.spec.translation_to(spec)
        return agent

    def restore(self, base_dir: Path, settings: Mapping[str, Any] | None = None) -> int:
        """Loads the run in `base_dir`, if there is one. Returns the step that it is at.

        Args:
            settings: The bindings in use, for callbacks to read.
        """
        self._run = Run(self, self._agent, base_dir, settings or {})
        self._folder = RunFolder(base_dir)
        self._checkpointer = checkpoints.Checkpointer(
            base_dir, self._agent, self.save_replay
        )
        self._reporter = Reporter(Layout(base_dir), self.info_keys, self._callbacks)
        # The step at which each chore was last done.
        self._done = dict.fromkeys(("log", "evaluate", "keep_weights"), 0)
        self._saved_step = 0
        self._saved_envs = None
        self._saved_streams = None
        if checkpoint := self._checkpointer.restore(self._max_step()):
            state = checkpoint.runner_state
            self._done |= state["done"]
            self._saved_step = checkpoint.step
            self._saved_envs = state["envs"]
            self._saved_streams = state["global_streams"]
            self._check_is_ours(checkpoint)
            if not self.is_complete():
                self._reporter.restore(checkpoint.step, state["reporter"])
                self._run.restore(state["run"])
                self._callbacks.restore(state["callbacks"])
        return self._saved_step

    def is_complete(self) -> bool:
        """Returns whether the restored run has nothing left to do."""
        evaluated_at_end = self._done["evaluate"] >= self.steps
        return evaluated_at_end or self._saved_step > self._max_step()

    def run(self) -> int:
        """Trains until `steps`, a callback's word or a signal. Returns the step reached."""
        if self.is_complete():
            return self._saved_step
        agent = self._agent
        self._start_envs()
        self._checkpointer.start()
        self._folder.note_parts(
            callbacks=[
                type(callback).__name__
                for callback in self._callbacks.instances
                if not isinstance(callback, trackers.Tracker)
            ],
            environment=sorted(eval_scope.calls()),
        )
        self._best = best.BestWeights(self._folder, self._run, self.best_by)
        schedule = agent.update_schedule
        self._time_left = TimeLeft(
            agent.steps, self.steps, schedule.learning_starts, schedule.update_period
        )
        progress = Progress(agent.steps, self.steps, self._time_left)
        with (
            trackers.closing(self._callbacks.instances),
            contextlib.closing(progress),
            StopSignals() as self._signals,
        ):
            # Rows beyond a later checkpoint are results, and not the leftovers of a kill.
            wound_back = self._saved_step < self._folder.last_checkpoint()
            self._reporter.start(progress, keep_later_rows=wound_back)
            self._callbacks.check_state()
            self._callbacks.call("on_start", self._run)
            # Only now, as an unbroken run repeats neither the hook nor the open episodes.
            if self._saved_streams:
                seeding.restore(self._saved_streams)
            while self._do_chores():
                self._step()
                progress.advance(agent.steps)
            by_callback = self._callbacks.stop_requested and self._evaluate_at_stop()
            self._call_and_save_again("on_end")
            if agent.steps < self.steps:
                self._note_stop(by_callback)
        return agent.steps

    def update_trackers(self) -> None:
        """Takes the place of `run` for a run that is complete."""
        trackers.catch_up(self._callbacks.instances, self._run)

    def close(self) -> None:
        self._cleanup.close()

    def _check_heeds_valid(self, agent: Agent) -> None:
        if (
            self.envs
            and self.envs.has_reset_steps
            and not (agent.heeds_valid or agent.offline)
        ):
            raise errors.UserError(
                "This simulator spends a step on each reset (AutoresetMode.NEXT_STEP), and "
                f"{type(agent).__name__} would learn from those. Make its `observe` leave "
                "out the rows where `step.valid` is False, and then give the class "
                "`heeds_valid = True`."
            )

    def _check_is_ours(self, checkpoint: checkpoints.Checkpoint) -> None:
        envs = checkpoint.runner_state["envs"]
        if envs and envs["seed"] != self.seed:
            raise errors.UserError(
                f"The checkpoint of step {checkpoint.step} is from a run with seed "
                f"{envs['seed']}, and this run's is {self.seed}. Move it away; "
                "Runner.warm_start starts a new run from another's weights."
            )

    def _max_step(self) -> int:
        """Returns the furthest that a run of `steps` can get."""
        return self.steps + self.num_envs - 1

    def _start_envs(self) -> None:
        """Resets the environments, or puts back the episodes that were open."""
        if not self.envs:
            return
        if not self._saved_envs:
            self.envs.reset(self.seed)
            return
        lost = self.envs.restore(self._saved_envs)
        if lost.any():
            self._agent.truncate(lost)
            _log.warning(
                "%d open episode(s) could not be put back: they are closed as truncated and "
                "left out of episodes.csv.",
                lost.sum(),
            )

    def _step(self) -> None:
        agent = self._agent
        if self.envs:
            action = agent.act(self.envs.observation, self.envs.first)
            try:
                step = self.envs.step(action)
            except EpisodesLost:
                agent.truncate(self.envs.first)
                return
            agent.observe(step)
            if not step.num_valid:
                return
            self._reporter.note_step(agent.steps, self.envs)
        else:
            step = None
            agent.update()
        if self._callbacks.hooks["on_step"]:
            self._callbacks.call("on_step", self._run, step)

    def _do_chores(self) -> bool:
        """Does what is due between two steps, and returns whether to go on."""
        step = self._agent.steps
        done = self._done
        finished = step >= self.steps

        def due(period: int, last: int, at_end: bool = True) -> bool:
            if at_end and finished:
                return last < step
            return period > 0 and step // period > last // period

        if due(self.log_period, done["log"]):
            self._reporter.note_metrics(
                step, self._agent.metrics(), self._run.take_logged()
            )
            self._callbacks.check_state()
            done["log"] = step
        if due(self.eval_period, done["evaluate"]) and self._evaluate():
            done["evaluate"] = step
        if due(self.keep_weights_period, done["keep_weights"], at_end=False):
            self._checkpointer.keep_weights()
            done["keep_weights"] = step
        stopping = self._is_stopping()
        unsaved = self._saved_step < step
        if due(self.checkpoint_period, self._saved_step) or (stopping and unsaved):
            self._save()
            self._call_and_save_again("on_checkpoint")
            stopping = self._is_stopping()
        return not (finished or stopping)

    def _is_stopping(self) -> bool:
        return bool(self._signals.received or self._callbacks.stop_requested)

    def _note_stop(self, by_callback: bool) -> None:
        step = self._agent.steps
        if by_callback:
            self._folder.note_ended_by_callback()
            _log.info("A callback ended the run, which is saved at step %d.", step)
        else:
            _log.info("Stopped and saved at step %d. Run it again to resume.", step)

    def _call_and_save_again(self, hook: str) -> None:
        """Calls a hook that follows a checkpoint, and puts what it changed into that one."""
        self._callbacks.call(hook, self._run)
        if self._callbacks.hooks[hook] and self._saved_step:
            self._save()

    def _save(self) -> None:
        state = {
            "done": self._done,
            "envs": self.envs.state() if self.envs else None,
            "reporter": self._reporter.state(),
            "run": self._run.state(),
            "callbacks": self._callbacks.state(),
            "global_streams": seeding.state(),
        }
        with self._signals.saving():
            self._checkpointer.save(state)
            self._folder.note_checkpoint(self._agent.steps)
        self._saved_step = self._agent.steps

    def _evaluate_at_stop(self) -> bool:
        """Evaluates a run that a callback has ended. Returns False if a signal cut that short.

        An unbroken run has no such evaluation, so a resume takes its row out again.
        """
        is_done = self._done["evaluate"] >= self._agent.steps
        return is_done or self._evaluate(provisional=True)

    def _evaluate(self, provisional: bool = False) -> bool:
        """Returns False if a signal cut it short. The resumed run then starts with it."""
        self._agent.wait()
        with self._time_left.evaluating():
            result = self._play_evaluation()
            if result is None:
                return False
            result |= self._agent.validate()
        if result:
            self._reporter.note_evaluation(self._agent.steps, result, provisional)
            self._best.offer(self._reporter.evaluations())
        return True

    def _play_evaluation(self) -> dict[str, float] | None:
        """Returns the games' summary, or None if a signal cut them short."""
        if not (self._evaluator and self.eval_episodes):
            return {}
        return self._evaluator.evaluate(
            self.eval_episodes, self.seed, lambda: self._signals.received
        )

    def _try_eval_env(self) -> specs.EnvSpec:
        with eval_scope.entered():
            envs = self.make_env(num_envs=1, in_process=True)
        envs.close()
        return envs.spec

    def _as_trained(self, spec: specs.EnvSpec, resumed: Path | None) -> specs.EnvSpec:
        source = resumed or self.warm_start
        if not source:
            return spec
        checkpoint = "last" if resumed else self.warm_start_checkpoint
        is_whole = bool(resumed or not self.warm_start_parts)
        folder = Path(source).expanduser()
        return warm_start.as_trained(spec, folder, checkpoint, is_whole)

    def load_warm_start(self) -> None:
        """Gives a new run the weights of `warm_start`, if that is set."""
        warm_start.load(
            self._agent,
            self.warm_start,
            self.warm_start_checkpoint,
            self.warm_start_parts,
        )


def _may_be_offline(make_agent: Any) -> bool | None:
    """Returns whether a factory's agent may need no environment, or None if it does not say."""
    while isinstance(make_agent, functools.partial):
        make_agent = make_agent.func
    if not hasattr(make_agent, "offline"):
        return None
    return make_agent.offline or getattr(make_agent, "_asks_for_env", False)
