"""Standardises observations by their running mean and deviation."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import specs
from tfagents_lite.networks.preprocessing import byte_scale, preprocess

_LIMIT = 10.0

Moments = tuple[Any, Any, Any]
"""A count, a mean and a variance."""


class Statistics(keras.layers.Layer):
    """Variables that a weights file holds, and that no optimiser trains."""

    def _statistic(
        self, name: str, start: str, size: int | None = None
    ) -> keras.Variable:
        shape = () if size is None else (size,)
        return self.add_weight(shape, start, "float64", trainable=False, name=name)


class Normalizer(Statistics):
    """Preprocesses observations, and standardises the Box leaves that are not images or grids.

    It changes nothing until it has been updated, and normalising never updates it.

    Attributes:
        in_float64: The places, among the leaves, of those that are centred before the cast.
    """

    def __init__(self, spec: specs.EnvSpec) -> None:
        super().__init__(name="normalizer")
        self._preprocess = lambda observation: preprocess(spec, observation)
        nest = specs.nest_of(spec.observation_space)
        leaves = specs.leaves(nest)
        self._place_of = lambda key: specs.from_leaves(nest, range(len(leaves)))[key]
        vectors = {
            i: leaf
            for i, leaf in enumerate(leaves)
            if isinstance(leaf, spaces.Box) and not spec.is_spatial(leaf)
        }
        self._scales = {i: byte_scale(spec, leaf) for i, leaf in vectors.items()}
        self._finer_than_float32 = [
            i
            for i, leaf in vectors.items()
            if leaf.low.size and not np.can_cast(leaf.dtype, np.float32)
        ]
        self.choose_precision(in_float64=True)
        sizes = [leaf.low.size * spec.stack_size for leaf in vectors.values()]
        self.count = self._statistic("count", "zeros")
        self.means = [self._statistic("mean", "zeros", size) for size in sizes]
        self.variances = [self._statistic("variance", "ones", size) for size in sizes]
        self.built = True

    def normalize(self, observation: specs.Nest) -> specs.Nest:
        inputs = self._preprocess(observation)
        leaves = specs.leaves(inputs)
        raw = specs.leaves(observation)
        limit = tf.where(self.count.value > 0, _LIMIT, np.float32(np.inf))
        for i, mean, variance in zip(self._scales, self.means, self.variances):
            centered = leaves[i] - tf.cast(mean.value, tf.float32)
            if i in self.in_float64:
                exact = tf.reshape(tf.cast(raw[i], tf.float64), [-1, *mean.shape])
                centered = tf.cast(exact - mean.value, tf.float32)
            standard = centered * _inverse_deviation(mean.value, variance.value)
            leaves[i] = tf.clip_by_value(standard, -limit, limit)
        return specs.from_leaves(inputs, leaves)

    def would_clip(self, key: str, in_place_of: str) -> bool:
        """Returns whether many values of a Dict's part would be clipped under another key."""
        statistics = dict(zip(self._scales, zip(self.means, self.variances)))
        places = (specs.leaves(self._place_of(x)) for x in (key, in_place_of))
        for own, other in zip(*places):
            if own in statistics and other in statistics:
                mean, variance = (x.numpy() for x in statistics[own])
                center, spread = (x.numpy() for x in statistics[other])
                reach = abs(mean - center) + 2 * np.sqrt(variance)
                if (reach * _inverse_deviation(center, spread).numpy() > _LIMIT).any():
                    return True
        return False

    def choose_precision(self, in_float64: bool) -> None:
        self.in_float64 = list(self._finer_than_float32) if in_float64 else []

    def use_float32_where_it_is_enough(self) -> None:
        """For an export: only a reading that is large beside its deviation needs more."""
        for i, mean, variance in zip(self._scales, self.means, self.variances):
            scale = _inverse_deviation(mean.value, variance.value)
            rounding = np.finfo(np.float32).eps * abs(mean.numpy()) * scale.numpy()
            if i in self.in_float64 and rounding.max() < 1e-3:
                self.in_float64.remove(i)

    def update(self, observation: specs.Nest, counted: tf.Tensor | None = None) -> None:
        """Adds stacked observations with any leading axes, or those that are `counted`."""
        leaves = specs.leaves(observation)
        count = total = self.count.value + 0  # A copy, from before the assignments.
        for (i, scale), mean, variance in zip(
            self._scales.items(), self.means, self.variances
        ):
            if not math.prod(mean.shape):
                continue
            samples = (
                tf.reshape(tf.cast(leaves[i], tf.float64), [-1, *mean.shape]) * scale
            )
            if counted is None:
                added = (samples.shape[0], *tf.nn.moments(samples, axes=0))
            else:
                weight = tf.reshape(tf.cast(counted, tf.float64), [-1, 1])
                moments = tf.nn.weighted_moments(samples, [0], weight)
                added = (tf.reduce_sum(weight), *moments)
            total, new_mean, new_variance = pool(
                (count, mean.value, variance.value), added
            )
            mean.assign(new_mean)
            variance.assign(new_variance)
        self.count.assign(total)


def pool(old: Moments, added: Moments) -> Moments:
    """Returns the moments of two sets together. They may be arrays or tensors."""
    count, mean, variance = old
    added_count, added_mean, added_variance = added
    total = count + added_count
    share = added_count / total
    shift = added_mean - mean
    pooled = (1 - share) * variance + share * added_variance
    return total, mean + share * shift, pooled + share * (1 - share) * shift**2


def _inverse_deviation(mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    """An element that has never varied has no deviation, so its own size stands in for one."""
    size = tf.abs(tf.cast(mean, tf.float32))
    variance = tf.cast(variance, tf.float32)
    is_constant = tf.sqrt(variance) <= 1e-12 * size  # But for rounding.
    return tf.where(
        is_constant, 1 / tf.maximum(size, 1), tf.math.rsqrt(variance + 1e-8)
    )
