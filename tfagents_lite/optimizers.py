"""Optimisers that match the published baselines, and gin names for Keras's own.

These settings mean the same in every optimiser that takes them.

Args:
    learning_rate: The step size, if you use the optimiser by itself. An agent sets it
        from the agent's own `learning_rate`, and refuses one that is bound here.
    beta_1: The share of the gradients' running mean that stays at each update.
    beta_2: The share of the gradients' running mean square that stays at each update.
    epsilon: A small number in the step's denominator, which keeps it away from 0.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gin
import keras
import tensorflow as tf

from tfagents_lite import errors

OptimizerFactory = Callable[..., keras.optimizers.Optimizer]

for _name in (
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Lion",
    "Nadam",
    "RMSprop",
    "SGD",
):
    gin.external_configurable(
        getattr(keras.optimizers, _name), module="keras.optimizers"
    )


def instantiate(factory: OptimizerFactory) -> keras.optimizers.Optimizer:
    """Returns an optimiser whose learning rate is ours to set, and starts at 0.

    It refuses any argument that would have no effect in an agent.
    """
    own_rate = errors.UserError(
        "The optimizer's own learning_rate would do nothing, as the agent's replaces it. "
        "Give the number, or a function of the agent step, as the agent's learning_rate. "
        "A function that makes the optimizer must pass its learning_rate on unchanged."
    )
    if isinstance(factory, functools.partial):
        names = [*inspect.signature(factory.func).parameters][: len(factory.args)]
        if "learning_rate" in [*names, *factory.keywords]:
            raise own_rate
    marker = 2.0**-7  # Exact in any float, and no one's choice.
    optimizer = factory(learning_rate=marker)
    rate = getattr(optimizer, "learning_rate", None)
    if not isinstance(rate, keras.Variable) or float(rate.numpy()) != marker:
        raise own_rate
    rate.assign(0.0)
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if inner.use_ema and not inner.ema_overwrite_frequency:
        raise errors.UserError(
            f"{type(inner).__name__}.use_ema keeps an average of the weights that an "
            "agent would never use. Set it to False, or set ema_overwrite_frequency."
        )
    if inner.loss_scale_factor is not None:
        errors.check_positive(loss_scale_factor=inner.loss_scale_factor)
    return optimizer


@gin.configurable
class FusedAdam(keras.optimizers.Optimizer):
    """Adam, in one kernel for each variable. It is the default of every agent but PQN.

    `help(tfagents_lite.optimizers)` describes the settings that optimisers share.

    Args:
        epsilon_form: `'optax'` adds epsilon after the second moment's bias correction, as
            optax and PyTorch do. `'keras'` adds it before, as Keras and TensorFlow 1 do.
            That acts like an epsilon 32 times larger at update 1, and 3.2 times larger at
            update 100. The difference matters at Atari's large epsilons, so each preset
            uses the form of its source.
        weight_decay: Each update also takes away `learning_rate * weight_decay` of every
            weight, apart from the gradient, as in AdamW (arXiv:1711.05101).
        decay_biases: Whether weights with fewer than two axes, such as biases, decay too.
    """

    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        epsilon_form: str = "optax",
        weight_decay: float = 0.0,
        decay_biases: bool = True,
    ) -> None:
        errors.check_numbers(0, weight_decay=weight_decay)
        errors.check_booleans(decay_biases=decay_biases)
        errors.check_numbers(0, 1 - 1e-7, beta_1=beta_1, beta_2=beta_2)
        errors.check_positive(epsilon=epsilon)
        errors.check_choice("epsilon_form", epsilon_form, ("keras", "optax"))
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay or None)
        self.beta_1 = float(beta_1)
        self.beta_2 = float(beta_2)
        self.epsilon = float(epsilon)
        self.epsilon_form = epsilon_form
        self.decay_biases = decay_biases
        self._scalars: Callable[[tf.DType], dict[str, Any]] = self._make_scalars

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        if not self.decay_biases:
            self.exclude_from_weight_decay([v for v in variables if v.ndim < 2])
        super().build(variables)
        self._means, self._squares = self.add_optimizer_variables(
            variables, ["momentum", "velocity"]
        )

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        # All variables of one dtype share these, and on a GPU each is several kernels.
        self._scalars = functools.cache(self._make_scalars)
        try:
            super().apply(grads, trainable_variables)
        finally:
            self._scalars = self._make_scalars

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        scalars = self._scalars(variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._means[index].value.handle,
            v=self._squares[index].value.handle,
            beta1_power=scalars["beta_1_power"],
            beta2_power=scalars["beta_2_power"],
            lr=tf.cast(learning_rate, variable.dtype),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=scalars["epsilon"],
            grad=tf.convert_to_tensor(gradient),
        )

    def _make_scalars(self, dtype: tf.DType) -> dict[str, Any]:
        """Returns what depends on the count of updates."""
        count = tf.cast(self.iterations + 1, dtype)
        beta_2_power = self.beta_2**count
        scale = tf.sqrt(1 - beta_2_power) if self.epsilon_form == "optax" else 1.0
        return {
            "beta_1_power": self.beta_1**count,
            "beta_2_power": beta_2_power,
            "epsilon": self.epsilon * scale,
        }


@gin.configurable
class RAdam(FusedAdam):
    """Rectified Adam (arXiv:1908.03265), which needs no warm-up of the learning rate.

    Its first five steps are plain momentum. Later ones are Adam's, times a factor that
    rises towards 1 as the second moment becomes reliable.

    `help(tfagents_lite.optimizers)` describes the settings that optimisers share.
    """

    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        # Every argument is given, so that bindings of FusedAdam do not reach this class.
        super().__init__(learning_rate, beta_1, beta_2, epsilon, "optax", 0.0, True)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        scalars = self._scalars(variable.dtype)
        # At a rate of 0, this only updates the moments.
        super().update_step(gradient, variable, scalars["adam_rate"])
        mean = self._means[self._get_variable_index(variable)].value
        tf.raw_ops.ResourceApplyGradientDescent(
            var=variable.handle, alpha=scalars["momentum_rate"], delta=mean
        )

    def _make_scalars(self, dtype: tf.DType) -> dict[str, Any]:
        # In float32, rho loses all its digits at the first steps.
        count = tf.cast(self.iterations + 1, tf.float64)
        beta_2_power = tf.constant(self.beta_2, tf.float64) ** count
        rho_limit = 2 / (1 - self.beta_2) - 1
        rho = rho_limit - 2 * count * beta_2_power / (1 - beta_2_power)
        squared = (
            (rho - 4)
            * (rho - 2)
            * rho_limit
            / ((rho_limit - 4) * (rho_limit - 2) * rho)
        )
        is_adaptive = rho >= 5
        factor = tf.cast(tf.sqrt(tf.where(is_adaptive, squared, 0)), dtype)
        learning_rate = tf.cast(self.learning_rate, dtype)
        correction = 1 - self.beta_1 ** tf.cast(count, dtype)
        return super()._make_scalars(dtype) | {
            "adam_rate": factor * learning_rate,
            "momentum_rate": tf.where(is_adaptive, 0.0, learning_rate / correction),
        }


@gin.configurable
class CenteredRMSprop(keras.optimizers.RMSprop):
    """RMSProp that divides by the gradients' standard deviation, as in the first DQN.

    `help(tfagents_lite.optimizers)` describes the settings that optimisers share.

    Args:
        rho: The share of the gradients' running mean and mean square that stays at each
            update.
        form: With `'tf1'`, as in TensorFlow 1, the mean square starts at 1, and epsilon
            is inside the square root. With `'torch'`, as in PyTorch, it starts at 0, and
            epsilon is outside.
    """

    def __init__(
        self,
        learning_rate: float = 2.5e-4,
        rho: float = 0.95,
        epsilon: float = 1e-5,
        form: str = "tf1",
    ) -> None:
        errors.check_numbers(0, 1, rho=rho)
        errors.check_positive(epsilon=epsilon)
        errors.check_choice("form", form, ("tf1", "torch"))
        super().__init__(learning_rate, rho=rho, epsilon=epsilon, centered=True)
        self.form = form

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        if self.form == "tf1":
            for velocity in self._velocities:
                velocity.assign(tf.ones(velocity.shape))

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.form == "tf1":
            return super().update_step(gradient, variable, learning_rate)
        index = self._get_variable_index(variable)
        gradient = tf.convert_to_tensor(gradient)
        mean, square = self._average_gradients[index], self._velocities[index]
        mean.assign(self.rho * mean + (1 - self.rho) * gradient)
        square.assign(self.rho * square + (1 - self.rho) * tf.square(gradient))
        deviation = tf.sqrt(tf.maximum(square - tf.square(mean), 0))
        rate = tf.cast(learning_rate, variable.dtype)
        variable.assign_sub(rate * gradient / (deviation + self.epsilon))
