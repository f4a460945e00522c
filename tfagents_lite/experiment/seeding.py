"""Seeds the global random streams for a run, and gives the caller's back afterwards."""

import contextlib
import random
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

# Neither library has a public way to read its global stream.
from keras.src.backend.common import global_state
from tensorflow.python.eager import context

_KERAS_STATE = ("global_random_seed", "global_seed_generator")


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python's, NumPy's, Keras's and TensorFlow's streams until the block ends."""
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    keras_state = {
        name: global_state.get_global_attribute(name) for name in _KERAS_STATE
    }
    tensorflow_seed = context.global_seed()
    # It draws a seed for each operation, and exists only once a global seed is set.
    operation_seeds = getattr(context.context(), "_rng", None)
    try:
        keras.utils.set_random_seed(int(seed))
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for name, value in keras_state.items():
            global_state.set_global_attribute(name, value)
        tf.random.set_seed(tensorflow_seed)
        if operation_seeds is not None:
            context.context()._rng = operation_seeds
