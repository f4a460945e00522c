"""Recurrent cores. Memory is one tensor [B, memory_size], zero when an episode starts."""

from typing import Any

import gin
import keras
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.networks.configurable import keep_signature
from tfagents_lite.networks.encoders import DTYPE


class Core(keras.layers.Layer):
    """The base of a recurrent core, which is a Keras layer. A subclass writes `step`.

    The memory is all zeros at an episode's first step. The agent clears it, stores it,
    and unrolls the core over sequences.

    Args:
        memory_size: How many numbers the core carries from one step to the next.
        name: The layer's name. With None, Keras chooses one.
    """

    def __init__(self, memory_size: int, name: str | None = None) -> None:
        super().__init__(name=name, dtype=DTYPE)
        errors.check_integers(1, memory_size=memory_size)
        if type(self).step is Core.step:
            raise errors.UserError(
                f"{type(self).__name__} must define step(inputs, memory), and not call."
            )
        self.memory_size = int(memory_size)
        self._output_size: int | None = None

    def build(self, inputs_shape: Any) -> None:
        """Sublayers build themselves at their first call."""

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        """Does the work that needs no memory, for all steps at once: from `[N, F]` to `[N, P]`.

        `step` gets the results. By default, the inputs are passed on as they are.
        """
        return inputs

    def step(self, inputs: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns an output `[B, O]` and the next memory, from inputs `[B, P]` and the memory."""
        raise NotImplementedError

    def call(
        self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Unrolls from `memory`, which is cleared *before* each step that is `first`.

        Shapes: inputs [T * B, F], time-major; first [T, B]; the outputs [T * B, O].
        """
        length = first.shape[0]
        keep = 1 - tf.cast(first, tf.float32)[..., None]
        projected = self.project(inputs)
        if length == 1:
            return self._checked(*self.step(projected, memory * keep[0]))

        def advance(previous: Any, inputs_t: Any) -> tuple[tf.Tensor, tf.Tensor]:
            _, memory_t = previous
            projected_t, keep_t = inputs_t
            output, memory_t = self.step(projected_t, memory_t * keep_t)
            return output, memory_t

        projected = tf.reshape(projected, [length, -1, projected.shape[1]])
        if self._output_size is None:  # The loop needs that size, and built sublayers.
            self._checked(*self.step(projected[0], memory))
        start = (tf.zeros([memory.shape[0], self._output_size]), memory)
        outputs, memories = tf.scan(
            advance, (projected, keep), start, parallel_iterations=1
        )
        return tf.reshape(outputs, [-1, self._output_size]), memories[-1]

    def _checked(
        self, output: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if output.shape.rank != 2 or memory.shape[1:] != [self.memory_size]:
            raise errors.UserError(
                f"{type(self).__name__}.step must return an output [B, O] and a memory [B, "
                f"{self.memory_size}], not {output.shape} and {memory.shape}."
            )
        self._output_size = output.shape[1]
        return output, memory


class _GatedCore(Core):
    """A cell whose products with the input stay outside the loop over time."""

    gates: int  # Outputs of each kernel, per unit.
    vectors: int  # Vectors of `units` in the memory.

    def __init__(self, units: int, name: str) -> None:
        errors.check_integers(1, units=units)
        super().__init__(units * self.vectors, name)
        self.units = units

    def build(self, inputs_shape: Any) -> None:
        width = self.gates * self.units
        count = (inputs_shape[-1] + int(self.units)) * int(width)
        errors.check_weights(f"A core of {self.units:,} units", count)
        self.kernel = self.add_weight(
            (inputs_shape[-1], width), "orthogonal", name="kernel"
        )
        self.recurrent_kernel = self.add_weight(
            (self.units, width), "orthogonal", name="recurrent_kernel"
        )
        self.bias = self.add_weight((width,), "zeros", name="bias")

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.matmul(inputs, self.kernel) + self.bias


@keep_signature
@gin.configurable
class LSTMCore(_GatedCore):
    """The LSTM of OpenAI baselines, which has no offset on its forget gate.

    Its memory is the cell state and then the hidden state.

    `help(tfagents_lite.networks)` describes the settings that networks share.
    """

    gates = 4
    vectors = 2

    def __init__(self, units: int = 128) -> None:
        super().__init__(units, "lstm")

    def step(
        self, projected: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        cell, hidden = tf.split(memory, 2, axis=1)
        cell, gate = _write_cell(
            projected + tf.matmul(hidden, self.recurrent_kernel), cell
        )
        hidden = gate * tf.tanh(cell)
        return hidden, tf.concat([cell, hidden], axis=1)


@keep_signature
@gin.configurable
class LayerNormLSTMCore(_GatedCore):
    """The `lnlstm` of OpenAI baselines, an LSTM with layer norms.

    It normalises both of its matrix products, and the cell state just before the output.

    `help(tfagents_lite.networks)` describes the settings that networks share.
    """

    gates = 4
    vectors = 2

    def __init__(self, units: int = 128) -> None:
        super().__init__(units, "layer_norm_lstm")

    def build(self, inputs_shape: Any) -> None:
        super().build(inputs_shape)
        sizes = {
            "input": 4 * self.units,
            "recurrent": 4 * self.units,
            "cell": self.units,
        }
        self.gains = [
            self.add_weight((n,), "ones", name=f"{k}_gain") for k, n in sizes.items()
        ]
        self.offsets = [
            self.add_weight((n,), "zeros", name=f"{k}_offset") for k, n in sizes.items()
        ]

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        return self._normalize(0, tf.matmul(inputs, self.kernel)) + self.bias

    def step(
        self, projected: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        cell, hidden = tf.split(memory, 2, axis=1)
        recurrent = self._normalize(1, tf.matmul(hidden, self.recurrent_kernel))
        cell, gate = _write_cell(projected + recurrent, cell)
        hidden = gate * tf.tanh(self._normalize(2, cell))
        return hidden, tf.concat([cell, hidden], axis=1)

    def _normalize(self, which: int, x: tf.Tensor) -> tf.Tensor:
        centered = x - tf.reduce_mean(x, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centered), axis=1, keepdims=True)
        return (
            centered * tf.math.rsqrt(variance + 1e-5) * self.gains[which]
            + self.offsets[which]
        )


@keep_signature
@gin.configurable
class GRUCore(_GatedCore):
    """A GRU whose reset gate applies after the recurrent product, as in cuDNN.

    `help(tfagents_lite.networks)` describes the settings that networks share.
    """

    gates = 3
    vectors = 1

    def __init__(self, units: int = 128) -> None:
        super().__init__(units, "gru")

    def step(
        self, projected: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        x_update, x_reset, x_new = tf.split(projected, 3, axis=1)
        h_update, h_reset, h_new = tf.split(
            tf.matmul(memory, self.recurrent_kernel), 3, axis=1
        )
        update = tf.sigmoid(x_update + h_update)
        candidate = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
        hidden = update * memory + (1 - update) * candidate
        return hidden, hidden


def _write_cell(gates: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns an LSTM's next cell state and its output gate."""
    write, forget, output, candidate = tf.split(gates, 4, axis=1)
    cell = tf.sigmoid(forget) * cell + tf.sigmoid(write) * tf.tanh(candidate)
    return cell, tf.sigmoid(output)
