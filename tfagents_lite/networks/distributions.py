"""Action spaces as flat vectors, and the policy distributions over them.

A network deals in *raw* actions: one float32 vector that holds, leaf by leaf, the index of
each discrete choice, each bit, and each Box element rescaled so that its bounds are -1 and
1. `ActionCodec` translates between those and the environment's own actions.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.envs.masks import ActionMask

LOG_STD_BOUNDS = (-20.0, 2.0)
UNBOUNDED = 1e30  # Many environments write the largest float32 for "no bound".
_LEGAL_LIMIT = 1e30
_ILLEGAL_LOGIT = -1e31  # Finite, so that a row with nothing legal gives no NaN.
_LARGEST_EXACT = 2**53  # Actions leave a graph as float64.
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_IN_FLOAT32 = contextvars.ContextVar("in_float32", default=False)


@contextlib.contextmanager
def in_float32() -> Iterator[None]:
    """Makes `ActionCodec.decode` compute in float32, for runtimes that have no float64."""
    token = _IN_FLOAT32.set(True)
    try:
        yield
    finally:
        _IN_FLOAT32.reset(token)


class ActionCodec:
    """Lays out an action space.

    Attributes:
        parts: For each leaf, its space and its slice of a raw action.
        size: Length of a raw action.
        num_logits: Outputs that a policy needs: a logit for each choice and each bit, and a
            mean for each Box element.
        num_continuous: How many Box elements there are.
        num_choices: Length of an action mask: all discrete choices, end to end.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.nest = specs.nest_of(space)
        self.parts: list[tuple[Any, slice]] = []
        self.size = self.num_logits = self.num_continuous = self.num_choices = 0
        for leaf in specs.leaves(self.nest):
            _check_reachable(leaf)
            size = math.prod(leaf.shape)
            self.parts.append((leaf, slice(self.size, self.size + size)))
            self.size += size
            self.num_logits += sum(specs.choices(leaf)) or size
            self.num_choices += sum(specs.choices(leaf))
            self.num_continuous += size if isinstance(leaf, spaces.Box) else 0

    def decode(self, raw: tf.Tensor) -> specs.Nest:
        """Returns the action for raw [B, size]. It always lies inside the space."""
        leaves = []
        for leaf, part in self.parts:
            value = tf.reshape(raw[:, part], [-1, *leaf.shape])
            if isinstance(leaf, spaces.Box):
                middle, half = _middle_and_half(leaf)
                value = tf.cast(value, middle.dtype) * half + middle
                value = value if leaf.dtype.kind == "f" else tf.round(value)
                value = tf.clip_by_value(value, *_limits(leaf, middle.dtype))
            else:
                value = tf.cast(value, tf.int64) + _start(leaf)
            leaves.append(tf.cast(value, leaf.dtype))
        return specs.from_leaves(self.nest, leaves)

    def encode(self, action: specs.Nest) -> tf.Tensor:
        """Returns raw [B, size] for a batch of the environment's actions."""
        columns = []
        for (leaf, part), value in zip(self.parts, specs.leaves(action)):
            if isinstance(leaf, spaces.Box):
                middle, half = _middle_and_half(leaf)
                value = tf.math.divide_no_nan(
                    tf.cast(value, middle.dtype) - middle, half
                )
            else:
                value = tf.cast(value, tf.int64) - _start(leaf)
            columns.append(
                tf.reshape(tf.cast(value, tf.float32), [-1, part.stop - part.start])
            )
        return tf.concat(columns, axis=1)

    def one_hot(self, raw: tf.Tensor) -> tf.Tensor:
        """Returns raw actions for a critic to read, with each choice one-hot: [B, num_logits]."""
        columns = []
        for leaf, part in self.parts:
            if not specs.choices(leaf):
                columns.append(raw[:, part])
            for i, count in enumerate(specs.choices(leaf), part.start):
                columns.append(tf.one_hot(tf.cast(raw[:, i], tf.int32), count))
        return tf.concat(columns, axis=1)

    def check_mask(self, spec: specs.EnvSpec) -> None:
        """Refuses an action mask that does not fit the action space."""
        if spec.has_action_mask:
            ActionMask(spec)


