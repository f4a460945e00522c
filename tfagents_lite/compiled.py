"""Turns a function of tensors into one traced call that takes and returns NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import tensorflow as tf
from tensorflow.python.eager import context


class Compiled:
    """Traces `function` once for each structure, shape and dtype of its arguments.

    Arguments and results are nests of arrays.

    Attributes:
        traces: One for each kind of call so far.
    """

    def __init__(
        self, function: Callable[..., Any], jit_compile: bool, eager: bool = False
    ) -> None:
        self._function = function
        self._eager = eager
        self.retrace(jit_compile)

    def retrace(self, jit_compile: bool) -> None:
        """Forgets the traces, which hold the Python values that the function read."""
        self._jit_compile = jit_compile
        self.traces: dict[Any, Trace] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Any]
        arrays, structure = optree.tree_flatten(arguments)  # type: ignore[arg-type]
        tensors = [tf.constant(array) for array in arrays]
        signature = (structure, *map(_shape_and_dtype, arrays))
        trace = self.traces.get(signature)
        if trace is None:
            trace = Trace(self._function, structure)
            if not self._eager:
                trace.compile(tensors, self._jit_compile)
            self.traces[signature] = trace
        return trace(tensors)


class Trace:
    """A function for one kind of arguments, whose results come back in a single copy.

    Calling the graph by its name skips `tf.function`'s dispatch, which costs more than a
    small network does.
    """

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        self._function = function
        self._arguments = arguments
        self.concrete: Any = None

    def compile(self, tensors: list[tf.Tensor], jit_compile: bool) -> None:
        function = tf.function(self._packed, jit_compile=jit_compile, autograph=False)
        self.concrete = function.get_concrete_function(*tensors)
        self._name = self.concrete.name
        self._captured = self.concrete.captured_inputs

    def __call__(self, tensors: list[tf.Tensor]) -> Any:
        if self.concrete is None:
            packed = self._packed(*tensors)
        else:
            call = context.context().call_function
            (packed,) = call(self._name, tensors + self._captured, 1)
        values = packed.numpy()
        return self._results.unflatten(
            [
                values[part].astype(dtype).reshape(shape)
                for part, dtype, shape in self._layout
            ]
        )

    def _packed(self, *tensors: tf.Tensor) -> tf.Tensor:
        """Joins all results in float64, which holds floats, and integers to 2**53, exactly."""
        results = self._function(*self._arguments.unflatten(tensors))
        leaves, self._results = optree.tree_flatten(results)
        self._layout = []
        columns = [tf.zeros(0, tf.float64)]
        start = 0
        for leaf in map(tf.convert_to_tensor, leaves):
            part = slice(start, start + leaf.shape.num_elements())
            self._layout.append((part, leaf.dtype.as_numpy_dtype, tuple(leaf.shape)))
            columns.append(tf.reshape(tf.cast(leaf, tf.float64), [-1]))
            start = part.stop
        return tf.concat(columns, axis=0)


def _shape_and_dtype(array: Any) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return array.shape, array.dtype
    tensor = tf.constant(array)
    return tuple(tensor.shape), tensor.dtype.name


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

    turns, sums, _ = tf.while_loop(
        lambda i, _, going: (i < count) & going,
        step,
        (tf.constant(0), tf.zeros(width), tf.constant(True)),
        parallel_iterations=1,
    )
    means = sums / tf.cast(turns, tf.float32)
    return {name: means[i] for i, name in enumerate(names)}
