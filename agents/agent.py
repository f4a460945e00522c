"""The face of an agent: what the runner, or a loop of your own, asks of it."""

import abc
import functools
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.acting.actor import Actor, Choice, Feedback, Mode
from tfagents_lite.agents.experience.protocol import UpdateSchedule
from tfagents_lite.agents.learning.metrics import Averages, check_finite
from tfagents_lite.agents.saving import agent_folder
from tfagents_lite.agents.saving.variables import TrainingVariables
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.settings import Settings
from tfagents_lite.device import hardware
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.envs.stacking import FrameStacker
from tfagents_lite.networks import encoders
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.optimizers import OptimizerFactory
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.settings.declarations import Change
from tfagents_lite.settings.overrides import Overrides


class Agent(abc.ABC):
    """The base of every agent, with the methods that a loop of your own calls.

    For every step, the loop is:

        step = envs.step(agent.act(envs.observation, envs.first))
        agent.observe(step)

    A subclass passes the `task` and the shared settings `optimizer`, `learning_rate`,
    `max_grad_norm`, `jit_compile` and `jit_compile_actor` to this constructor. It builds
    its networks, lists them in `parts`, and writes `policy` and `observe`. See
    docs/how-to/adding-an-agent.md.

    Attributes:
        steps: The valid agent steps so far, summed over environments.
        parts: The networks that a weights file holds, as a dict from lasting names to
            lists of layers.
        targets: A list of the layers that only checkpoints hold, such as target networks.
        rng: The learner's random stream inside a graph.
        host_rng: The learner's random stream in NumPy.
        overrides: The settings that `set` has changed.
        offline: Whether a run calls `update` in place of `act` and `observe`.
        heeds_valid: Whether `observe` leaves out the rows that are not `Step.valid`. Only
            such an agent can train on a batched simulator with next-step autoreset.
        evaluation_mode: The `Mode` that evaluation plays in.
        memory_size: How many numbers a recurrent policy carries from one step to the
            next.
        memory_feedback: For a policy that reads the last action and reward, the function
            that writes them into its memory.
    """

    offline = False
    heeds_valid = False
    memory_size = 0
    memory_feedback: Feedback | None = None
    evaluation_mode = Mode.DETERMINISTIC
    epsilon_eval = 0.0
    replay: ReplayBuffer | None = None
    update_schedule = UpdateSchedule()
    _asks_for_env = False  # Whether its constructor refuses a task with no spaces.
    _can_overlap = False
    _can_keep_frames = False
    _policy_has_extras = True
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *positional: Any, **keywords: Any) -> Self:
        """Notes the arguments of a user's own class, which `save` describes."""
        agent = super().__new__(cls)
        agent._given = (positional, keywords)
        return agent

    def __init__(
        self,
        task: specs.Task,
        optimizer: OptimizerFactory,
        learning_rate: schedules.Schedule,
        max_grad_norm: float | None,
        jit_compile: bool | None,
        jit_compile_actor: bool,
    ) -> None:
        self._settings = Settings("Agent", locals())
        if task.overlap and not self._can_overlap:
            who = "an offline agent" if self.offline else type(self).__name__
            raise errors.UserError(
                "Runner.overlap is for the agents that act and learn from replay, such as "
                f"DQNAgent, SACAgent and TD3Agent, and not for {who}."
            )
        if task.frames_on_device and not self._can_keep_frames:
            raise errors.UserError(
                "Runner.frames_on_device is for the library's agents that learn from "
                f"rewards, and not for {type(self).__name__}."
            )
        self.task = task
        self.spec = task.spec
        self.steps = 0
        self.parts: dict[str, Sequence[keras.Layer]] = {}
        self.targets: Sequence[keras.Layer] = []
        self.host_rng = np.random.default_rng([task.seed, 0])
        self.rng = tf.random.Generator.from_seed(0)
        self.rng.reset(self.host_rng.integers(2**62, size=3))
        self.overrides = Overrides()
        self._layer_optimizers: list[LayerOptimizer] = []
        self._averages = Averages()
        self._scaling = Scaling(task.spec)
        self._meaning: dict[str, Any] = {}  # See `Networks.meaning`.
        # Each compiled function, and the setting that says whether XLA compiles it.
        self._xla_option = weakref.WeakKeyDictionary[Compiled, str]()

    # Acting and learning.

    @abc.abstractmethod
    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        """Returns a `Choice` for a batch of raw, stacked observations, inside a graph.

        It must draw only from `rng`, and not at all in `Mode.DETERMINISTIC`. A recurrent
        policy clears the rows of `memory` that are `first`.
        """

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        """Returns training's actions for one new frame of each environment.

        They include exploration.
        """
        return self.actor.act(observation, first)

    def observe(self, step: specs.Step) -> None:
        """Stores the `Step` of the last `act`, adds to `steps`, and learns if it is time to.

        To shape rewards, give it `step._replace(reward=...)`. PPO refuses an action that
        it did not choose.
        """
        raise NotImplementedError

    def update(self) -> None:
        """Makes one update of an offline agent, which counts as one step."""
        raise NotImplementedError

    def wait(self) -> None:
        """Waits for the updates in flight.

        Under `overlap`, call it before you read or write a variable yourself.
        """

    def truncate(self, lost: np.ndarray) -> None:
        """Tells the agent that the episodes in the mask `lost` ended, as if by a time limit.

        A run calls it for the open episodes that a resume could not put back.
        """

    def validate(self) -> dict[str, float]:
        """Returns more columns for an evaluation. By default, a `validation_loss` picks `best`."""
        return {}

    def metrics(self) -> dict[str, float]:
        """Returns a dict of what there is to log, averaged since the last call."""
        self.wait()
        return {**self._averages.take(), "learning_rate": float(self.learning_rate)}

    @functools.cached_property
    def actor(self) -> Actor:
        """Training's own actor."""
        actor = self.make_actor(self.task.num_envs, Mode.TRAIN)
        actor.seed([self.task.seed, 1])
        return actor

    def make_actor(self, num_envs: int, mode: Mode) -> Actor:
        """Returns an object whose `act(observation, first)` uses the current weights.

        It leaves training alone. The mode is `Mode.DETERMINISTIC` or `Mode.SAMPLE`.
        """
        if not isinstance(mode, Mode):
            raise errors.UserError(
                f"mode must be one of {[*map(str, Mode)]}, not {mode!r}."
            )
        actor = Actor(
            self.policy,
            self.spec,
            num_envs,
            self._make_stacker(num_envs),
            self.memory_size,
            mode,
            self._compile_actor,
            self._policy_has_extras,
            self.memory_feedback,
        )
        actor.epsilon = self.epsilon_eval if mode is Mode.SAMPLE else 0.0
        return actor

    def prepare(self) -> None:
        """Makes now what only training needs, which is otherwise made at its first use."""
        _ = self.actor

    # Changing it while it trains.

    @property
    def adjustable(self) -> frozenset[str]:
        """The names of the settings that may change, by `set` or when a run resumes."""
        declared = self._settings.declared
        return frozenset(k for k in declared if declared[k].change is not Change.NEVER)

    @property
    def learning_rate(self) -> np.float32:
        """The rate at this step. Assign a number or a `LinearSchedule` to change it."""
        return self.schedule_value(self._settings.learning_rate)

    @learning_rate.setter
    def learning_rate(self, schedule: schedules.Schedule) -> None:
        Agent.set(self, "learning_rate", schedule)

    def set(self, name: str, value: Any) -> None:
        """Changes one of the `adjustable` settings. Checkpoints keep the change.

        Assigning to an attribute of the same name does not change a setting.
        """
        declared = self._settings.declared.get(name)
        if not declared or declared.change is Change.NEVER:
            raise errors.UserError(
                f"'{name}' is not a setting that can change in a run that has started. "
                f"These can: {', '.join(self._settable)}."
            )
        if declared.change is Change.ON_RESUME:
            raise errors.UserError(
                f"{type(self).__name__}.{name} can change only when a run resumes."
            )
        old = self._settings.get(name)
        self._assign(name, value)
        try:
            self._check_change(name)
            self.overrides.note(name, old, value)
        except errors.UserError:
            self._assign(name, old)
            raise

    def reset_layers(self, *names: str, keep: float = 0.0) -> None:
        """Moves layers towards fresh random weights, and resets their optimiser state.

        Args:
            names: The names of parts such as `'q'`, or of layers such as `'q/head'`. An
                unknown name is refused with a list of the layers.
            keep: The share of each weight that stays. At 0 the weight is drawn afresh,
                and a value between 0 and 1 is shrink-and-perturb (arXiv:1910.08475).
        """
        raise errors.UserError(
            f"{type(self).__name__} cannot make fresh layers: reset_layers is for the "
            "library's own agents."
        )

    # Saving it.

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes all that training needs to go on, the replay included, but no environments.

        An earlier save in the folder stays whole until this one is.
        """
        agent_folder.save(self, Path(folder).expanduser())

    def load(self, folder: str | os.PathLike[str], weights_only: bool = False) -> None:
        """Reads what `save` wrote into an agent that was built with the same arguments.

        With `weights_only`, it is a warm start. If the save does not fit, it is refused,
        and the agent stays as it was.
        """
        agent_folder.load(self, Path(folder).expanduser(), weights_only)

    def state(self) -> dict[str, Any]:
        """Returns all that resuming needs, but for the weights of `parts` and the replay."""
        self.wait()
        variables = self._training_variables().state()
        return {
            "steps": self.steps,
            "variables": {"rng": self.rng.state.numpy(), **variables},
            "host_rng": self.host_rng.bit_generator.state,
            "actor": self.actor.state(),
            "sums": {name: list(entry) for name, entry in self._averages.sums.items()},
            "overrides": self.overrides.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Takes back what `state` returned. Extend both to save anything more."""
        self._training_variables().restore(state["variables"])
        self.rng.reset(state["variables"]["rng"])
        self.steps = state["steps"]
        self.host_rng.bit_generator.state = state["host_rng"]
        self.actor.restore(state["actor"])
        self._averages.sums = state["sums"]
        changes = self.overrides.restore(state["overrides"], self._settings.get)
        for name, value in changes.items():
            self._assign(name, value)

    def forget_replay(self) -> None:
        """Learns that the run has resumed without its replay."""

    # For a subclass to call.

    def build_policy(self) -> None:
        """Runs the policy once, so that Keras creates its variables."""
        observation = encoders.blank_observation(self.spec)
        first = tf.ones(encoders.BUILD_ROWS, tf.bool)
        memory = tf.zeros([encoders.BUILD_ROWS, self.memory_size])
        rng = tf.random.Generator.from_seed(0)
        self.policy(observation, first, memory, rng, Mode.TRAIN)

    def make_optimizer(self, layers: Sequence[keras.Layer]) -> LayerOptimizer:
        """Returns a new optimiser for built layers. Checkpoints include it."""
        settings = self._settings
        optimizer = LayerOptimizer(settings.optimizer, layers, settings.max_grad_norm)
        self._layer_optimizers.append(optimizer)
        return optimizer

    def compile(self, function: Callable[..., Any]) -> Compiled:
        """Returns a function of tensors as one graph, which takes and gives NumPy arrays."""
        return self._compile_with("jit_compile", function)

    def schedule_value(self, schedule: schedules.Schedule) -> np.float32:
        """Returns a schedule's value at this step."""
        value = schedules.value_at(schedule, self.steps, self.task.total_steps)
        return np.float32(value)

    def record(self, metrics: Mapping[str, Any]) -> None:
        """Adds to the averages that `metrics` returns. A loss that is not finite stops the run."""
        check_finite(metrics, self.steps)
        self._averages.add(metrics)

    @property
    def _settable(self) -> list[str]:
        """Those of the `adjustable` arguments that need no resume."""
        declared = self._settings.declared
        return sorted(
            k for k in self.adjustable if declared[k].change is not Change.ON_RESUME
        )

    @property
    def _is_remote(self) -> bool:
        """Whether each copy to or from the device is dear, or is to be treated as if it were."""
        return hardware.has_gpu() or bool(self.task.frames_on_device)

    def _make_stacker(self, num_envs: int) -> FrameStacker:
        return FrameStacker(self.spec, num_envs)

    def _compile_actor(self, function: Callable[..., Any]) -> Compiled:
        return self._compile_with("jit_compile_actor", function, self._is_remote)

    def _compile_with(
        self, option: str, function: Callable[..., Any], packs: bool = False
    ) -> Compiled:
        task, jit_compile = self.task, self._settings.get(option)
        compiled = Compiled(function, jit_compile, task.debug, packs, task.repeatable)
        if task.overlap:
            compiled.wait = self.wait
        self._xla_option[compiled] = option
        return compiled

    def _assign(self, name: str, value: Any) -> None:
        settings = self._settings
        old = settings.get(name)
        settings.assign(name, value)
        if settings.declared[name].change is Change.RECOMPILING and value != old:
            self._retrace()

    def _retrace(self) -> None:
        for optimizer in self._layer_optimizers:
            optimizer.max_grad_norm = self._settings.max_grad_norm
        for compiled, option in self._xla_option.items():
            compiled.retrace(self._settings.get(option))

    def _check_change(self, name: str) -> None:
        """Refuses the new value of a setting, if it does not go with the others."""

    def _start_warm(self, whole: bool) -> None:
        """Follows the arrival of another run's weights: all of them, or the encoder's."""

    def _training_layers(self) -> Parts:
        """Returns the layers that checkpoints hold, and weights files do not."""
        return {"targets": self.targets}

    def _training_variables(self) -> TrainingVariables:
        others = self._training_layers()
        return TrainingVariables(self.parts, others, self._layer_optimizers)
