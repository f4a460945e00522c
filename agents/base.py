"""What the runner asks of an agent, and the parts that every agent has."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.actor import Actor, Choice, Mode
from tfagents_lite.agents.schedule import UpdateSchedule
from tfagents_lite.compiled import Compiled
from tfagents_lite.networks import weights
from tfagents_lite.optimizers import Descent, OptimizerFactory
from tfagents_lite.replay import ReplayBuffer

__all__ = ["Agent", "Choice", "Mode"]


class Agent(abc.ABC):
    """An actor and a learner over shared Keras networks.

    A subclass builds its networks, lists them in `parts`, and implements `policy` and
    `observe`. The runner calls `prepare` once, and then for every step:

        step = envs.step(agent.act(envs.observation, envs.first))
        agent.observe(step)

    Attributes:
        parts: The networks that a weights file holds, under lasting names.
        targets: Layers that only checkpoints hold.
        steps: Agent steps so far, summed over environments.
        rng: The learner's random stream inside the graph.
        host_rng: The learner's random stream in NumPy.
    """

    adjustable = frozenset(
        {"learning_rate", "max_grad_norm", "jit_compile", "jit_compile_actor"}
    )
    """The constructor's arguments that may change when a run resumes."""

    offline = False
    """An offline agent has `update` called instead of `act` and `observe`."""

    memory_size = 0
    evaluation_mode = Mode.DETERMINISTIC
    epsilon_eval = 0.0
    replay: ReplayBuffer | None = None
    actor: Actor

    def __init__(
        self,
        task: specs.Task,
        optimizer: OptimizerFactory,
        learning_rate: schedules.Schedule,
        max_grad_norm: float | None,
        jit_compile: bool,
        jit_compile_actor: bool,
    ) -> None:
        errors.check_factories(optimizer=optimizer)
        schedules.check(learning_rate=learning_rate)
        if max_grad_norm is not None:
            errors.check_positive(max_grad_norm=max_grad_norm)
        errors.check_booleans(
            jit_compile=jit_compile, jit_compile_actor=jit_compile_actor
        )
        self.task, self.spec = task, task.spec
        self.steps = 0
        self.schedule = UpdateSchedule()
        self.parts: dict[str, Sequence[keras.Layer]] = {}
        self.targets: list[keras.Layer] = []
        self.host_rng = np.random.default_rng([task.seed, 0])
        self.rng = tf.random.Generator.from_seed(0)
        self.rng.reset(self.host_rng.integers(2**62, size=3))
        self._optimizer, self._learning_rate = optimizer, learning_rate
        self._max_grad_norm = None if max_grad_norm is None else float(max_grad_norm)
        self._jit_compile, self._jit_compile_actor = jit_compile, jit_compile_actor
        self._descents: list[Descent] = []
        self._sums: dict[str, list[float]] = {}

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

    def observe(self, step: specs.Step) -> None:
        """Takes in a step, adds to `steps`, and learns if it is time to."""
        raise NotImplementedError

    def update(self) -> None:
        """Makes one step of an offline agent."""
        raise NotImplementedError

    @property
    def experience_bytes(self) -> int:
        """The memory that its replay or its rollout will come to take."""
        return 0

    def prepare(self) -> None:
        """Does what only training needs."""
        self.actor = self.make_actor(self.task.num_envs, Mode.TRAIN)
        self.actor.seed([self.task.seed, 1])

    def act(self, observation: specs.Nest, first: np.ndarray) -> specs.Nest:
        return self.actor.act(observation, first)

    def truncate(self, lost: np.ndarray) -> None:
        """Learns that the episodes in `lost` ended at the last step, as if by a time limit."""

    def forget_replay(self) -> None:
        """Learns that the run has resumed without its replay."""

    def validate(self) -> dict[str, float]:
        """Adds to an evaluation. A 'validation_loss' ranks weights, in place of the return."""
        return {}

    def make_actor(self, num_envs: int, mode: Mode) -> Actor:
        actor = Actor(
            self.policy, self.spec, num_envs, self.memory_size, mode, self.compile_actor
        )
        actor.epsilon = self.epsilon_eval if mode is Mode.SAMPLE else 0.0
        return actor

    def compile(self, function: Callable[..., Any]) -> Compiled:
        return Compiled(function, self._jit_compile, self.task.debug)

    def compile_actor(self, function: Callable[..., Any]) -> Compiled:
        return Compiled(function, self._jit_compile_actor, self.task.debug)

    def descent(self, layers: Sequence[keras.Layer]) -> Descent:
        """Returns a new optimiser for built layers. Checkpoints include it."""
        descent = Descent(
            self._optimizer, weights.trainable(layers), self._max_grad_norm
        )
        self._descents.append(descent)
        return descent

    def build_policy(self) -> None:
        """Runs the policy once, so that Keras creates its variables."""
        # Two rows: on some CPUs, oneDNN takes half a second over a single image.
        observation = specs.map_nest(tf.constant, self.spec.blank_stack(2))
        first, memory = tf.ones(2, tf.bool), tf.zeros([2, self.memory_size])
        self.policy(
            observation, first, memory, tf.random.Generator.from_seed(0), Mode.TRAIN
        )

    def now(self, schedule: schedules.Schedule) -> np.float32:
        return np.float32(
            schedules.value_at(schedule, self.steps, self.task.total_steps)
        )

    @property
    def learning_rate(self) -> np.float32:
        return self.now(self._learning_rate)

    def record(self, metrics: Mapping[str, Any]) -> None:
        """Adds to the averages that `metrics` returns, and stops at a loss that is not finite."""
        for name, value in metrics.items():
            value = float(value)
            if not math.isfinite(value) and name.endswith(("loss", "gradient_norm")):
                raise errors.UserError(
                    f"The {name} is {value} at step {self.steps}. Try a lower learning_rate, "
                    "a max_grad_norm, or smaller rewards and observations."
                )
            entry = self._sums.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def metrics(self) -> dict[str, float]:
        """Returns what there is to log, averaged since the last call."""
        sums, self._sums = self._sums, {}
        means = {name: total / count for name, (total, count) in sums.items()}
        return {**means, "learning_rate": float(self.learning_rate)}

    def warm_start(self, saved: Mapping[str, Any]) -> list[str]:
        """Loads another run's weights. Returns the parts that it lacks, which stay fresh."""
        weights.restore(self.parts, saved)
        return []

    def state(self) -> dict[str, Any]:
        """Returns all that resuming needs, but for the weights of `parts` and the replay."""
        return {
            "steps": self.steps,
            "variables": [variable.numpy() for variable in self._other_variables()],
            "host_rng": self.host_rng.bit_generator.state,
            "actor": self.actor.state(),
            "sums": {name: list(entry) for name, entry in self._sums.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self._sums = state["steps"], state["sums"]
        for variable, value in zip(
            self._other_variables(), state["variables"], strict=True
        ):
            variable.assign(value)
        self.host_rng.bit_generator.state = state["host_rng"]
        self.actor.restore(state["actor"])

    def _other_variables(self) -> list[Any]:
        layers = [layer for part in self.parts.values() for layer in part]
        saved = {id(weight) for layer in layers for weight in layer.weights}
        return [
            self.rng.state,
            *(v for descent in self._descents for v in descent.optimizer.variables),
            *(
                v
                for v in weights.variables([*layers, *self.targets])
                if id(v) not in saved
            ),
        ]
