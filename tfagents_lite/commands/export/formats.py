"""Writes a policy's graph in each format, and opens the result with that format's runtime."""

import abc
import contextlib
import json
import os
import re
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.commands.export.graph import PolicyGraph

Model = Callable[[dict[str, np.ndarray]], dict[str, Any]]
"""One step of a written policy, from its inputs to its outputs by name."""

ONNX_OPSET = 17


class Format(abc.ABC):
    """Making one imports its extra."""

    narrow = True  # As for `PolicyGraph`.

    @abc.abstractmethod
    def write(self, graphs: Sequence[PolicyGraph], folder: Path) -> None:
        """Writes the deterministic graph, and then the one that samples, if it is given."""

    @abc.abstractmethod
    def open(self, graph: PolicyGraph, folder: Path) -> list[Model]:
        """Returns each way that there is to run what `write` wrote of this graph."""


class SavedModel(Format):
    narrow = False

    def write(self, graphs: Sequence[PolicyGraph], folder: Path) -> None:
        signatures = dict(zip(("serving_default", "sample"), (g.serve for g in graphs)))
        _save(graphs[0].module(with_act=True), folder, signatures)

    def open(self, graph: PolicyGraph, folder: Path) -> list[Model]:
        model = tf.saved_model.load(str(folder))
        if graph.noise_size:
            return [lambda inputs: model.signatures["sample"](**inputs)]

        def serve(inputs: dict[str, np.ndarray]) -> dict[str, Any]:
            return model.signatures["serving_default"](**inputs)

        return [serve, lambda inputs: serve(inputs) | graph.call_act(model, inputs)]


class _Files(Format):
    """Gives each graph a file of its own, so that each file has one way to be called."""

    suffix: str

    @abc.abstractmethod
    def _convert(self, graph: PolicyGraph, folder: Path) -> bytes: ...

    def write(self, graphs: Sequence[PolicyGraph], folder: Path) -> None:
        for graph in graphs:
            self._path(graph, folder).write_bytes(self._convert(graph, folder))

    def _path(self, graph: PolicyGraph, folder: Path) -> Path:
        return folder / f"{'sample' if graph.noise_size else 'policy'}{self.suffix}"


class LiteRT(_Files):
    suffix = ".tflite"

    def __init__(self) -> None:
        self._runtime = errors.import_extra("ai_edge_litert.interpreter", "litert")

    def _convert(self, graph: PolicyGraph, folder: Path) -> bytes:
        if graph.in_float64:
            raise errors.UserError(
                "LiteRT cannot compute in float64, and an observation varies too little "
                "beside its size for float32. Use --format=onnx, or subtract its usual "
                "value in the environment."
            )
        for name, tensor in graph.tensors.items():
            if tensor.dtype == tf.uint64:
                raise errors.UserError(
                    f"LiteRT cannot compute with uint64, the dtype of {name}. Use "
                    "--format=onnx, or train on int64."
                )
        with tempfile.TemporaryDirectory(dir=folder) as saved:
            _save(
                graph.module(with_act=False),
                Path(saved),
                {"serving_default": graph.serve},
            )
            converter = tf.lite.TFLiteConverter.from_saved_model(saved)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
            with _refusal("LiteRT"):
                return converter.convert()

    def open(self, graph: PolicyGraph, folder: Path) -> list[Model]:
        content = self._path(graph, folder).read_bytes()
        with _refusal("LiteRT"):
            interpreter = self._runtime.Interpreter(model_content=content)
            serve = interpreter.get_signature_runner("serving_default")
        return [lambda inputs: serve(**inputs)]


