"""Turns a function of tensors into one traced call that takes and returns NumPy arrays."""

from collections.abc import Callable
from typing import Any

import optree
import tensorflow as tf
from tensorflow.python.eager import context


class Compiled:
    """Traces `function` once, at its first call, for the shapes and dtypes of that call.

    Arguments and results are nests of arrays. Calling the traced function by name skips
    `tf.function`'s dispatch, which costs more than a small network does.
    """

    def __init__(
        self, function: Callable[..., Any], jit_compile: bool, eager: bool = False
    ) -> None:
        self._python, self._eager = function, eager
        self.function = tf.function(
            self._packed, jit_compile=jit_compile, autograph=False
        )
        self.concrete: Any = None

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Any]
        arrays, self._inputs = optree.tree_flatten(arguments)  # type: ignore[arg-type]
        tensors = [tf.constant(array) for array in arrays]
        if self._eager:
            packed = self._packed(*tensors)
        else:
            if self.concrete is None:
                self.concrete = self.function.get_concrete_function(*tensors)
                self._name = self.concrete.name
                self._captured = self.concrete.captured_inputs
            call = context.context().call_function
            (packed,) = call(self._name, tensors + self._captured, 1)
        values = packed.numpy()
        return self._outputs.unflatten(
            [
                values[part].astype(dtype).reshape(shape)
                for part, dtype, shape in self._layout
            ]
        )

    def _packed(self, *tensors: tf.Tensor) -> tf.Tensor:
        """Joins all results in float64, which holds them exactly, for one read back."""
        results = self._python(*self._inputs.unflatten(tensors))
        leaves, self._outputs = optree.tree_flatten(results)
        self._layout, end = [], 0
        columns = [tf.zeros(0, tf.float64)]
        for leaf in map(tf.convert_to_tensor, leaves):
            start, end = end, end + leaf.shape.num_elements()
            self._layout.append(
                (slice(start, end), leaf.dtype.as_numpy_dtype, tuple(leaf.shape))
            )
            columns.append(tf.reshape(tf.cast(leaf, tf.float64), [-1]))
        return tf.concat(columns, axis=0)


def mean_over_loop(
    count: int,
    body: Callable[[tf.Tensor], dict[str, tf.Tensor]],
    go_on: Callable[[dict[str, tf.Tensor]], tf.Tensor] | None = None,
) -> dict[str, tf.Tensor]:
    """Runs `body(i)` for i below `count` in a graph loop, and averages its scalar results.

    The loop ends early after the first result for which `go_on` is false.
    """
    if count == 1:
        return body(tf.constant(0))
    names: list[str] = []
    width = 64  # Names are known only once the body is traced, after the sums are made.

    def step(i: tf.Tensor, sums: tf.Tensor, going: tf.Tensor) -> tuple[tf.Tensor, ...]:
        results = body(i)
        names[:] = results
        if len(names) > width:
            raise ValueError(f"An update may log {width} metrics, not {len(names)}.")
        values = tf.pad(tf.stack(list(results.values())), [[0, width - len(names)]])
        return i + 1, sums + values, go_on(results) if go_on else going

    done, sums, _ = tf.while_loop(
        lambda i, _, going: (i < count) & going,
        step,
        (tf.constant(0), tf.zeros(width), tf.constant(True)),
        parallel_iterations=1,
    )
    means = sums / tf.cast(done, tf.float32)
    return {name: means[i] for i, name in enumerate(names)}
