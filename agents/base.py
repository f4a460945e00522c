"""The face of an agent: what the runner, or a loop of your own, asks of it."""

import abc
import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents import (
    adjusting,
    arguments,
    encoder_transfer,
    resets,
    saving,
    scaling,
)
from tfagents_lite.agents.actor import Actor, Choice, Feedback, Mode
from tfagents_lite.agents.auxiliary import AuxiliaryLosses
from tfagents_lite.agents.averages import Averages, check_finite
from tfagents_lite.agents.overrides import Overrides
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.agents.variables import TrainingVariables
from tfagents_lite.compiled import Compiled
from tfagents_lite.networks import encoders, weights
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.optimizers import OptimizerFactory
from tfagents_lite.replay import ReplayBuffer

__all__ = ["Agent", "Choice", "Mode"]


@dataclasses.dataclass
class _Rate:
    learning_rate: schedules.Schedule


@dataclasses.dataclass
class _GraphOptions:
    max_grad_norm: float | None
    jit_compile: bool | None
    jit_compile_actor: bool


class Agent(abc.ABC):
    """Joins an actor, its experience, a schedule and a learner over shared Keras networks.

    A subclass builds its networks, lists them in `parts`, and implements `policy` and
    `observe`. The loop is, for every step:

        step = envs.step(agent.act(envs.observation, envs.first))
        agent.observe(step)

    Attributes:
        parts: The networks that a weights file holds, under lasting names.
        targets: Layers that only checkpoints hold.
        steps: Agent steps so far, summed over environments.
        overrides: The settings that `set` has changed.
        rng: The learner's random stream inside the graph.
        host_rng: The learner's random stream in NumPy.
    """

    adjustable = frozenset(
        {"learning_rate", "max_grad_norm", "jit_compile", "jit_compile_actor"}
    )
    """The constructor's arguments that `set` can change, as can a run that resumes."""

    offline = False
    """An offline agent has `update` called instead of `act` and `observe`."""

    can_overlap = False
    """Whether it can learn in another thread while it acts, as `Task.overlap` asks."""

    memory_size = 0
    evaluation_mode = Mode.DETERMINISTIC
    epsilon_eval = 0.0
    replay: ReplayBuffer | None = None
    _policy_has_extras = True

    memory_feedback: Feedback | None = None
    """For a policy that reads the last action and reward."""

    @arguments.checked
    def __init__(
        self,
        task: specs.Task,
        optimizer: OptimizerFactory,
        learning_rate: schedules.Schedule,
        max_grad_norm: float | None,
        jit_compile: bool | None,
        jit_compile_actor: bool,
    ) -> None:
        if task.overlap and not self.can_overlap:
            raise errors.UserError(
                "Runner.overlap is for the agents that learn from replay, such as "
                f"DQNAgent, SACAgent and TD3Agent, and not for {type(self).__name__}."
            )
        self.task = task
        self.spec = task.spec
        self.steps = 0
        self.update_schedule = UpdateSchedule()
        self.parts: dict[str, Sequence[keras.Layer]] = {}
        self.targets: list[keras.Layer] = []
        self.host_rng = np.random.default_rng([task.seed, 0])
        self.rng = tf.random.Generator.from_seed(0)
        self.rng.reset(self.host_rng.integers(2**62, size=3))
        self._optimizer_factory = optimizer
        self._rate = _Rate(learning_rate)
        self._graph = _GraphOptions(max_grad_norm, jit_compile, jit_compile_actor)
        self._layer_optimizers: list[LayerOptimizer] = []
        self._auxiliary: AuxiliaryLosses | None = None
        self._averages = Averages()
        self.overrides = Overrides()
        # Each compiled function, and the option that says whether XLA compiles it.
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
        """Chooses actions for stacked observations [B, ...], inside a graph."""

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        """Returns training's actions for one new frame of each environment."""
        return self.actor.act(observation, first)

    def observe(self, step: specs.Step) -> None:
        """Takes in a step, adds to `steps`, and learns if it is time to."""
        raise NotImplementedError

    def update(self) -> None:
        """Makes one step of an offline agent."""
        raise NotImplementedError

    def wait(self) -> None:
        """Under `overlap`, lets the updates in flight end, so the weights can be read."""

    def truncate(self, lost: np.ndarray) -> None:
        """Learns that the episodes in `lost` ended at the last step, as if by a time limit."""

    def validate(self) -> dict[str, float]:
        """Adds to an evaluation. A 'validation_loss' ranks weights, in place of the return."""
        return {}

    def metrics(self) -> dict[str, float]:
        """Returns what there is to log, averaged since the last call."""
        self.wait()
        return {**self._averages.take(), "learning_rate": float(self.learning_rate)}

    @functools.cached_property
    def actor(self) -> Actor:
        """Training's own actor."""
        actor = self.make_actor(self.task.num_envs, Mode.TRAIN)
        actor.seed([self.task.seed, 1])
        return actor

    def make_actor(self, num_envs: int, mode: Mode) -> Actor:
        """Returns an actor that shares the weights, and leaves training alone."""
        if not isinstance(mode, Mode):
            raise errors.UserError(
                f"mode must be one of {[*map(str, Mode)]}, not {mode!r}."
            )
        actor = Actor(
            self.policy,
            self.spec,
            num_envs,
            self.memory_size,
            mode,
            self.compile_actor,
            self._policy_has_extras,
            self.memory_feedback,
        )
        actor.epsilon = self.epsilon_eval if mode is Mode.SAMPLE else 0.0
        return actor

    def prepare(self) -> None:
        """Makes now what only training needs, which is otherwise made at its first use."""
        _ = self.actor, self.replay

    @property
    def experience_bytes(self) -> int:
        """The memory that its replay or its rollout will come to take."""
        return 0

    # Changing it while it trains.

    @property
    def learning_rate(self) -> np.float32:
        """The rate at this step. Assign a number or a `LinearSchedule` to change it."""
        return self.schedule_value(self._rate.learning_rate)

    @learning_rate.setter
    def learning_rate(self, schedule: schedules.Schedule) -> None:
        self._set("learning_rate", schedule)

    def set(self, name: str, value: Any) -> None:
        """Changes one of the `adjustable` arguments. Checkpoints keep the change."""
        self._set(name, value)

    def reset_layers(self, *names: str, keep: float = 0.0) -> None:
        """Moves layers towards fresh random weights, and resets their optimiser state.

        Args:
            names: Parts such as 'q', or layers such as 'q/head'.
            keep: The share of each weight that stays: 0 renews it, and a value between
                0 and 1 is shrink-and-perturb (arXiv:1910.08475).
        """
        errors.check_numbers(0, 1, keep=keep)
        self.wait()
        networks = {k: v for k, v in self.parts.items() if k not in scaling.PARTS}
        chosen = resets.choose(networks, names)
        with weights.seeded(int(self.host_rng.integers(2**62))):
            fresh = self._fresh_parts()
        resets.perturb(chosen, fresh, self._target_pairs(), keep)
        for optimizer in self._layer_optimizers:
            optimizer.reset(list(chosen.values()))

    # Saving it.

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes all that training needs to go on, replay included, over any earlier save."""
        self.wait()
        saving.save(self, Path(folder).expanduser())

    def load(self, folder: str | os.PathLike[str], weights_only: bool = False) -> None:
        """Reads what `save` wrote into an agent that was built with the same arguments."""
        self.wait()
        saving.load(self, Path(folder).expanduser(), weights_only)

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        """Loads another run's weights. Returns the parts that it lacks, which stay fresh."""
        weights.restore(self.parts, saved)
        return []

    def warm_start_encoder(self, saved: Mapping[str, Any]) -> None:
        """Loads only the encoder of another run's weights. All else stays fresh."""
        encoder_transfer.load(self.parts, saved)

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
        variables = self._training_variables()
        saved = state["variables"]
        if isinstance(saved, list):
            saved = {"rng": saved[0], **variables.from_format_1(saved[1:])}
        variables.restore(saved)
        self.rng.reset(saved["rng"])
        self.steps = state["steps"]
        self.host_rng.bit_generator.state = state["host_rng"]
        self.actor.restore(state["actor"])
        self._averages.sums = state["sums"]
        current = functools.partial(adjusting.read, self)
        overrides = self.overrides.to_restore(state.get("overrides", {}), current)
        for name, value in overrides.items():
            self._set(name, value)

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
        optimizer = LayerOptimizer(
            self._optimizer_factory, layers, self._graph.max_grad_norm
        )
        self._layer_optimizers.append(optimizer)
        return optimizer

    def compile(self, function: Callable[..., Any]) -> Compiled:
        """Returns a function of tensors as one graph, which takes and gives arrays."""
        return self._compile_with("jit_compile", function)

    def compile_actor(self, function: Callable[..., Any]) -> Compiled:
        return self._compile_with("jit_compile_actor", function)

    def schedule_value(self, schedule: schedules.Schedule) -> np.float32:
        """Returns a schedule's value at this step."""
        value = schedules.value_at(schedule, self.steps, self.task.total_steps)
        return np.float32(value)

    def record(self, metrics: Mapping[str, Any]) -> None:
        """Adds to the averages that `metrics` returns, and stops at a loss that is not finite."""
        check_finite(metrics, self.steps)
        self._averages.add(metrics)

    # Older names.
    descent = make_optimizer
    now = schedule_value

    def _fresh_parts(self) -> Parts:
        """Returns a newly made and built copy of `parts`."""
        raise errors.UserError(
            f"{type(self).__name__} cannot make fresh layers: reset_layers is for the "
            "library's own agents."
        )

    def _target_pairs(self) -> list[tuple[keras.Variable, keras.Variable]]:
        """Returns each target weight, with the weight that it follows."""
        return []

    def _check_batch_fits(self, stacks: int, fix: str) -> None:
        floats = sum(leaf.size for leaf in specs.leaves(self.spec.blank_stack()))
        errors.check_memory("The batch_size", stacks * floats * 4, fix)

    def _with_bonus(self, step: specs.Step) -> specs.Step:
        """Adds the auxiliary losses' bonuses, if they give any, to the reward."""
        if self._auxiliary is None or not self._auxiliary.has_bonus:
            return step
        bonus = self._bonus(self.actor.next_stack(step.next_observation))
        if not np.isfinite(bonus).all():
            raise errors.UserError(
                f"An auxiliary loss gave the bonus {bonus} at step {self.steps}."
            )
        self.record({"bonus": bonus.mean()})
        return step._replace(reward=step.reward + bonus)

    @functools.cached_property
    def _bonus(self) -> Compiled:
        assert self._auxiliary is not None
        return self.compile_actor(self._auxiliary.bonus)

    def _training_variables(self) -> TrainingVariables:
        others = {"targets": self.targets}
        if self._auxiliary is not None:
            others["auxiliary"] = self._auxiliary.layers
        return TrainingVariables(self.parts, others, self._layer_optimizers)

    def _compile_with(self, option: str, function: Callable[..., Any]) -> Compiled:
        compiled = Compiled(function, getattr(self._graph, option), self.task.debug)
        if self.task.overlap:
            compiled.wait = self.wait
        self._xla_option[compiled] = option
        return compiled

    def _parts_with_settings(self) -> tuple[list[Any], list[Any]]:
        """Returns the parts that keep `adjustable` settings, as attributes of their names.

        The first are read at every step. The second are read when a graph is traced.
        """
        return [self._rate], [self._graph, *self._layer_optimizers]

    def _set(self, name: str, value: Any) -> None:
        if adjusting.change(self, name, value):
            for compiled, option in self._xla_option.items():
                compiled.retrace(getattr(self._graph, option))
