"""Optimisers that match the published baselines, and gin names for Keras's own."""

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


@gin.configurable
class FusedAdam(keras.optimizers.Optimizer):
    """Adam in one kernel for each variable.

    Args:
        epsilon_form: 'keras' adds epsilon before the second moment's bias correction, as
            Keras and TensorFlow 1 do; 'optax' adds it after, as optax and PyTorch do. The
            first acts like an epsilon 32 times larger at update 1, and 3.2 times at 100.
    """

    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        epsilon_form: str = "optax",
    ) -> None:
        super().__init__(learning_rate=learning_rate)
        errors.check_numbers(0, 1 - 1e-7, beta_1=beta_1, beta_2=beta_2)
        errors.check_positive(epsilon=epsilon)
        errors.check_choice("epsilon_form", epsilon_form, ("keras", "optax"))
        self.beta_1, self.beta_2 = float(beta_1), float(beta_2)
        self.epsilon, self.epsilon_form = float(epsilon), epsilon_form

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self._means, self._squares = self.add_optimizer_variables(
                variables, ["momentum", "velocity"]
            )

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        count = tf.cast(self.iterations + 1, tf.float32)
        beta_2_power = self.beta_2**count
        scale = tf.sqrt(1 - beta_2_power) if self.epsilon_form == "optax" else 1.0
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._means[index].value.handle,
            v=self._squares[index].value.handle,
            beta1_power=self.beta_1**count,
            beta2_power=beta_2_power,
            lr=tf.convert_to_tensor(learning_rate),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon * scale,
            grad=tf.convert_to_tensor(gradient),
        )


@gin.configurable
class CenteredRMSprop(keras.optimizers.RMSprop):
    """TensorFlow 1's centered RMSProp, whose mean square starts at 1 instead of 0."""

    def __init__(
        self, learning_rate: float = 2.5e-4, rho: float = 0.95, epsilon: float = 1e-5
    ) -> None:
        errors.check_numbers(0, 1, rho=rho)
        errors.check_positive(epsilon=epsilon)
        super().__init__(learning_rate, rho=rho, epsilon=epsilon, centered=True)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            for velocity in self._velocities:
                velocity.assign(tf.ones(velocity.shape))


class Descent:
    """An optimiser tied to its variables, with gradient clipping."""

    def __init__(
        self,
        optimizer: OptimizerFactory,
        variables: Sequence[keras.Variable],
        max_grad_norm: float | None,
    ) -> None:
        self._max_grad_norm = max_grad_norm
        self.variables = list(variables)
        self.optimizer = optimizer(learning_rate=0.0)
        self.optimizer.build(self.variables)

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        sources = [variable.value for variable in self.variables]
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients]

    def apply(self, gradients: list[tf.Tensor], learning_rate: tf.Tensor) -> tf.Tensor:
        """Takes one step, and returns the gradients' norm before clipping."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_grad_norm is not None:
            scale = self._max_grad_norm / tf.maximum(norm, self._max_grad_norm)
            gradients = [gradient * scale for gradient in gradients]
        self.optimizer.learning_rate.assign(learning_rate)
        self.optimizer.apply(gradients, self.variables)
        return norm

    def minimize(
        self, tape: tf.GradientTape, loss: tf.Tensor, learning_rate: tf.Tensor
    ) -> tf.Tensor:
        return self.apply(self.gradients(tape, loss), learning_rate)
