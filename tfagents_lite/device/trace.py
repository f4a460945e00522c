"""One graph of a compiled function, and the cheapest way to run it."""

import itertools
import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

import optree
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core

from tfagents_lite.device import code_space, determinism
from tfagents_lite.device.inputs import Inputs

_log = logging.getLogger(__name__)

_SLOW_UNDER_XLA = re.compile(r"Conv($|[23]D)|DepthwiseConv")  # On a CPU.

Copies = Iterable[tuple[tf.Variable, tf.Variable]]
"""Variables, each with the one to use in its place."""


class Trace:
    """A function for one kind of arguments, whose results come back in a single copy.

    Calling the graph by its name skips `tf.function`'s dispatch, which costs more than a
    small network does.

    Attributes:
        unrepeatable: TensorFlow's reason, if it has refused to make this deterministic.
    """

    def __init__(
        self, function: Callable[..., Any], inputs: Inputs, deterministic: bool
    ) -> None:
        self.function = function
        self.inputs = inputs
        self.concrete: Any = None
        self.unrepeatable = ""
        self._needs_determinism = deterministic

    def compile(self, tensors: list[tf.Tensor], jit_compile: bool) -> None:
        if jit_compile:
            code_space.check()
        self.graph_function = tf.function(
            self._packed, jit_compile=jit_compile, autograph=False
        )
        self.concrete = self.graph_function.get_concrete_function(*tensors)
        self._name = self.concrete.name.decode()
        self._is_xla = jit_compile
        self._context = context.context()
        self._device = self._context.device_name  # Each thread has its own.
        # These are for TensorFlow's own graph optimiser, and are parsed at every call.
        options = {} if jit_compile else self._context.function_call_options.as_attrs()
        self._options = tuple(itertools.chain(*options.items())) or None

    def nodes(self) -> list[Any]:
        """Returns the graph's operations, with those of its loops and inner functions."""
        graph = self.concrete.graph.as_graph_def()
        return [*graph.node, *(n for f in graph.library.function for n in f.node_def)]

    def suits_xla(self, tensors: list[tf.Tensor]) -> bool:
        """Returns whether XLA can compile it for a CPU, and is the better choice there.

        Its gradients of a convolution are far slower than oneDNN's, it can get bfloat16
        wrong, and it does not draw TensorFlow's global random numbers from the run's seed.
        """
        bfloat16 = tf.bfloat16.as_datatype_enum
        for node in self.nodes():
            has_bfloat16 = "T" in node.attr and node.attr["T"].type == bfloat16
            if _SLOW_UNDER_XLA.match(node.op) or has_bfloat16 or draws_globally(node):
                return False
        try:
            self.graph_function.experimental_get_compiler_ir(*tensors)("hlo_serialized")
        except (ValueError, tf.errors.OpError):
            return False
        return True

    def use_copies(self, copies: Copies) -> None:
        """A graph takes its variables' handles as inputs, so it needs no new trace."""
        self._copies = list(copies)
        handles = {id(variable.handle): copy.handle for variable, copy in self._copies}
        self._captured = [handles.get(id(x), x) for x in self.concrete.captured_inputs]

    def execute(self, tensors: list[tf.Tensor]) -> tf.Tensor:
        """Returns the packed results, which a GPU may still be working on."""
        if self.concrete is None:
            return self._packed(*tensors)
        if not self._needs_determinism:
            return self._run(tensors)
        try:
            with determinism.required():
                packed = self._run(tensors)
        except tf.errors.OpError as error:
            self.unrepeatable = determinism.refusal(error)
            if not self.unrepeatable:
                raise
            _log.warning("This run is not repeatable. %s", self.unrepeatable)
            self.compile(tensors, self._is_xla)  # XLA remembers a failure by its name.
            self.use_copies(self._copies)
            packed = self._run(tensors)
        # XLA reads the switch as it compiles, and TensorFlow's own kernels at every call.
        self._needs_determinism = not (self._is_xla or self.unrepeatable)
        return packed

    def _run(self, tensors: list[tf.Tensor]) -> tf.Tensor:
        try:
            (packed,) = pywrap_tfe.TFE_Py_Execute(
                self._context._handle,
                self._device,
                self._name,
                tensors + self._captured,
                self._options,
                1,
            )
        except core._NotOkStatusException as status:
            raise core._status_to_exception(status) from None
        return packed

    def unpack(self, values: Any) -> Any:
        return self._results.unflatten(
            [
                values[part].astype(dtype).reshape(shape)
                for part, dtype, shape in self._layout
            ]
        )

    def _packed(self, *tensors: tf.Tensor) -> tf.Tensor:
        """Joins all results in float64, which holds floats, and integers to 2**53, exactly."""
        results = self.function(*self.inputs.receive(tensors))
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


def draws_globally(node: Any) -> bool:
    """Returns whether an operation draws from a stream that no variable holds."""
    return "seed2" in node.attr
