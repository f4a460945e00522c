"""A dense layer whose gradient is quick on the large batches of a batched simulator."""

from typing import Any

import keras
import tensorflow as tf

from tfagents_lite.device import hardware

_MANY_ROWS = 2048
_BLOCK_ROWS = 256


class Dense(keras.layers.Dense):
    """Keras's layer, with a trick for XLA on a CPU. docs/reference/benchmarks.md has the gain.

    The kernel's gradient is a product that sums over the batch. XLA has a quick kernel for
    that only if one factor is already transposed, in blocks that fit the cache.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        rows = (inputs.shape[0] or 0) if inputs.shape.rank == 2 else 0
        is_large = rows >= _MANY_ROWS and rows % _BLOCK_ROWS == 0
        # A wider kernel's blocks would take more memory than the batch does.
        suits_blocks = is_large and min(self.kernel.shape) <= _BLOCK_ROWS
        if not (suits_blocks and hardware.is_under_xla()) or hardware.has_gpu():
            return super().call(inputs, training)
        product = _product(inputs, tf.convert_to_tensor(self.kernel))
        return self.activation(product + self.bias)


@tf.custom_gradient
def _product(inputs: tf.Tensor, kernel: tf.Tensor) -> Any:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if kernel.shape[0] <= kernel.shape[1]:  # The narrower factor is transposed.
            of_kernel = _sum_over_rows(inputs, upstream)
        else:
            of_kernel = tf.transpose(_sum_over_rows(upstream, inputs))
        return tf.matmul(upstream, kernel, transpose_b=True), of_kernel

    return tf.matmul(inputs, kernel), gradients


def _sum_over_rows(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Returns transpose(left) @ right [M, N], for left [B, M] and right [B, N]."""
    blocks = [left.shape[0] // _BLOCK_ROWS, _BLOCK_ROWS, -1]
    (left,) = hardware.as_if_given([tf.transpose(tf.reshape(left, blocks), [0, 2, 1])])
    (products,) = hardware.as_if_given([tf.matmul(left, tf.reshape(right, blocks))])
    return tf.reduce_sum(products, axis=0)
