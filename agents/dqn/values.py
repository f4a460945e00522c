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
    """What a Q-network gives for a batch of B observations, with A actions.

    Attributes:
        q: The expected value of each action: `[B, A]`.
        outputs: The head's K numbers for each action: `[B, A, K]`.
        fractions: For sampled quantiles, the fractions that they stand at: `[B or 1, K]`.
    """

    q: tf.Tensor
    outputs: tf.Tensor
    fractions: tf.Tensor | None = None

    def of(self, action: tf.Tensor) -> tf.Tensor:
        """Returns the outputs `[B, K]` for the actions `[B]`, which are counted from 0."""
        chosen = tf.one_hot(action, self.outputs.shape[1])
        return tf.reduce_sum(self.outputs * chosen[..., None], axis=1)


@dataclasses.dataclass(frozen=True)
class Update:
    """What `Value.loss` is given.

    Attributes:
        batch: The sampled `Batch`. Its `reward` and `discount` cover the n steps.
        action: The actions that were taken, counted from 0: `[B]`.
        online: The online network's `Prediction` for `batch.observation`. Only this one
            has gradients.
        next_target: The target network's `Prediction` for `batch.next_observation`.
        next_action: The best legal next actions, counted from 0: `[B]`. Under
            `double_dqn`, the online network chooses them.
        target: A function that returns the target network's `Prediction` for any other
            observations.
        next_policy: For soft targets, the chance of each next action, in place of
            `next_action`: `[B, A]`. It is otherwise None.
        rescaled: Whether the outputs, unlike `q`, are on the scale of `rescale_values`.
    """

    batch: Batch
    action: tf.Tensor
    online: Prediction
    next_target: Prediction
    next_action: tf.Tensor
    target: Callable[[specs.Nest], Prediction]
    next_policy: tf.Tensor | None = None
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
        """Returns the usual targets `[B, K]`: reward + discount * the next outputs.

        They are on the outputs' own scale. `rescale_values` and `munchausen` reach a
        `Value` of your own only through these targets.
        """
        outputs = self.next_target.outputs
        next_values = self.expected_next(
            losses.unscale(outputs) if self.rescaled else outputs
        )
        targets = losses.bootstrap(self.batch.reward, self.batch.discount, next_values)
        return losses.rescale(targets) if self.rescaled else targets


class Value(abc.ABC):
    """The base of DQN's kinds of value. Each owns a head, a target and a loss.

    Subclass this or one of its subclasses, write `loss`, and bind `DQNAgent.value` to
    your class.

    Attributes:
        size: K, how many numbers the head gives for each action.
    """

    size = 1
    support: np.ndarray | None = None  # The values of the atoms, if it has any.

    def head(self, make_head: Callable[[int], QHead]) -> keras.Layer:
        """Returns the head's layer. `make_head(K)` makes the usual one."""
        return make_head(self.size)

    def _meaning(self) -> dict[str, Any]:
        """Returns what its outputs stand for, beyond what their shape shows."""
        ends = None if self.support is None else np.take(self.support, [0, -1]).tolist()
        return {"support": ends}

    def predict(
        self, head: Head, features: tf.Tensor, use: Use, rng: tf.random.Generator | None
    ) -> Prediction:
        """Applies the head to features, and returns a `Prediction`.

        In evaluation, `rng` is None.
        """
        outputs = head(features)
        return Prediction(tf.reduce_mean(outputs, axis=2), outputs)

    @abc.abstractmethod
    def loss(self, update: Update) -> Loss:
        """Returns each sample's loss `[B]` for an `Update`, and a dict of metrics to log."""

    def td_error(self, update: Update) -> tf.Tensor:
        """Returns the absolute error `[B]`: a sum over outputs, and a mean over targets.

        It is a step's priority if `DQNAgent.priority` is `'td_error'`.
        """
        pairs = update.targets()[:, None] - update.online.of(update.action)[..., None]
        return tf.reduce_sum(tf.reduce_mean(tf.abs(pairs), axis=2), axis=1)

    def unscaled_q(self, outputs: tf.Tensor) -> tf.Tensor:
        """Returns the expected values [B, A] of a head that has learnt rescaled ones."""
        return tf.reduce_mean(losses.unscale(outputs), axis=2)


@gin.configurable
class ScalarValue(Value):
    """One number for each action, as in DQN.

    Args:
        loss_type: The penalty on the error: `'huber'`, `'mse'` for the squared error, or
            `'half_mse'` for half of that. A subclass applies it with
            `self.penalty(error)`.
    """

    def __init__(self, loss_type: str = "huber") -> None:
        errors.check_choice("loss_type", loss_type, tuple(_PENALTIES))
        self.penalty = _PENALTIES[loss_type]

    def loss(self, update: Update) -> Loss:
        error = update.targets() - update.online.of(update.action)
        return self.penalty(error[:, 0]), {}


@gin.configurable
class CategoricalValue(Value):
    """C51 (arXiv:1707.06887), which gives probabilities on a fixed support of returns.

    Args:
        num_atoms: How many evenly spaced returns the support has.
        vmax: The highest return of the support, in the rewards that the learner sees.
        vmin: The lowest return of the support. With None, it is `-vmax`.
    """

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
    """QR-DQN (arXiv:1710.10044), which gives the return at fixed quantiles.

    Args:
        num_atoms: How many evenly spaced quantiles there are.
        kappa: The size of error at which the quantile Huber loss turns from squared to
            linear.
    """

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
    """IQN (arXiv:1806.06923), which gives the return at sampled quantiles.

    In evaluation, the quantiles are evenly spaced.

    Args:
        num_tau_samples: How many quantiles of the online network the loss samples. This
            is the paper's N.
        num_tau_prime_samples: How many quantiles of the target the loss samples. This is
            the paper's N'.
        num_quantile_samples: How many quantiles are averaged to choose an action. This is
            the paper's K.
        quantile_embedding_dim: How many cosines describe a quantile's fraction to the
            network.
        kappa: The size of error at which the quantile Huber loss turns from squared to
            linear.
        first_frequency: The lowest i in those cosines, `cos(pi * i * fraction)`. Dopamine
            has 1, and the paper has 0.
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
