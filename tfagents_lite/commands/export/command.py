"""Writes a policy in one of the formats, checks it, and describes it."""

import json
import logging
import os
from typing import Any

import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.agents import Mode
from tfagents_lite.commands.export import formats, verification
from tfagents_lite.commands.export.graph import PolicyGraph
from tfagents_lite.commands.trained import Trained, open_run
from tfagents_lite.config import parsing
from tfagents_lite.storage import disk

_log = logging.getLogger(__name__)

PROTOCOL_VERSION = 3
"""Of an export's functions and its protocol.json.

Version 1 had no serving signature. Version 2 was always a SavedModel, gave only the action
and the state, and listed no `tensors`.
"""


def export(
    base_dir: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    format: str = "savedmodel",
    checkpoint: str | int = "last",
    gin_bindings: parsing.Bindings = (),
) -> None:
    """Writes a run's policy as a model that runs without this library.

    See docs/how-to/export.md.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        out: The folder to write into, which must be new or empty.
        format: `'savedmodel'`, `'litert'` or `'onnx'`. The last two need the extras of
            those names.
    """
    errors.check_choice("format", format, tuple(formats.BY_NAME))
    writer = formats.BY_NAME[format]()
    # A GPU multiplies with fewer digits than the runtimes that the policy is compared with.
    with (
        tf.device("CPU"),
        open_run(base_dir, checkpoint, gin_bindings, needs_env=False) as run,
        disk.new_folder(out) as folder,
        disk.writing(out),
    ):
        graphs = [PolicyGraph(run.agent, writer.narrow)]
        if run.agent.evaluation_mode is Mode.SAMPLE:
            sample = PolicyGraph(run.agent, writer.narrow, samples=True)
            if sample.noise_size:
                graphs.append(sample)
        writer.write(graphs, folder)
        for graph in graphs:
            verification.verify(run.agent, graph, writer.open(graph, folder), format)
        text = json.dumps(_protocol(run, graphs, format), indent=2) + "\n"
        (folder / "protocol.json").write_text(text, "utf-8")
    _log.info(
        "Exported the weights of step %d to %s. It acts as the policy does.",
        run.step,
        out,
    )
    if len(graphs) > 1:
        _log.info("Its evaluations sample their actions, as the model `sample` does.")


def _protocol(run: Trained, graphs: list[PolicyGraph], format: str) -> dict[str, Any]:
    spec = run.agent.spec
    return {
        "format": PROTOCOL_VERSION,
        "model": format,
        "agent": type(run.agent).__name__,
        "step": run.step,
        "observation_space": str(spec.observation_space),
        "action_space": str(spec.action_space),
        "stack_size": spec.stack_size,
        "fill_behavior": spec.fill_behavior,
        "atari": spec.protocol,
        **graphs[0].metadata,
        **_interface(graphs[0]),
        "sample": _interface(graphs[1]) if len(graphs) > 1 else None,
    }


def _interface(graph: PolicyGraph) -> dict[str, Any]:
    return {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "tensors": {
            name: {
                "dtype": tensor.dtype.name,
                "shape": list(tensor.shape or ()) or None,
            }
            for name, tensor in graph.tensors.items()
        },
    }
