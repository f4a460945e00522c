"""Whether runs can use the GPU that Ray gives them, and how much of its memory."""

import os
import subprocess
import sys

from tfagents_lite import errors

MEGABYTES_VARIABLE = "TFAGENTS_LITE_GPU_MEGABYTES"
"""Tells a sweep's trainer the most GPU memory that it may take. With 0 it sees no GPU."""

_COUNT_GPUS = (
    "from tfagents_lite import startup; startup.import_tensorflow(); "
    "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
)


def tensorflow_finds_one() -> bool:
    """Asks in a new process, which sees the devices that a trainer started here would."""
    result = subprocess.run(
        [sys.executable, "-c", _COUNT_GPUS], capture_output=True, text=True
    )
    return result.returncode == 0 and result.stdout.split()[-1] != "0"


def variables(share: float) -> dict[str, str]:
    """Returns the environment variables that hold a trainer to its share of a GPU."""
    if share == 0:
        return {"CUDA_VISIBLE_DEVICES": "", MEGABYTES_VARIABLE: "0"}
    if share == 1:
        return {}
    # A tenth is left for each process's CUDA context.
    return {MEGABYTES_VARIABLE: str(int(0.9 * share * _total_megabytes()))}


def _total_megabytes() -> int:
    """Returns the memory of the device that Ray chose."""
    query = ["--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        device = f"--id={os.environ['CUDA_VISIBLE_DEVICES']}"
        return int(subprocess.check_output(["nvidia-smi", device, *query]))
    except (KeyError, OSError, ValueError, subprocess.CalledProcessError):
        raise errors.UserError(
            "Runs can share a GPU only if nvidia-smi gives the size of its memory, and "
            "here it does not. Set --gpus_per_run to 1 or 0."
        ) from None
