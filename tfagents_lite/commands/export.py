"""The `export` command: a policy as a SavedModel that needs only TensorFlow."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import archive, specs
from tfagents_lite.agents.base import Agent, Mode
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.networks import weights

_log = logging.getLogger(__name__)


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
        description = {
            "format": archive.FORMAT_VERSION,
            "agent": type(run.agent).__name__,
            "step": run.step,
            "observation_space": str(spec.observation_space),
            "action_space": str(spec.action_space),
            "stack_size": spec.stack_size,
            "fill_behavior": spec.fill_behavior,
            "atari": spec.protocol,
        }
        with archive.new_folder(Path(out).expanduser()) as folder:
            tf.saved_model.save(_module(run.agent), str(folder))
            (folder / "protocol.json").write_text(
                json.dumps(description, indent=2) + "\n", "utf-8"
            )
    _log.info("Exported the weights of step %d to %s.", run.step, out)


def _module(agent: Agent) -> tf.Module:
    spec = agent.spec
    blank = {"memory": np.zeros(agent.memory_size, np.float32)}
    if spec.stack_size > 1:
        blank["frames"] = spec.blank_stack()

    def initial_state(batch_size: tf.Tensor) -> dict[str, Any]:
        return specs.map_nest(
            lambda x: tf.zeros([batch_size, *x.shape], x.dtype), blank
        )

    def act(
        observation: specs.Nest, first: tf.Tensor, state: dict[str, Any]
    ) -> tuple[Any, Any]:
        def push(stack: tf.Tensor, frame: tf.Tensor) -> tf.Tensor:
            frame = frame[..., None]
            fill = frame if spec.fill_behavior == "first" else tf.zeros_like(frame)
            starts = tf.reshape(first, [-1] + [1] * (stack.shape.rank - 1))
            return tf.concat([tf.where(starts, fill, stack[..., 1:]), frame], axis=-1)

        state = dict(state)
        if "frames" in state:
            observation = state["frames"] = specs.map_nest(
                push, state["frames"], observation
            )
        choice = agent.policy(
            observation, first, state["memory"], None, Mode.DETERMINISTIC
        )
        return choice.action, {**state, "memory": choice.memory}

    def batched(nest: specs.Nest) -> specs.Nest:
        return specs.map_nest(lambda x: tf.TensorSpec([None, *x.shape], x.dtype), nest)

    inputs = [specs.zeros(spec.observation_space), np.zeros((), bool), blank]
    module = tf.Module()
    # A tf.Module does not find Keras variables by itself.
    layers = [layer for part in agent.parts.values() for layer in part]
    module.weights = [variable.value for variable in weights.variables(layers)]
    module.initial_state = tf.function(
        initial_state, [tf.TensorSpec([], tf.int32)], autograph=False
    )
    module.act = tf.function(act, batched(inputs), autograph=False)
    return module
