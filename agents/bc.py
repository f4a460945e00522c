"""Behavioural cloning: maximum likelihood of demonstrated actions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import datasets, schedules, specs
from tfagents_lite.agents.composed import ComposedAgent
from tfagents_lite.agents.experience.demonstrations import (
    DemonstrationBatch,
    DemonstrationExperience,
)
from tfagents_lite.agents.learning.protocol import (
    Learner,
    Result,
    Scalars,
)
from tfagents_lite.agents.ppo.networks import PolicyNetworks
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import encoders
from tfagents_lite.networks.keras_cell import CoreFactory
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory

_TOLERANCE = 0.1  # A Box action counts as right within 5% of its range.


class BCLearner(Learner):
    """Raises the likelihood of a batch's actions, and carries each stream's memory on."""

    @functools.cached_property
    def memory(self) -> tf.Variable:
        size = self.networks.memory_size
        streams = (
            self.settings.batch_size // self.settings.sequence_length if size else 0
        )
        with tf.init_scope():  # Its first use may be inside a graph.
            return tf.Variable(tf.zeros([streams, size]), trainable=False)

    def score(
        self, batch: DemonstrationBatch, memory: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns each step's loss, whether its likeliest action is right, and the memory."""
        distribution, output = self.networks.distribution(
            batch.observation, batch.first, memory, training
        )
        raw = self.networks.codec.encode(batch.action)
        right = tf.reduce_all(tf.abs(distribution.mode() - raw) < _TOLERANCE, axis=1)
        return -distribution.log_prob(raw), tf.cast(right, tf.float32), output.memory

    def update(
        self, batch: DemonstrationBatch, values: Scalars, variant: None = None
    ) -> Result:
        with tf.GradientTape() as tape:
            sample_losses, right, memory = self.score(
                batch, self.memory.read_value(), True
            )
            loss = tf.reduce_mean(sample_losses)
        metrics = self.optimizers["policy"].step(tape, loss, values["learning_rate"])
        self.memory.assign(memory)
        return metrics | {"accuracy": tf.reduce_mean(right)}, None

    def state(self) -> dict[str, Any]:
        return {"memory": self.memory.numpy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.memory.assign(state["memory"].reshape(self.memory.shape))


@gin.configurable(denylist=["task"])
class BCAgent(ComposedAgent):
    """Behavioural cloning, which fits PPO's policy network to a dataset's actions.

    It takes every kind of action, and a step of its run is one update. See
    docs/agents/imitation.md.

    `help(tfagents_lite.agents)` describes the settings that agents share.

    Args:
        hidden_sizes: The widths of the ReLU layers that follow the encoder and any core.
        batch_size: How many logged steps each update learns from, with or without a
            `core`.
        sequence_length: With a `core`, how many steps the gradients flow back through.
            The clone reads `batch_size // sequence_length` streams of whole episodes. It
            carries each stream's memory from one update to the next, so nothing is
            padded.
        validation_fraction: The share of whole episodes that is held out. Their loss
            chooses the best weights. If the dataset has only one episode, none is held
            out.
        normalize_observations: Whether observations are standardised by the statistics of
            the training episodes. With None, they are for a table, and wherever the
            spaces are inferred from the data.
    """

    offline = True
    experience: DemonstrationExperience

    def __init__(
        self,
        task: specs.Task,
        *,
        dataset: datasets.Source | None = None,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        core: CoreFactory | None = None,
        hidden_sizes: Sequence[int] = (),
        initial_log_std: float = 0.0,
        batch_size: int = 256,
        sequence_length: int = 32,
        validation_fraction: float = 0.1,
        normalize_observations: bool | None = None,
        deterministic_eval: bool = True,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 1e-3,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        task = dataclasses.replace(
            task, spec=datasets.with_spaces_of(dataset, task.spec, cloning=True)
        )
        if normalize_observations is None:
            normalize_observations = bool(task.spec.labels)
        settings = Settings("BCAgent", locals())
        super().__init__(settings, PolicyNetworks, BCLearner)
        self.experience = DemonstrationExperience(self.networks, self.host_rng)
        self._score = self.compile(self.learner.score)

    def validate(self) -> dict[str, float]:
        memory = np.zeros(self.learner.memory.shape, np.float32)
        scores = []
        for batch, is_real in self.experience.validation_batches():
            loss, right, memory = self._score(batch, memory)
            scores.append([loss[is_real], right[is_real]])
        if not scores:
            return {}
        loss, accuracy = np.concatenate(scores, axis=1).mean(axis=1, dtype=float)
        return {"validation_loss": float(loss), "validation_accuracy": float(accuracy)}
