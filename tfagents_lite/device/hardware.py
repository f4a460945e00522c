"""Which device TensorFlow computes on, and what a graph must do differently there."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfagents_lite import errors, specs
from tfagents_lite.device import diagnosis

# Without XLA, a GPU has no kernel that gathers these.
_NO_GPU_GATHER = (tf.uint8, tf.int8, tf.uint16, tf.int16, tf.uint32, tf.uint64)

_cpu_only = False  # For every thread.


def has_gpu() -> bool:
    """Returns whether graphs run on a GPU."""
    return not _cpu_only and bool(tf.config.get_visible_devices("GPU"))


@contextlib.contextmanager
def using(device: str) -> Iterator[None]:
    """What is made in this block computes on `device`: 'auto', 'cpu' or 'gpu'."""
    global _cpu_only
    if device == "gpu" and not has_gpu():
        cause = diagnosis.why_no_gpu() or "TensorFlow sees none."
        raise errors.UserError(
            f"Runner.device is 'gpu', but there is no GPU to use. {cause} With "
            "Runner.device = 'auto', the CPU takes its place."
        )
    if device != "cpu" or not has_gpu():
        yield
        return
    _cpu_only = True
    try:
        with tf.device("CPU:0"):
            yield
    finally:
        _cpu_only = False


def try_allocating(size: int) -> None:
    """Raises `tf.errors.ResourceExhaustedError` if the device has not `size` bytes free."""
    tf.zeros(size // 8, tf.int64)


def name() -> str:
    if not has_gpu():
        return "CPU"
    gpu = tf.config.get_visible_devices("GPU")[0]
    return f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name')})"


def is_under_xla() -> bool:
    """Returns whether XLA will compile the graph that is being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def as_if_given(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """Keeps XLA from merging what made these into what reads them, which changes rounding."""
    if not is_under_xla():
        return tensors
    return list(xla.optimization_barrier(*tensors))


def mean_over_rows(
    function: Callable[[tf.Tensor], Sequence[tf.Tensor]], rows: tf.Tensor
) -> list[tf.Tensor]:
    """Returns the mean of each result of `function(row)`, which must broadcast over `rows`.

    On a CPU, XLA writes every row's results to memory before it adds them. A loop keeps
    them in the cache.
    """
    if not is_under_xla() or has_gpu():
        return [tf.reduce_mean(result, axis=0) for result in function(rows)]
    zeros = [tf.zeros_like(result) for result in function(rows[0])]
    sums = tf.foldl(lambda sums, row: [*map(tf.add, sums, function(row))], rows, zeros)
    return [total / rows.shape[0] for total in sums]


def gather_rows(nest: specs.Nest, rows: tf.Tensor) -> specs.Nest:
    """As `tf.gather` on each tensor, but frames of bytes never leave a GPU."""

    def gather(x: tf.Tensor) -> tf.Tensor:
        if x.dtype not in _NO_GPU_GATHER or is_under_xla() or not has_gpu():
            return tf.gather(x, rows)
        row_shape = x.shape[1:]
        per_word = 8 // x.dtype.size
        if per_word == 1 or row_shape.num_elements() % per_word:
            return tf.cast(tf.gather(tf.cast(x, tf.int64), rows), x.dtype)
        words = tf.bitcast(tf.reshape(x, [x.shape[0], -1, per_word]), tf.int64)
        picked = tf.bitcast(tf.gather(words, rows), x.dtype)
        return tf.reshape(picked, [*rows.shape, *row_shape])

    return specs.map_nest(gather, nest)
