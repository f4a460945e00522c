"""The `export` command: a policy as a SavedModel that needs only TensorFlow."""

import json
import logging
import os
from pathlib import Path

from tfagents_lite import archive
from tfagents_lite.commands.saved_model import PolicyGraph
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing

_log = logging.getLogger(__name__)

PROTOCOL_VERSION = 2
"""Of an export's functions and its protocol.json. Version 1 had no serving signature."""


def export(
    base_dir: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    checkpoint: str | int = "last",
    gin_bindings: parsing.Bindings = (),
) -> None:
    """Writes the deterministic policy into the new folder `out`. See docs/export.md."""
    with open_run(base_dir, checkpoint, gin_bindings, needs_env=False) as run:
        spec = run.agent.spec
        graph = PolicyGraph(run.agent)
        protocol = {
            "format": PROTOCOL_VERSION,
            "agent": type(run.agent).__name__,
            "step": run.step,
            "observation_space": str(spec.observation_space),
            "action_space": str(spec.action_space),
            "stack_size": spec.stack_size,
            "fill_behavior": spec.fill_behavior,
            "atari": spec.protocol,
            "inputs": graph.inputs,
            "outputs": graph.outputs,
        }
        with archive.new_folder(Path(out).expanduser()) as folder:
            graph.save(folder)
            text = json.dumps(protocol, indent=2) + "\n"
            (folder / "protocol.json").write_text(text, "utf-8")
    _log.info("Exported the weights of step %d to %s.", run.step, out)
