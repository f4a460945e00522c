"""Imports TensorFlow quietly, with the process-wide settings that training needs."""

import contextlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator


def import_tensorflow() -> None:
    """Imports TensorFlow, unless the program has done so with settings of its own.

    Start-up messages are hidden unless `TF_CPP_MIN_LOG_LEVEL` is set below 3.
    """
    if "tensorflow" in sys.modules:
        return
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on older CPUs, where it halves an Atari update.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _hidden_stderr() if quiet else contextlib.nullcontext():
        import tensorflow as tf

        tf.config.list_physical_devices()


@contextlib.contextmanager
def _hidden_stderr() -> Iterator[None]:
    """Hides what C++ code writes to stderr, unless the block fails."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as hidden:
        os.dup2(hidden.fileno(), 2)
        try:
            yield
        except Exception:
            hidden.seek(0)
            os.write(original, hidden.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)
