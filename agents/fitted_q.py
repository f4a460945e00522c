"""Fitted Q evaluation (arXiv:1903.08738): a policy's value, from logs of another."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gin
import numpy as np
import tensorflow as tf
import tqdm

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.acting.along_logs import Choices
from tfagents_lite.agents.scaling import Scaling
from tfagents_lite.device import hardware, loops
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.networks import distributions, encoders, weights
from tfagents_lite.networks.feed_forward import Critics, FeedForward
from tfagents_lite.networks.layer_optimizer import LayerOptimizer
from tfagents_lite.optimizers import FusedAdam
from tfagents_lite.replay import gather

NUM_FITS = 8
_BLOCK_STEPS = 100  # A longer episode is resampled in pieces, so that one is enough.
_LEAST_UPDATES = 25  # For each step of the horizon.
_BYTES_AT_ONCE = 32 << 20


@gin.configurable
@dataclasses.dataclass(frozen=True)
class FittedQ:
    """How `estimate` fits its critics to the logs.

    Args:
        hidden_sizes: The widths of each critic's ReLU layers.
        updates: How many updates the whole fit makes. It makes at least 25 for each step
            of the horizon.
        batch_size: How many transitions each update learns from.
        learning_rate: The rate that the fit of each step of the horizon starts with. It
            falls to 0 in that fit.
    """

    hidden_sizes: Sequence[int] = (64, 64)
    updates: int = 10_000
    batch_size: int = 256
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        errors.check_sizes(hidden_sizes=self.hidden_sizes)
        errors.check_integers(1, updates=self.updates, batch_size=self.batch_size)
        errors.check_positive(learning_rate=self.learning_rate)


class _Pair(NamedTuple):
    """What a critic values."""

    observation: specs.Nest
    action: specs.Nest
    memory: Any  # The policy's, as it is a part of the state.


class _Range(NamedTuple):
    """What is known of the returns over some number of steps, before any fit."""

    level: Any  # Their mean, if no step depended on the state. Critics learn the rest.
    lowest: Any
    highest: Any


class Evaluation:
    """Fits the value of one step, then from that the value of two steps, and so on.

    It makes `NUM_FITS` fits side by side, each with the episodes weighted at random, so that
    their spread is the estimate's standard error (a Bayesian bootstrap).

    Args:
        choices: What the policy does at each row of `data`.
    """

    def __init__(
        self,
        data: datasets.Dataset,
        choices: Choices,
        gamma: float,
        settings: FittedQ,
        seed: int,
    ) -> None:
        assert data.reward is not None
        self._data, self._reward, self._choices = data, data.reward, choices
        self._gamma = gamma
        self._settings = settings
        self._rng = np.random.default_rng([seed, 5])
        self._steps = np.flatnonzero(data.is_step)
        self._block = np.cumsum(data.age % _BLOCK_STEPS == 0, dtype=np.int32)
        size = (self._block[-1] + 1, NUM_FITS)
        self._weights = self._rng.standard_exponential(size, np.float32)
        self._codec = distributions.ActionCodec(data.spec.action_space)
        self._scaling = Scaling(data.spec, normalize_observations=True)
        self._scaling.fit(data)
        with weights.seeded(seed):
            self._critics, self._previous = self._make_critics(), self._make_critics()
        self._optimizer = LayerOptimizer(FusedAdam, self._critics.layers)
        self._fit = Compiled(self._fit_in_graph, None, repeatable=True)
        self._keep = Compiled(self._keep_in_graph, None)
        self._value = Compiled(functools.partial(self._values, self._critics), None)

    def values(self, rows: np.ndarray, horizons: np.ndarray) -> np.ndarray:
        """Returns each fit's mean value [NUM_FITS] of the policy from `rows`.

        Args:
            horizons: For each row, the number of steps that count.
        """
        ranges = self._ranges(horizons.max())
        total = np.zeros(NUM_FITS)
        bar = tqdm.trange(1, len(ranges), desc="Fitting", leave=False, disable=None)
        for horizon in bar:
            self._fit_one_more_step(
                ranges[horizon - 1], ranges[horizon], len(ranges) - 1
            )
            due, size = rows[horizons == horizon], self._settings.batch_size
            for start in range(0, len(due), size):
                some = due[start : start + size]
                pairs = self._pairs(np.resize(some, size), self._choices.action)
                values = self._value(pairs, ranges[horizon])[: len(some)]
                total += (values * self._weights[self._block[some]]).sum(axis=0)
        return total / self._weights[self._block[rows]].sum(axis=0)

    def _ranges(self, horizon: int) -> list[_Range]:
        """Returns one for each number of steps from 0 on, and sets the critics' `_unit`."""
        reward = self._reward[self._steps].astype(float)
        goes_on = self._gamma * ~self._data.terminated[self._steps]
        powers = np.arange(horizon)
        expected_steps = np.cumsum([0, *goes_on.mean() ** powers])
        most_steps = np.cumsum([0, *self._gamma**powers])
        levels = reward.mean() * expected_steps
        spread = np.std(reward + goes_on * levels[-1])
        self._unit = float(spread * math.sqrt(expected_steps[-1])) or 1e-6
        bounds = np.outer([min(reward.min(), 0), max(reward.max(), 0)], most_steps)
        return [_Range(*each) for each in np.array([levels, *bounds], np.float32).T]

    def _fit_one_more_step(self, before: _Range, now: _Range, horizon: int) -> None:
        settings, data = self._settings, self._data
        batch_bytes = settings.batch_size * data.spec.step_bytes * data.spec.stack_size
        count = int(np.clip(_BYTES_AT_ONCE // batch_bytes, 1, _LEAST_UPDATES))
        calls = -(-max(settings.updates // horizon, _LEAST_UPDATES) // count)
        # The rate falls to 0, so that each fit has settled before the next builds on it.
        rates = np.linspace(settings.learning_rate, 0, calls * count, False, dtype="f")
        for some_rates in rates.reshape(calls, count):
            rows = self._rng.choice(self._steps, count * settings.batch_size)
            batches = (
                self._pairs(rows, data.action),
                self._pairs(rows + 1, self._choices.action),
                self._reward[rows],
                np.float32(self._gamma) * ~data.terminated[rows],
                self._weights[self._block[rows]],
            )
            batches = gather.unflatten(batches, (count, settings.batch_size))
            self._fit((batches, some_rates), before, now)
        self._keep()

    def _fit_in_graph(self, arrays: Any, before: _Range, now: _Range) -> None:
        def update(i: tf.Tensor) -> dict[str, tf.Tensor]:
            batch, learning_rate = hardware.gather_rows(arrays, i)
            pairs, next_pairs, reward, discount, weight = batch
            next_values = self._values(self._previous, next_pairs, before)
            targets = reward[:, None] + discount[:, None] * next_values
            with tf.GradientTape() as tape:
                outputs = self._outputs(self._critics, pairs, training=True)
                error = outputs - (targets - now.level) / self._unit
                loss = tf.reduce_mean(weight * tf.square(error))
            return self._optimizer.step(tape, loss, learning_rate)

        loops.mean_over_loop(arrays[1].shape[0], update)

    def _keep_in_graph(self) -> None:
        layers = (self._previous.layers, self._critics.layers)
        for previous, latest in zip(*map(weights.variables, layers)):
            weights.move(previous, latest, 1)

    def _values(self, critics: Critics, pairs: _Pair, known: _Range) -> tf.Tensor:
        """Returns each fit's values [B, NUM_FITS]."""
        values = known.level + self._unit * self._outputs(critics, pairs)
        return tf.clip_by_value(values, known.lowest, known.highest)

    def _outputs(
        self, critics: Critics, pairs: _Pair, training: bool = False
    ) -> tf.Tensor:
        action = self._codec.one_hot(self._codec.encode(pairs.action))
        inputs = self._scaling.preprocess(pairs.observation)
        return critics(inputs, tf.concat([action, pairs.memory], 1), training)[..., 0]

    def _pairs(self, rows: np.ndarray, actions: specs.Nest) -> _Pair:
        memory = self._choices.memory[rows]
        return _Pair(self._data.stacks(rows), specs.take(actions, rows), memory)

    def _make_critics(self) -> Critics:
        inputs = self._scaling.preprocess(encoders.blank_observation(self._data.spec))
        vectors = functools.partial(encoders.MLP, hidden_sizes=())
        encoder = functools.partial(encoders.DefaultEncoder, vector=vectors)
        joined = self._codec.num_logits + self._choices.memory.shape[1]
        sizes = self._settings.hidden_sizes
        return Critics(
            [FeedForward(inputs, encoder, sizes, 1, joined) for _ in range(NUM_FITS)]
        )