def action_mask(spec: specs.EnvSpec, observation: specs.Nest) -> tf.Tensor | None:
    """Returns the legal choices [B, num_choices] of a stacked observation, if it says.

    This is `ActionMask.legal` in a graph.
    """
    if not spec.has_action_mask:
        return None
    masks = specs.leaves(observation[specs.ACTION_MASK])
    masks = [mask[..., -1] if spec.stack_size > 1 else mask for mask in masks]
    flat = [tf.reshape(mask, [-1, math.prod(mask.shape[1:])]) for mask in masks]
    legal = tf.concat([tf.cast(mask, tf.bool) for mask in flat], axis=1)
    columns = ActionMask(spec).columns
    if np.array_equal(columns, np.sort(columns)):
        return legal
    return tf.gather(legal, columns, axis=1)


def masked(logits: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """Puts every illegal logit below every legal one, even one that is NaN or infinite."""
    if mask is None:
        return logits
    capped = tf.minimum(logits, _LEGAL_LIMIT)
    finite = tf.where(logits > -_LEGAL_LIMIT, capped, -_LEGAL_LIMIT)
    return tf.where(mask, finite, _ILLEGAL_LOGIT)


class Categorical:
    """One discrete choice. Like each distribution here, its raw actions are [B, size]."""

    size = 1

    def __init__(self, logits: tf.Tensor) -> None:
        self._log_p = tf.nn.log_softmax(logits)

    def mode(self) -> tf.Tensor:
        return tf.cast(tf.argmax(self._log_p, axis=1), tf.float32)[:, None]

    def sample(self, rng: tf.random.Generator) -> tf.Tensor:
        uniform = tf.maximum(rng.uniform(tf.shape(self._log_p)), 1e-20)
        gumbel = -tf.math.log(-tf.math.log(uniform))
        return tf.cast(tf.argmax(self._log_p + gumbel, axis=1), tf.float32)[:, None]

    def probabilities(self) -> tf.Tensor:
        return tf.exp(self._log_p)

    def log_prob(self, raw: tf.Tensor) -> tf.Tensor:
        chosen = tf.one_hot(tf.cast(raw[:, 0], tf.int32), self._log_p.shape[1])
        return tf.reduce_sum(chosen * self._log_p, axis=1)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self._log_p) * self._log_p, axis=1)