class ONNX(_Files):
    suffix = ".onnx"

    def __init__(self) -> None:
        self._converter = errors.import_extra("tf2onnx.convert", "onnx")
        self._runtime = import_onnxruntime()

    def _convert(self, graph: PolicyGraph, folder: Path) -> bytes:
        # The converter copies each constant dozens of times, so the large ones go round it.
        serve, matrices = graph.with_matrices_as_inputs()
        with _refusal("ONNX"):
            model, _ = self._converter.from_function(
                serve,
                serve.input_signature,
                opset=ONNX_OPSET,
                custom_op_handlers={
                    "SelectV2": (_as_where, []),
                    "Erfc": (_as_difference, []),
                    "Expm1": (_as_difference, []),
                },
            )
        _make_constant(model.graph, matrices)
        _blank_negative_one_hots(model.graph)
        for tensor in (*model.graph.input, *model.graph.output):
            for axis in tensor.type.tensor_type.shape.dim[:1]:
                axis.dim_param = "batch"
        for name, values in graph.metadata.items():
            model.metadata_props.add(key=name, value=json.dumps(values))
        return model.SerializeToString()

    def open(self, graph: PolicyGraph, folder: Path) -> list[Model]:
        content = self._path(graph, folder).read_bytes()
        with _refusal("ONNX"):  # The converter passes on the ops that it does not know.
            session = self._runtime.InferenceSession(
                content, providers=["CPUExecutionProvider"]
            )
        names = [output.name for output in session.get_outputs()]
        return [lambda inputs: dict(zip(names, session.run(names, inputs)))]


BY_NAME: dict[str, Callable[[], Format]] = {
    "savedmodel": SavedModel,
    "litert": LiteRT,
    "onnx": ONNX,
}


def import_onnxruntime() -> ModuleType:
    """Imports it with its usage reports to Microsoft off, unless the user has chosen."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return errors.import_extra("onnxruntime", "onnx")


def _as_where(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """By itself, tf2onnx turns `tf.where` into products, which let a NaN through a mask."""
    node.type = "Where"


def _as_difference(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """ONNX lacks gelu's Erfc, which is 1 - Erf, and celu's Expm1, which is Exp - 1."""
    is_erfc = node.type == "Erfc"
    value = graph.make_node("Erf" if is_erfc else "Exp", node.input).output[0]
    one = graph.make_const(f"{name}/one", np.ones((), np.float32)).output[0]
    node.type = "Sub"
    graph.replace_inputs(node, [one, value] if is_erfc else [value, one])


def _make_constant(graph: Any, variables: dict[str, Any]) -> None:
    """Replaces the inputs that `variables` names by their values, or drops those not read."""
    from_array = errors.import_extra("onnx.numpy_helper", "onnx").from_array
    read = set(_names_read(graph))
    for place, tensor in reversed(list(enumerate(graph.input))):
        if (name := tensor.name) in variables:
            del graph.input[place]
            if name in read:
                graph.initializer.append(from_array(variables[name].numpy(), name))


def _names_read(graph: Any) -> Iterator[str]:
    """Yields each node's inputs, also inside branches and loops."""
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


def _blank_negative_one_hots(graph: Any) -> None:
    """Moves negative indices past the end, where they give all zeros as in TensorFlow.

    ONNX counts them from the end. They come from a stack's blank frames, if a Discrete
    space starts above 0.
    """
    make_node = errors.import_extra("onnx.helper", "onnx").make_node
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "OneHot":
            continue
        index, depth, _ = node.input
        zero, negative, end, moved = (f"{node.output[0]}/{i}" for i in range(4))
        node.input[0] = moved
        before = [
            make_node("Sub", [index, index], [zero]),
            make_node("Less", [index, zero], [negative]),
            make_node("CastLike", [depth, index], [end]),
            make_node("Where", [negative, end, index], [moved]),
        ]
        for offset, new in enumerate(before):
            graph.node.insert(place + offset, new)


@contextlib.contextmanager
def _refusal(target: str) -> Iterator[None]:
    """Explains the failure of a converter or a runtime. Their errors share no other class."""
    try:
        yield
    except OSError:  # The disk is at fault, and not the policy.
        raise
    except Exception as error:
        # Without the places in the graph, which come before the name of each op.
        text = re.sub(
            r"<unknown>:0: \w+: (loc\(.*\): )?(called from)?", " ", str(error)
        )
        raise errors.UserError(
            f"This policy cannot be converted to {target}; --format=savedmodel takes any "
            f"TensorFlow op. {textwrap.shorten(text, 400)}"
        ) from error


def _save(module: tf.Module, folder: Path, signatures: dict[str, Any]) -> None:
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:  # TensorFlow's ops write the files.
        cause = re.search(r"; ([^;\[\n]*\w)", error.message)
        raise OSError(cause[1] if cause else error.message) from error
