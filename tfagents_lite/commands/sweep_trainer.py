"""The command line for a sweep's runs: it saves and exits when its input closes.

That happens however its parent ends, so a lost worker leaves no trainer behind.
"""

import os
import signal
import threading
import time

from tfagents_lite import startup
from tfagents_lite.commands.cli import main
from tfagents_lite.sweeps import gpus

_SAVE_SECONDS = 120


def limit_gpu_memory() -> None:
    """Holds TensorFlow to the memory that the sweep gave this run. Call it before any op."""
    if gpus.MEGABYTES_VARIABLE not in os.environ:
        return
    startup.import_tensorflow_for_command()
    import tensorflow as tf

    megabytes = int(os.environ[gpus.MEGABYTES_VARIABLE])
    if not megabytes:
        tf.config.set_visible_devices([], "GPU")
        return
    limit = tf.config.LogicalDeviceConfiguration(memory_limit=megabytes)
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.set_logical_device_configuration(gpu, [limit])


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SAVE_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)  # It hangs, and a second signal ends it.


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    limit_gpu_memory()
    main()
