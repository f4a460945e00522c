"""How `DQNAgent` represents action values: each class owns a head, a target and a loss."""

import abc
import dataclasses
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import gin
import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.learning import losses
from tfagents_lite.networks.q_heads import ImplicitQuantileHead, QHead
from tfagents_lite.replay import Batch

Loss = tuple[tf.Tensor, dict[str, tf.Tensor]]
"""The loss of each sample [B], and any scalar metrics to log."""

Head = Callable[..., tf.Tensor]
"""A network's head, with its noise already chosen."""

_PENALTIES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "huber": losses.huber,
    "mse": tf.square,
    "half_mse": lambda error: 0.5 * tf.square(error),
}


class Use(enum.Enum):
    """What a prediction is for. Only IQN cares: it samples differently for each."""

    ACT = "act"
    ONLINE = "online"
    TARGET = "target"


class Prediction(NamedTuple):
    q: tf.Tensor  # Expected values [B, A].
    outputs: tf.Tensor  # The head's K numbers for each action [B, A, K].
    fractions: tf.Tensor | None = None  # If they are quantiles, which: [B or 1, K].

    def of(self, action: tf.Tensor) -> tf.Tensor:
        """Returns the outputs [B, K] for actions [B], counted from 0."""
        chosen = tf.one_hot(action, self.outputs.shape[1])
        return tf.reduce_sum(self.outputs * chosen[..., None], axis=1)


@dataclasses.dataclass(frozen=True)
class Update:
    """What a loss is computed from."""

    batch: Batch
    action: tf.Tensor  # The batch's actions, counted from 0: [B].
    online: Prediction  # For `batch.observation`; the only one with gradients.
    next_target: Prediction  # The target network's, for `batch.next_observation`.
    next_action: tf.Tensor  # The best legal one; by the online network under double Q.
    target: Callable[[specs.Nest], Prediction]  # Runs the target network on anything.
    # For soft targets, the chance of each next action, in place of `next_action`: [B, A].
    next_policy: tf.Tensor | None = None
    # Whether outputs, unlike `q`, have been through `losses.rescale`.
    rescaled: bool = False

    def q(self) -> tf.Tensor:
        """Returns the online network's values [B] of the actions taken."""
        return tf.gather(self.online.q, self.action, batch_dims=1)

    def expected_next(self, values: tf.Tensor) -> tf.Tensor:
        """Returns the next action's row of `values` [B, A, K], or the next policy's mean."""
        weights = self.next_policy
        if weights is None:
            weights = tf.one_hot(self.next_action, values.shape[1])
        return tf.reduce_sum(values * weights[..., None], axis=1)

    def targets(self) -> tf.Tensor:
        """Returns reward + discount * the next outputs, on the outputs' own scale: [B, K]."""
        outputs = self.next_target.outputs
        next_values = self.expected_next(
            losses.unscale(outputs) if self.rescaled else outputs
        )
        targets = losses.bootstrap(self.batch.reward, self.batch.discount, next_values)
        return losses.rescale(targets) if self.rescaled else targets


