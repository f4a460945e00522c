"""Turns observations into the floats that encoders take."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import specs

NORMALIZED_LIMIT = 10.0

Moments = tuple[Any, Any, Any]
"""A count, a mean and a variance."""


def preprocess(spec: specs.EnvSpec, observation: specs.Nest) -> specs.Nest:
    """Returns the same nest in float32, with images [B, H, W, C] and the rest [B, D].

    A stack joins the channels or the vector. Bytes that can reach 255 are scaled to [0, 1],
    unless they are a grid's, and discrete values become one-hot.
    """
    return specs.map_nest(
        lambda leaf, value: _preprocess_leaf(spec, leaf, value),
        specs.nest_of(spec.observation_space),
        observation,
    )


def _preprocess_leaf(spec: specs.EnvSpec, leaf: Any, value: tf.Tensor) -> tf.Tensor:
    stack_size = spec.stack_size
    size = math.prod(leaf.shape)
    if not size:  # A reshape could not tell the batch size.
        return tf.zeros([tf.shape(value)[0], 0])
    if counts := specs.choices(leaf):
        value = tf.cast(tf.reshape(value, [-1, size, stack_size]), tf.int64)
        value -= np.reshape(leaf.start, (size, 1)).astype(np.int64)
        columns = [
            tf.reshape(tf.one_hot(value[:, i], n), [-1, n * stack_size])
            for i, n in enumerate(counts)
        ]
        return tf.concat(columns, axis=1)
    value = tf.cast(value, tf.float32)
    if _scale(spec, leaf) != 1:
        value *= _scale(spec, leaf)
    if not spec.is_spatial(leaf):
        return tf.reshape(value, [-1, size * stack_size])
    height, width = leaf.shape[:2]
    if spec.channels_first(leaf):
        height, width = leaf.shape[1:]
        value = tf.transpose(
            tf.reshape(value, [-1, *leaf.shape, stack_size]), [0, 2, 3, 1, 4]
        )
    return tf.reshape(value, [-1, height, width, size * stack_size // (height * width)])


def _scale(spec: specs.EnvSpec, leaf: Any) -> float:
    if spec.is_grid(leaf):
        return 1
    return 1 / 255 if leaf.dtype == np.uint8 and (leaf.high == 255).any() else 1


class Normalizer(keras.layers.Layer):
    """Preprocesses observations, and standardises the Box leaves that are not images or grids.

    It changes nothing until it has been updated, and normalising never updates it.
    """

    def __init__(self, spec: specs.EnvSpec) -> None:
        super().__init__(name="normalizer")
        self._preprocess = lambda observation: preprocess(spec, observation)
        vectors = {
            i: leaf
            for i, leaf in enumerate(
                specs.leaves(specs.nest_of(spec.observation_space))
            )
            if isinstance(leaf, spaces.Box) and not spec.is_spatial(leaf)
        }
        self._shapes = {i: (v.low.size * spec.stack_size,) for i, v in vectors.items()}
        self._scales = {i: _scale(spec, leaf) for i, leaf in vectors.items()}
        self.count = self._statistic("count", (), "zeros")
        self.means = [
            self._statistic("mean", s, "zeros") for s in self._shapes.values()
        ]
        self.variances = [
            self._statistic("variance", s, "ones") for s in self._shapes.values()
        ]
        self.built = True

    def normalize(self, observation: specs.Nest) -> specs.Nest:
        inputs = self._preprocess(observation)
        leaves = specs.leaves(inputs)
        limit = tf.where(self.count.value > 0, NORMALIZED_LIMIT, np.float32(np.inf))
        for i, mean, variance in zip(self._shapes, self.means, self.variances):
            scale = tf.math.rsqrt(tf.cast(variance.value, tf.float32) + 1e-8)
            standard = (leaves[i] - tf.cast(mean.value, tf.float32)) * scale
            leaves[i] = tf.clip_by_value(standard, -limit, limit)
        return specs.from_leaves(inputs, leaves)

    def update(self, observation: specs.Nest) -> None:
        """Adds a batch of stacked observations to the statistics."""
        leaves = specs.leaves(observation)
        count = float(self.count.numpy())
        for (i, shape), mean, variance in zip(
            self._shapes.items(), self.means, self.variances
        ):
            samples = leaves[i].reshape(len(leaves[i]), *shape) * self._scales[i]
            _, new_mean, new_variance = merge_moments(
                count, mean.numpy(), variance.numpy(), samples
            )
            mean.assign(new_mean)
            variance.assign(new_variance)
        self.count.assign(count + len(leaves[0]))

    def update_in_graph(self, observation: specs.Nest) -> None:
        """As `update`, for tensors with any leading axes."""
        leaves = specs.leaves(observation)
        count = total = self.count.value + 0  # A copy, from before the assignments.
        for (i, shape), mean, variance in zip(
            self._shapes.items(), self.means, self.variances
        ):
            if not math.prod(shape):
                continue
            samples = tf.reshape(tf.cast(leaves[i], tf.float64), [-1, *shape])
            moments = tf.nn.moments(samples * self._scales[i], axes=0)
            total, new_mean, new_variance = _pool(
                (count, mean.value, variance.value), (samples.shape[0], *moments)
            )
            mean.assign(new_mean)
            variance.assign(new_variance)
        self.count.assign(total)

    def _statistic(
        self, name: str, shape: tuple[int, ...], start: str
    ) -> keras.Variable:
        return self.add_weight(shape, start, "float64", trainable=False, name=name)


def merge_moments(
    count: float, mean: Any, variance: Any, samples: np.ndarray
) -> tuple[float, Any, Any]:
    """Returns the count, mean and variance with `samples` [N, ...] added."""
    samples = samples.astype(np.float64)
    added = (len(samples), samples.mean(axis=0), samples.var(axis=0))
    return _pool((count, mean, variance), added)


def _pool(old: Moments, added: Moments) -> Moments:
    """Returns the moments of two sets together. They may be arrays or tensors."""
    count, mean, variance = old
    added_count, added_mean, added_variance = added
    total = count + added_count
    share = added_count / total
    shift = added_mean - mean
    pooled = (1 - share) * variance + share * added_variance
    return total, mean + share * shift, pooled + share * (1 - share) * shift**2
