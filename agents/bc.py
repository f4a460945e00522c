"""Behavioural cloning: maximum likelihood of demonstrated actions."""

import functools
from collections.abc import Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents import arguments
from tfagents_lite.agents.actor import pick
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.agents.bc_experience import DemonstrationBatch, DemonstrationStreams
from tfagents_lite.demonstrations import dataset as datasets
from tfagents_lite.networks import encoders, policies, weights
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.policies import CoreFactory, PolicyNetwork
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory

_TOLERANCE = 0.1  # A Box action counts as right within 5% of its range.


class BCLearner:
    """Raises the likelihood of a batch's actions."""

    def __init__(self, network: PolicyNetwork, optimizer: LayerOptimizer) -> None:
        self._network = network
        self._optimizer = optimizer

    def score(
        self, batch: DemonstrationBatch, memory: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns each step's loss, whether its likeliest action is right, and the memory."""
        distribution, output = self._network(
            batch.observation, batch.first, memory, training
        )
        raw = self._network.codec.encode(batch.action)
        right = tf.reduce_all(tf.abs(distribution.mode() - raw) < _TOLERANCE, axis=1)
        return -distribution.log_prob(raw), tf.cast(right, tf.float32), output.memory

    def update(
        self, batch: DemonstrationBatch, memory: tf.Tensor, learning_rate: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Returns metrics, and the memory that the next batch starts from."""
        with tf.GradientTape() as tape:
            sample_losses, right, memory = self.score(batch, memory, training=True)
            loss = tf.reduce_mean(sample_losses)
        metrics = self._optimizer.step(tape, loss, learning_rate)
        return metrics | {"accuracy": tf.reduce_mean(right)}, memory


@gin.configurable(denylist=["task"])
class BCAgent(Agent):
    """Fits one of PPO's policy networks to a dataset. A step of the run is one update.

    A recurrent clone reads `batch_size // sequence_length` streams of whole episodes, and
    carries each stream's memory from one update to the next, so nothing is padded.

    Args:
        dataset: A Minari id or folder, an .npz file, or a dict of arrays: 'observations',
            'actions' and, optionally, 'episode_starts'.
        network: With `core`, `hidden_sizes` and `initial_log_std`, as in `PPOAgent`.
        batch_size: Steps for each update.
        sequence_length: Steps that a recurrent clone's gradients flow back through.
        validation_fraction: Of the episodes. Their loss chooses the best weights.
        normalize_observations: By the statistics of the training episodes.
    """

    adjustable = Agent.adjustable | {"dataset", "deterministic_eval"}
    offline = True

    @arguments.checked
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
        normalize_observations: bool = False,
        deterministic_eval: bool = True,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 1e-3,
        max_grad_norm: float | None = None,
        jit_compile: bool | None = None,
        jit_compile_actor: bool = True,
    ) -> None:
        super().__init__(
            task,
            optimizer,
            learning_rate,
            max_grad_norm,
            jit_compile,
            jit_compile_actor,
        )
        self._length = sequence_length if core else 1
        self._num_streams = batch_size // self._length
        if not self._num_streams:
            raise errors.UserError(
                f"batch_size ({batch_size}) must hold a whole sequence of {self._length} steps."
            )
        if self.spec.action_space is specs.UNKNOWN:
            self.spec = datasets.with_spaces_of(dataset, self.spec)
        self.deterministic_eval = deterministic_eval
        self._source = dataset
        self._validation_fraction = validation_fraction
        self._normalize_observations = normalize_observations

        self._make_network = functools.partial(
            policies.make_policy,
            self.spec,
            functools.partial(policies.Trunk, network, core, hidden_sizes),
            initial_log_std,
        )
        with weights.seeded(task.seed):
            self.network = self._make_network()
        self.parts = self.network.parts
        self.memory_size = self.network.memory_size
        self.learner = BCLearner(
            self.network, self.make_optimizer(self.parts["policy"])
        )
        self._update = self.compile(self.learner.update)
        self._score = self.compile(self.learner.score)

    @property
    def evaluation_mode(self) -> Mode:  # type: ignore[override]
        return Mode.DETERMINISTIC if self.deterministic_eval else Mode.SAMPLE

    @functools.cached_property
    def experience(self) -> DemonstrationStreams:
        """The dataset is read at its first use, so an agent that only acts needs none."""
        self._check_batch_fits(self._num_streams * self._length, "Lower batch_size.")
        streams = DemonstrationStreams(
            datasets.read(self._source, self.spec),
            self._num_streams,
            self._length,
            bool(self.memory_size),
            self._validation_fraction,
            self.host_rng,
        )
        if self._normalize_observations:
            for observations in streams.training_observations():
                self.network.normalizer.update(observations)
        self._memory = np.zeros((self._num_streams, self.memory_size), np.float32)
        return streams

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        distribution, output = self.network(observation, first[None], memory)
        raw = pick(distribution, rng, mode)
        extras = {"probabilities": distribution.probabilities()}
        return Choice(self.network.codec.decode(raw), output.memory, extras)

    def prepare(self) -> None:
        super().prepare()
        _ = self.experience

    def update(self) -> None:
        self.steps += 1
        batch = self.experience.read(self.experience.next_steps())
        metrics, self._memory = self._update(batch, self._memory, self.learning_rate)
        self.record(metrics)

    def validate(self) -> dict[str, float]:
        if not self.experience.held_out:
            return {}
        memory = np.zeros_like(self._memory)
        total_loss = total_right = 0.0
        count = 0
        for steps in self.experience.validation_steps():
            loss, right, memory = self._score(self.experience.read(steps), memory)
            is_real = steps.T.reshape(-1) >= 0
            total_loss += float(loss[is_real].sum())
            total_right += float(right[is_real].sum())
            count += int(is_real.sum())
        return {
            "validation_loss": total_loss / count,
            "validation_accuracy": total_right / count,
        }

    def state(self) -> dict[str, Any]:
        return {**self.experience.state(), "memory": self._memory, **super().state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.experience.restore(state)
        super().restore(state)
        self._memory = state["memory"]

    def _fresh_parts(self) -> Parts:
        return self._make_network().parts