class Value(abc.ABC):
    """Subclass this, or one of the classes below, and bind `DQNAgent.value` to it."""

    size = 1  # K.
    support: np.ndarray | None = None  # The values of the atoms, if it has any.

    def head(self, make_head: Callable[[int], QHead]) -> keras.Layer:
        return make_head(self.size)

    def _meaning(self) -> dict[str, Any]:
        """Returns what its outputs stand for, beyond what their shape shows."""
        ends = None if self.support is None else np.take(self.support, [0, -1]).tolist()
        return {"support": ends}

    def predict(
        self, head: Head, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        """Applies the head. There is no `rng` in evaluation."""
        outputs = head(features)
        return Prediction(tf.reduce_mean(outputs, axis=2), outputs)

    @abc.abstractmethod
    def loss(self, update: Update) -> Loss: ...

    def td_error(self, update: Update) -> tf.Tensor:
        """Returns the absolute error [B]: a sum over outputs, and a mean over targets."""
        pairs = update.targets()[:, None] - update.online.of(update.action)[..., None]
        return tf.reduce_sum(tf.reduce_mean(tf.abs(pairs), axis=2), axis=1)

    def unscaled_q(self, outputs: tf.Tensor) -> tf.Tensor:
        """Returns the expected values [B, A] of a head that has learnt rescaled ones."""
        return tf.reduce_mean(losses.unscale(outputs), axis=2)


@gin.configurable
class ScalarValue(Value):
    """One number for each action.

    `loss_type` is 'huber', 'mse' (the squared error) or 'half_mse' (half of it).
    """

    def __init__(self, loss_type: str = "huber") -> None:
        errors.check_choice("loss_type", loss_type, tuple(_PENALTIES))
        self.penalty = _PENALTIES[loss_type]

    def loss(self, update: Update) -> Loss:
        error = update.targets() - update.online.of(update.action)
        return self.penalty(error[:, 0]), {}


@gin.configurable
class CategoricalValue(Value):
    """C51 (arXiv:1707.06887): probabilities on a fixed support. `vmin` defaults to -vmax."""

    def __init__(
        self, num_atoms: int = 51, vmax: float = 10.0, vmin: float | None = None
    ) -> None:
        errors.check_integers(2, num_atoms=num_atoms)
        errors.check_numbers(-np.inf, vmax=vmax, vmin=vmin or 0)
        vmin = -vmax if vmin is None else vmin
        if vmin >= vmax:
            raise errors.UserError(f"vmin ({vmin}) must be below vmax ({vmax}).")
        self.size = num_atoms
        self.support = np.linspace(vmin, vmax, num_atoms, dtype=np.float32)

    def predict(
        self, head: Head, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        logits = head(features)
        return Prediction(
            tf.reduce_sum(tf.nn.softmax(logits) * self.support, axis=2), logits
        )

    def loss(self, update: Update) -> Loss:
        if update.next_policy is None:
            next_logits = update.next_target.of(update.next_action)
        else:  # A mixture of the actions' distributions.
            probabilities = tf.nn.softmax(update.next_target.outputs)
            next_logits = tf.math.log(update.expected_next(probabilities) + 1e-30)
        loss = losses.categorical_loss(
            update.online.of(update.action),
            update.batch.reward,
            update.batch.discount,
            next_logits,
            tf.constant(self.support),
            update.rescaled,
        )
        return loss, {}

    def td_error(self, update: Update) -> tf.Tensor:
        """Returns the absolute error [B] of the expected value."""
        next_q = update.expected_next(update.next_target.q[..., None])[:, 0]
        target = update.batch.reward + update.batch.discount * next_q
        if update.rescaled:
            return tf.abs(losses.rescale(target) - losses.rescale(update.q()))
        return tf.abs(target - update.q())

    def unscaled_q(self, outputs: tf.Tensor) -> tf.Tensor:
        values = losses.unscale(tf.constant(self.support))
        return tf.reduce_sum(tf.nn.softmax(outputs) * values, axis=2)


@gin.configurable
class QuantileValue(Value):
    """QR-DQN (arXiv:1710.10044): values at `num_atoms` fixed quantiles."""

    def __init__(self, num_atoms: int = 200, kappa: float = 1.0) -> None:
        errors.check_integers(1, num_atoms=num_atoms)
        errors.check_positive(kappa=kappa)
        self.size = num_atoms
        self._kappa = float(kappa)

    def loss(self, update: Update) -> Loss:
        quantiles = update.online.of(update.action)
        loss = losses.quantile_loss(
            quantiles, losses.midpoints(self.size), update.targets(), self._kappa
        )
        return loss * self._kappa, {}  # Unlike IQN's, it is not divided by kappa.


@gin.configurable
class ImplicitQuantileValue(Value):
    """IQN (arXiv:1806.06923): values at sampled quantiles; evenly spaced ones in evaluation.

    Args:
        num_tau_samples: For the online network in the loss (N).
        num_tau_prime_samples: For the target (N').
        num_quantile_samples: For choosing actions (K).
        first_frequency: The lowest i in cos(pi * i * fraction): Dopamine's 1, or the paper's 0.
    """

    def __init__(
        self,
        num_tau_samples: int = 64,
        num_tau_prime_samples: int = 64,
        num_quantile_samples: int = 32,
        quantile_embedding_dim: int = 64,
        kappa: float = 1.0,
        first_frequency: int = 1,
    ) -> None:
        errors.check_integers(0, first_frequency=first_frequency)
        errors.check_integers(
            1,
            num_tau_samples=num_tau_samples,
            num_tau_prime_samples=num_tau_prime_samples,
            num_quantile_samples=num_quantile_samples,
            quantile_embedding_dim=quantile_embedding_dim,
        )
        errors.check_positive(kappa=kappa)
        self._counts = {
            Use.ACT: num_quantile_samples,
            Use.ONLINE: num_tau_samples,
            Use.TARGET: num_tau_prime_samples + num_quantile_samples,
        }
        self._first_frequency = first_frequency
        self._embedding_dim = quantile_embedding_dim
        self._kappa = float(kappa)

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"first_frequency": self._first_frequency}

    def head(self, make_head: Callable[[int], QHead]) -> keras.Layer:
        return ImplicitQuantileHead(
            make_head(1), self._embedding_dim, self._first_frequency
        )

    def predict(
        self, head: Head, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        rows = features.shape[0] or tf.shape(features)[0]  # An export takes any batch.
        shape = [rows, self._counts[use]]
        fractions = (
            rng.uniform(shape)
            if rng
            else tf.broadcast_to(losses.midpoints(shape[1]), shape)
        )
        outputs = head(features, tf.ensure_shape(fractions, [None, shape[1]]))
        if use is not Use.TARGET:
            return Prediction(tf.reduce_mean(outputs, axis=2), outputs, fractions)
        k = self._counts[Use.ACT]  # These choose the action; the rest are its targets.
        q = tf.reduce_mean(outputs[..., :k], axis=2)
        return Prediction(q, outputs[..., k:], fractions[:, k:])

    def loss(self, update: Update) -> Loss:
        quantiles = update.online.of(update.action)
        loss = losses.quantile_loss(
            quantiles, update.online.fractions, update.targets(), self._kappa
        )
        return loss, {}
