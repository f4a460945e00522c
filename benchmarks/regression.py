"""Times this checkout against another install of ours, in alternating pairs.

Usage: python benchmarks/regression.py OTHER_PYTHON [ROW...] [--pairs=5]

The rows are our sides of those of `compare.py`. Each side keeps one process for a row, so that
TensorFlow is imported, and a replay filled, only once. Run nothing else meanwhile.
"""

import dataclasses
import json
import logging
import statistics
import subprocess
import sys

import replay_cycle
from absl import app, flags
from workloads import WORKLOADS, Workload

PAIRS = flags.DEFINE_integer("pairs", 5, "Runs of each side.", lower_bound=1)
SERVE = flags.DEFINE_bool("serve", False, "Time the row once for each line of input.")

# The small tasks run for longer than in `compare.py`, to tell a few percent from noise.
TRAINING = {
    name: workload
    if "pong" in name
    else dataclasses.replace(workload, timed=3 * workload.timed)
    for name, workload in WORKLOADS.items()
} | {"dqn_cartpole_preset": Workload("", 1536, 12_288, "dqn_cartpole")}
REPLAY = {
    "replay": ("ours", 20_000),
    "compatible_replay": ("compatible", 20_000),
    "replay_100k": ("ours", 100_000),
    "replay_1M": ("ours", 1_000_000),
}


def serve(row):
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    if row in REPLAY:
        time_once = replay_cycle.filled(*REPLAY[row])
    else:
        import ours

        def time_once():
            ours.run(TRAINING[row])

    print("ready", flush=True)
    for _ in sys.stdin:
        time_once()


def rate(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())["rate"]


def compare(row, other_python):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    arguments = [__file__, "--serve", row]
    with (
        subprocess.Popen([other_python, *arguments], **pipes) as other,
        subprocess.Popen([sys.executable, *arguments], **pipes) as this,
    ):
        for process in (other, this):
            process.stdout.readline()  # Once it is ready.
        pairs = []
        for pair in range(PAIRS.value):
            order = (other, this) if pair % 2 else (this, other)
            rates = {process: rate(process) for process in order}
            pairs.append((rates[other], rates[this]))
    before, after = map(statistics.median, zip(*pairs))
    ratios = sorted(new / old for old, new in pairs)
    print(
        f"| {row} | {before:,.0f} | {after:,.0f} | {statistics.median(ratios):.3f} "
        f"({ratios[0]:.2f} to {ratios[-1]:.2f}) |",
        flush=True,
    )


def main(argv):
    if SERVE.value:
        return serve(argv[1])
    if len(argv) < 2 or set(argv[2:]) - {*TRAINING, *REPLAY}:
        raise app.UsageError(f"Give a Python, then any of: {[*TRAINING, *REPLAY]}.")
    print(
        "| row | other, per second | this | ratio: median (range) |\n|" + " --- |" * 4
    )
    for row in argv[2:] or [*TRAINING, *REPLAY]:
        compare(row, argv[1])


if __name__ == "__main__":
    app.run(main)
