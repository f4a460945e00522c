"""Behavioural cloning: maximum likelihood of demonstrated actions."""

import logging
from collections.abc import Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, schedules, specs
from tfagents_lite.agents.base import Agent, Choice, Mode
from tfagents_lite.demonstrations import dataset as datasets
from tfagents_lite.networks import encoders
from tfagents_lite.networks.policies import (
    CoreFactory,
    PolicyNetwork,
    Trunk,
)
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory

_log = logging.getLogger(__name__)

_TOLERANCE = 0.1  # A Box action counts as right within 5% of its range.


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
        jit_compile: bool = False,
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
        errors.check_integers(1, batch_size=batch_size, sequence_length=sequence_length)
        errors.check_numbers(0, 0.9, validation_fraction=validation_fraction)
        errors.check_booleans(
            normalize_observations=normalize_observations,
            deterministic_eval=deterministic_eval,
        )
        self._length = sequence_length if core else 1
        self._streams = batch_size // self._length
        if not self._streams:
            raise errors.UserError(
                f"batch_size ({batch_size}) must hold a whole sequence of {self._length} steps."
            )
        if self.spec.action_space is specs.UNKNOWN:
            self.spec = datasets.with_spaces_of(dataset, self.spec)
        self._source, self._validation_fraction = dataset, validation_fraction
        self._normalize_observations = normalize_observations
        self.evaluation_mode = Mode.DETERMINISTIC if deterministic_eval else Mode.SAMPLE
        self.network = PolicyNetwork(
            self.spec, Trunk(network, core, hidden_sizes), initial_log_std
        )
        self.memory_size, self.parts = (
            self.network.trunk.memory_size,
            dict(self.network.parts),
        )
        self.build_policy()
        self._descent = self.descent(self.parts["policy"])
        self.learner, self._scorer = (
            self.compile(self._learn),
            self.compile(self._score),
        )

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        distribution, _, memory = self.network(observation, first[None], memory)
        raw = (
            distribution.mode()
            if mode is Mode.DETERMINISTIC
            else distribution.sample(rng)
        )
        return Choice(self.network.codec.decode(raw), memory)

    def prepare(self) -> None:
        super().prepare()
        data = self.data = datasets.read(self._source, self.spec)
        self._fingerprint = data.fingerprint()
        episodes = [
            data.episodes[i] for i in self.host_rng.permutation(len(data.episodes))
        ]
        held = min(
            int(np.ceil(self._validation_fraction * len(episodes))), len(episodes) - 1
        )
        self.held_out, training = episodes[:held], episodes[held:]
        self.training_steps = np.concatenate(training)
        _log.info(
            "Cloning %d steps from %d episode(s), with %d more held out for validation.",
            len(self.training_steps),
            len(training),
            held,
        )
        if self._normalize_observations:
            for steps in np.array_split(
                self.training_steps, len(self.training_steps) // 1024 + 1
            ):
                self.network.normalizer.update(data.observation(steps))
        self._starts = np.array([episode[0] for episode in training])
        self._is_last = np.roll(data.first, -1)
        self._cursors = self.host_rng.choice(self._starts, self._streams)
        self._memory = np.zeros((self._streams, self.memory_size), np.float32)

    def update(self) -> None:
        self.steps += 1
        metrics, self._memory = self.learner(
            self._batch(self._next_steps()), self._memory, self.learning_rate
        )
        self.record(metrics)

    def validate(self) -> dict[str, float]:
        if not self.held_out:
            return {}
        # A stream holds whole episodes, unless there is no memory to carry.
        runs = (
            self.held_out
            if self.memory_size
            else np.concatenate(self.held_out)[:, None]
        )
        streams = [
            [s for run in runs[i :: self._streams] for s in run]
            for i in range(self._streams)
        ]
        chunks = -(-max(map(len, streams)) // self._length)
        steps = np.full((self._streams, chunks * self._length), -1)
        for row, stream in zip(steps, streams):
            row[: len(stream)] = stream
        sums, memory = np.zeros(2), np.zeros_like(self._memory)
        for chunk in np.split(steps, chunks, axis=1):
            *scores, memory = self._scorer(self._batch(chunk), memory)
            sums += [score[chunk.T.reshape(-1) >= 0].sum() for score in scores]
        loss, accuracy = (sums / (steps >= 0).sum()).tolist()
        return {"validation_loss": loss, "validation_accuracy": accuracy}

    def state(self) -> dict[str, Any]:
        streams = {"cursors": self._cursors, "memory": self._memory}
        return {**super().state(), **streams, "fingerprint": self._fingerprint}

    def restore(self, state: dict[str, Any]) -> None:
        if state["fingerprint"] != self._fingerprint:
            raise errors.UserError(
                "BCAgent.dataset does not hold the data that this run started with. Choose a "
                "new --base_dir; Runner.warm_start can carry the weights over."
            )
        super().restore(state)
        self._cursors, self._memory = state["cursors"], state["memory"]

    def _next_steps(self) -> np.ndarray:
        """Returns the steps [streams, length] of the next update."""
        if not self.memory_size:
            return self.host_rng.choice(self.training_steps, (self._streams, 1))
        steps = self.host_rng.choice(self._starts, (self._streams, self._length))
        # Each column holds fresh starts until it is reached.
        for t in range(self._length):
            following = np.where(
                self._is_last[self._cursors], steps[:, t], self._cursors + 1
            )
            steps[:, t], self._cursors = self._cursors, following
        return steps

    def _batch(self, steps: np.ndarray) -> tuple[specs.Nest, np.ndarray, specs.Nest]:
        """Returns time-major observations [L * B, ...], first [L, B] and actions."""
        flat = steps.T.reshape(-1)
        data = self.data
        return (
            data.observation(flat),
            data.first[steps.T],
            specs.take(data.action, flat),
        )

    def _score(
        self, batch: Any, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns each step's loss, whether its likeliest action is right, and the memory."""
        observation, first, action = batch
        distribution, _, memory = self.network(observation, first, memory)
        raw = self.network.codec.encode(action)
        right = tf.reduce_all(tf.abs(distribution.mode() - raw) < _TOLERANCE, axis=1)
        return -distribution.log_prob(raw), tf.cast(right, tf.float32), memory

    def _learn(
        self, batch: Any, memory: tf.Tensor, learning_rate: tf.Tensor
    ) -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            sample_losses, right, memory = self._score(batch, memory)
            loss = tf.reduce_mean(sample_losses)
        norm = self._descent.minimize(tape, loss, learning_rate)
        return {
            "loss": loss,
            "accuracy": tf.reduce_mean(right),
            "gradient_norm": norm,
        }, memory
