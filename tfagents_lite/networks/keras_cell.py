"""Lets any Keras RNN cell be a core."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.networks.cores import Core
from tfagents_lite.networks.encoders import flatten

CoreFactory = Callable[[], keras.Layer]


def make_core(factory: CoreFactory | None) -> Core | None:
    if factory is None:
        return None
    layer = factory()
    if isinstance(layer, Core):
        return layer
    if isinstance(layer, keras.layers.RNN):
        layer = layer.cell
    if not (isinstance(layer, keras.Layer) and hasattr(layer, "state_size")):
        raise errors.UserError(
            "core must make a tfagents_lite.networks.Core, or a Keras RNN cell such as "
            f"keras.layers.LSTMCell(64), not {layer!r}."
        )
    return KerasCell(layer)


class KerasCell(Core):
    """The memory is the cell's states end to end, each less its initial value."""

    def __init__(self, cell: keras.Layer) -> None:
        initial = _initial_states(cell)
        shapes = [tuple(x.shape[1:]) for x in keras.tree.flatten(initial)]
        super().__init__(sum(map(math.prod, shapes)), name="keras_cell")
        self.cell = cell

    def step(self, inputs: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        initial = _initial_states(self.cell)
        starts = [tf.cast(x, tf.float32) for x in keras.tree.flatten(initial)]
        parts = tf.split(memory, [x.shape.num_elements() for x in starts], axis=1)
        states = [tf.reshape(p, [-1, *x.shape[1:]]) + x for p, x in zip(parts, starts)]
        output, states = self.cell(inputs, keras.tree.pack_sequence_as(initial, states))
        for cell in getattr(self.cell, "cells", [self.cell]):
            if hasattr(cell, "reset_dropout_mask"):  # It would keep one for ever.
                cell.reset_dropout_mask()
                cell.reset_recurrent_dropout_mask()
        moved = [
            tf.cast(s, tf.float32) - x
            for s, x in zip(keras.tree.flatten(states), starts)
        ]
        return flatten(output), flatten(moved)


def _initial_states(cell: Any) -> Any:
    """Returns them as the cell takes them, for a batch of one."""
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(batch_size=1)
    return [tf.zeros([1, size]) for size in keras.tree.flatten(cell.state_size)]
