"""Runs the updates that `gpu_export.py` wrote on JAX's first device, and times them.

Usage: python benchmarks/gpu_run.py FILE...

It needs only JAX and NumPy, and prints a line of JSON for each preset and precision.
Differences are from TensorFlow's float32 on a CPU, relative to the size of its values.
"""

import json
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

REPEATS = 21


def stand_in(shape, deviation, seed):
    """Returns a large weight. NumPy's legacy generator is the same in every version."""
    values = np.random.RandomState(seed).standard_normal(shape) * deviation
    return values.astype(np.float32)


def milliseconds(call):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times), 3)


def difference(values, reference):
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))


def measure(jax, path, precision, program):
    saved = np.load(path)
    about = json.loads(saved["about"].item())
    inputs = [
        saved[source] if isinstance(source, str) else stand_in(*source)
        for source in about["inputs"][precision]
    ]
    on_device = jax.device_put(inputs)
    count = about["arguments"]

    # The program takes a variable's memory over, and gives it back as one of its outputs.
    text = saved[precision].tobytes().decode()
    reused = re.findall(r"parameter_number = (\d+)[^<]*<i64: (\d+)>", text)
    reused = [(int(place), int(output)) for place, output in reused]

    def call(arguments):
        outputs = program.execute([*arguments, *on_device[count:]])
        for place, output in reused:
            on_device[place] = outputs[output]
        return np.asarray(outputs[0])

    results = call(on_device[:count])
    return {
        "updates": about["updates"],
        "loss": difference(results[0], saved["loss"]),
        "gradients": difference(results[1 : 1 + len(saved["means"])], saved["means"]),
        "ms": milliseconds(lambda: call(on_device[:count])),
        "ms_with_upload": milliseconds(lambda: call(jax.device_put(inputs[:count]))),
    }


def main(*paths):
    import jax
    import jax.extend

    jax.config.update("jax_enable_x64", True)  # Counts and packed results need it.
    backend, devices = jax.extend.backend.get_backend(), jax.devices()[:1]
    print(f"{devices[0].device_kind}, JAX {jax.__version__}", file=sys.stderr)
    cases = [(path, name) for path in paths for name in ("float32", "bfloat16")]

    def compile_case(path, precision):
        text = np.load(path)[precision].tobytes().decode()
        return backend.compile_and_load(text, devices)

    with ThreadPoolExecutor() as pool:  # All are compiled before any is timed.
        programs = [pool.submit(compile_case, *case) for case in cases]
    for (path, precision), program in zip(cases, programs):
        row = {"preset": Path(path).stem, "precision": precision}
        try:
            row |= measure(jax, path, precision, program.result())
        except jax.errors.JaxRuntimeError as error:
            row["error"] = str(error)[:500]
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
