"""Trains presets on several seeds, and prints what the last weights score.

Usage: python benchmarks/learning.py PRESET... [--seeds=0,1,2,3,4] [--gin_bindings=...]

Each line gives the mean return over 100 evaluation episodes on unseen seeds, and over the
last 100 training episodes.
"""

import csv
import logging
import statistics
import tempfile
import time
from pathlib import Path

from absl import app, flags

import tfagents_lite

SEEDS = flags.DEFINE_list("seeds", list("01234"), "The seeds to train with.")
BINDINGS = flags.DEFINE_multi_string("gin_bindings", [], "Applied to every preset.")
EPISODES = flags.DEFINE_integer("episodes", 100, "For the evaluation.")


def main(argv):
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    bindings = [
        "Runner.eval_episodes = 0",
        "Runner.eval_num_envs = 25",
        *BINDINGS.value,
    ]
    for preset in argv[1:]:
        for seed in map(int, SEEDS.value):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                steps = tfagents_lite.train(folder, preset, bindings, seed=seed)
                seconds = time.perf_counter() - start
                score = tfagents_lite.evaluate(folder, episodes=EPISODES.value)
                with Path(folder, "episodes.csv").open() as file:
                    returns = [float(row["return"]) for row in csv.DictReader(file)]
            print(
                f"{preset} seed {seed}: evaluation {score['mean_return']:.1f}, training "
                f"{statistics.fmean(returns[-100:]):.1f}, {steps} steps in {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