class Bernoulli:
    """Independent bits."""

    def __init__(self, logits: tf.Tensor) -> None:
        self._logits = logits
        self.size = logits.shape[1]

    def mode(self) -> tf.Tensor:
        return tf.cast(self._logits > 0, tf.float32)

    def sample(self, rng: tf.random.Generator) -> tf.Tensor:
        uniform = rng.uniform(tf.shape(self._logits))
        return tf.cast(uniform < tf.sigmoid(self._logits), tf.float32)

    def probabilities(self) -> tf.Tensor:
        return tf.sigmoid(self._logits)

    def log_prob(self, raw: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(raw * self._logits - tf.nn.softplus(self._logits), axis=1)

    def entropy(self) -> tf.Tensor:
        return -self.log_prob(tf.sigmoid(self._logits))


class Gaussian:
    """Independent normals. The log deviation is bounded, so nothing overflows."""

    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor) -> None:
        self._mean = mean
        self.size = mean.shape[1]
        self._log_std = tf.clip_by_value(log_std, *LOG_STD_BOUNDS) + tf.zeros_like(mean)

    def mode(self) -> tf.Tensor:
        return self._mean

    def sample(self, rng: tf.random.Generator) -> tf.Tensor:
        return self._mean + tf.exp(self._log_std) * rng.normal(tf.shape(self._mean))

    def log_prob(self, raw: tf.Tensor) -> tf.Tensor:
        return self._log_density((raw - self._mean) * tf.exp(-self._log_std))

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_std + 0.5 + _HALF_LOG_2PI, axis=1)

    def squashed(self, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns tanh of the sample for standard normal `noise`, and its log density."""
        sample = self._mean + tf.exp(self._log_std) * noise
        # log(1 - tanh(x)^2), in a form that stays finite for large x.
        log_slope = 2 * (math.log(2) - sample - tf.nn.softplus(-2 * sample))
        log_density = self._log_density(noise) - tf.reduce_sum(log_slope, axis=1)
        return tf.tanh(sample), log_density

    def _log_density(self, noise: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(
            0.5 * tf.square(noise) + self._log_std + _HALF_LOG_2PI, axis=1
        )


class ActionDistribution:
    """The product of one distribution for each part of an action space.

    Shapes: logits [B, num_logits]; log_std [num_continuous]; mask [B, num_choices].
    """

    def __init__(
        self,
        codec: ActionCodec,
        logits: tf.Tensor,
        log_std: tf.Tensor | None,
        mask: tf.Tensor | None,
    ) -> None:
        self._codec = codec
        self._by_leaf: list[list[Any]] = []
        next_logits = _Reader(logits)
        next_log_std = _Reader(log_std)
        next_mask = _Reader(mask)
        for leaf, part in codec.parts:
            size = part.stop - part.start
            factors: list[Any] = []
            if isinstance(leaf, spaces.Box):
                factors.append(Gaussian(next_logits(size), next_log_std(size)))
            elif isinstance(leaf, spaces.MultiBinary):
                factors.append(Bernoulli(next_logits(size)))
            for n in specs.choices(leaf):
                factors.append(Categorical(masked(next_logits(n), next_mask(n))))
            self._by_leaf.append(factors)
        self._factors = [factor for factors in self._by_leaf for factor in factors]

    def probabilities(self) -> specs.Nest:
        """Returns, in the action space's structure, the chance of each choice or bit.

        A leaf has them end to end: [B, choices]. A Box has None, as has a space of only those.
        """
        leaves = [
            None
            if isinstance(factors[0], Gaussian)
            else tf.concat([factor.probabilities() for factor in factors], axis=1)
            for factors in self._by_leaf
        ]
        if all(leaf is None for leaf in leaves):
            return None
        return specs.from_leaves(self._codec.nest, leaves)

    def mode(self) -> tf.Tensor:
        return tf.concat([factor.mode() for factor in self._factors], axis=1)

    def sample(self, rng: tf.random.Generator) -> tf.Tensor:
        return tf.concat([factor.sample(rng) for factor in self._factors], axis=1)

    def log_prob(self, raw: tf.Tensor) -> tf.Tensor:
        next_raw = _Reader(raw)
        return tf.add_n(
            [factor.log_prob(next_raw(factor.size)) for factor in self._factors]
        )

    def entropy(self) -> tf.Tensor:
        return tf.add_n([factor.entropy() for factor in self._factors])


class _Reader:
    """Hands out consecutive slices of a tensor's last axis."""

    def __init__(self, tensor: tf.Tensor | None) -> None:
        self._tensor = tensor
        self._end = 0

    def __call__(self, size: int) -> Any:
        self._end += size
        if self._tensor is None or self._tensor.shape[-1] == size:
            return self._tensor
        return self._tensor[..., self._end - size : self._end]


def _check_reachable(leaf: spaces.Space) -> None:
    """Refuses whole-numbered actions of which a graph could not return some."""
    if np.issubdtype(leaf.dtype, np.integer):
        low, high = specs.value_range(leaf)
        if isinstance(leaf, spaces.Box):
            low, high = high, low  # A Box needs only some of its values to be in reach.
        if np.any(low < -_LARGEST_EXACT) or np.any(high > _LARGEST_EXACT):
            raise errors.UserError(
                f"The action space {leaf} lies beyond 2**53, where floats skip whole "
                "numbers. Shift it with a wrapper."
            )


def _start(leaf: spaces.Space) -> np.ndarray:
    return np.asarray(getattr(leaf, "start", 0), np.int64)


def _limits(box: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Returns the box's bounds in `dtype`, narrowed to what survives a cast to its own."""
    largest = np.finfo(box.dtype).max if box.dtype.kind == "f" else _LARGEST_EXACT
    largest = min(float(largest), float(np.finfo(dtype).max))
    exact_low = np.maximum(box.low.astype(np.float64), -largest)
    exact_high = np.minimum(box.high.astype(np.float64), largest)
    low, high = exact_low.astype(dtype), exact_high.astype(dtype)
    # Rounding must not carry a bound outside the box.
    low = np.where(low < exact_low, np.nextafter(low, high), low)
    high = np.where(high > exact_high, np.nextafter(high, low), high)
    return low, high


def _middle_and_half(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Returns what maps [-1, 1] onto the box. Unbounded elements keep their scale."""
    low = box.low.astype(np.float64)
    high = box.high.astype(np.float64)
    has_low = low > -UNBOUNDED
    has_high = high < UNBOUNDED
    low = np.where(has_low, low, np.where(has_high, high - 2, -1))
    high = np.where(has_high, high, low + 2)
    dtype = np.float32 if box.dtype == np.float32 or _IN_FLOAT32.get() else np.float64
    return ((high + low) / 2).astype(dtype), ((high - low) / 2).astype(dtype)
