"""What the actor and the learner share: an agent's networks."""

import abc
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite import schedules, specs
from tfagents_lite.agents.acting.actor import Choice, Feedback, Mode
from tfagents_lite.agents.learning.auxiliary import AuxiliaryLosses
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks.names import Parts


class Networks(abc.ABC):
    """An agent's layers, and the policy that they make.

    Attributes:
        parts: The layers that a weights file holds, under lasting names.
        targets: Slow copies of the layers `followed`. Unless they are among the `parts`,
            only checkpoints hold them.
        meaning: The settings, as plain data, under which the same weights would give other
            outputs. Weights that were saved under others are refused.
        scheduled: The settings whose values at this step `policy` reads from `values`.
        has_extras: Whether `policy` returns any in training.
        takes_any_statistics: Whether it has room for statistics of observations even if
            it keeps none itself, so that a warm start may bring some.
    """

    parts: dict[str, Sequence[keras.Layer]]
    targets: Sequence[keras.Layer] = ()
    followed: Sequence[keras.Layer] = ()
    scheduled: tuple[str, ...] = ()
    has_extras = True
    takes_any_statistics = False
    memory_size = 0
    memory_feedback: Feedback | None = None

    def __init__(self, settings: Settings, scaling: Scaling) -> None:
        self.settings = settings
        self.scaling = scaling
        self.spec = spec = settings.task.spec
        self.meaning: dict[str, Any] = {}
        self.auxiliary = AuxiliaryLosses([], spec, scaling.preprocess, tf.identity)
        self._numbers = dict.fromkeys(self.scheduled, 0.0)
        self.values = {k: tf.Variable(0.0, trainable=False) for k in self.scheduled}
        self.follow_schedules(0)
        self.build()

    @abc.abstractmethod
    def build(self) -> None:
        """Makes and builds the layers. A seed's weights depend on their order."""

    def follow_schedules(self, step: int) -> None:
        total_steps = self.settings.task.total_steps
        for name, variable in self.values.items():
            number = schedules.value_at(self.settings.get(name), step, total_steps)
            if number != self._numbers[name]:  # Assigning is slow.
                self._numbers[name] = number
                variable.assign(number)

    def trained(self) -> Parts:
        """Returns the layers of each optimiser."""
        return self.parts

    @abc.abstractmethod
    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        """As `Agent.policy`."""
