"""Imports TensorFlow quietly, with the process-wide settings that training needs."""

import contextlib
import ctypes
import functools
import gc
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfagents_lite import errors

# Each of our flags for XLA on a GPU, and the user's flag that it gives way to.
_XLA_FLAGS = {
    # XLA otherwise leaves convolutions out of its CUDA graphs, and launches each alone.
    "--xla_gpu_enable_command_buffer=+CONVOLUTION": "--xla_gpu_enable_command_buffer=",
    # This pass gives NaN to some small networks. XLA adds it to the user's own list.
    "--xla_disable_hlo_passes=dot-strength-reduction": "--xla_enable_hlo_passes_only=",
}


def import_tensorflow() -> None:
    """Imports TensorFlow, unless the program has done so, and sets XLA up for a GPU.

    Start-up messages are hidden unless `TF_CPP_MIN_LOG_LEVEL` is set below 3.
    """
    if "keras" in sys.modules:
        backend = sys.modules["keras"].backend.backend()
    else:  # The variable wins over the user's keras.json.
        backend = os.environ["KERAS_BACKEND"] = (
            os.environ.get("KERAS_BACKEND") or "tensorflow"
        )
    if backend != "tensorflow":
        raise errors.UserError(
            f"Keras's backend is '{backend}', and tfagents-lite needs 'tensorflow'. Set "
            "KERAS_BACKEND=tensorflow before Keras is imported."
        )
    if "tensorflow" not in sys.modules:
        _import_with_our_settings()
    _set_up_xla()


def import_tensorflow_for_command() -> None:
    """Does what `import_tensorflow` does, and hides the import's objects from the collector.

    They last as long as the process. Searching them for garbage, during the import and at
    exit, takes a quarter of a short command. Every other object that exists by then is
    hidden too, so this is only for a process of our own.
    """
    if "tensorflow" in sys.modules:
        import_tensorflow()
        return
    gc.disable()
    try:
        import_tensorflow()
    finally:
        gc.freeze()
        gc.enable()


def _import_with_our_settings() -> None:
    try:
        tempfile.gettempdir()
    except FileNotFoundError as error:
        raise errors.UserError(
            f"Could not write a temporary file. {error.strerror}. Make room there, or set "
            "TMPDIR."
        ) from None
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off on older CPUs, where it halves an Atari update.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _hidden_stderr() if quiet else contextlib.nullcontext():
        import tensorflow as tf

        tf.config.list_physical_devices()


@functools.cache
def _set_up_xla() -> None:
    """Adds our flags to the user's, where TensorFlow has an NVIDIA GPU.

    They do not stay in `XLA_FLAGS`, where another XLA would find them: that of a simulator
    in JAX ends its process at a flag that it does not know.
    """
    import tensorflow as tf

    if not (tf.test.is_built_with_cuda() and tf.config.get_visible_devices("GPU")):
        return
    original = os.environ.get("XLA_FLAGS")
    theirs = original or ""
    if os.path.isfile(theirs):  # The variable may name a file of flags.
        theirs = Path(theirs).read_text()
    ours = " ".join(flag for flag, rival in _XLA_FLAGS.items() if rival not in theirs)
    try:
        # This is xla::ParseDebugOptionFlagsFromEnv(bool read_the_variable_again). Python
        # could reach it only by running a graph, which fixes the devices and the threads.
        library = Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
        parse = ctypes.CDLL(str(library))["_ZN3xla28ParseDebugOptionFlagsFromEnvEb"]
    except (
        OSError,
        AttributeError,
    ):  # Another build reads them when it first compiles.
        os.environ["XLA_FLAGS"] = f"{theirs} {ours}"
        return
    parse(False)
    os.environ["XLA_FLAGS"] = ours
    parse(True)
    if original is None:
        del os.environ["XLA_FLAGS"]
    else:
        os.environ["XLA_FLAGS"] = original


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
