"""Trains the hindsight presets, and prints how often the last weights reach their goal.

Usage: python benchmarks/goals.py [TASK...] [--seeds=0,1,2]

Success is over 100 episodes on unseen seeds. It needs `pip install panda-gym highway-env`.
"""

import logging
import sys
import tempfile
from pathlib import Path

from absl import app, flags

import tfagents_lite

SEEDS = flags.DEFINE_list("seeds", list("012"), "The seeds to train with.")

TASKS = {
    "bits": ("dqn_her", "goal_toys:Bits-v0", 10_000),
    "bits_without": ("dqn", "goal_toys:Bits-v0", 10_000),
    "panda": ("sac_her", "panda_gym:PandaReach-v3", 20_000),
    "parking": ("sac_her", "highway_env:parking-v0", 40_000),
}
BINDINGS = ["Runner.eval_episodes = 0", "Runner.info_keys = ['is_success']"]


def main(argv):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    for name in argv[1:] or TASKS:
        preset, env, steps = TASKS[name]
        for seed in map(int, SEEDS.value):
            with tempfile.TemporaryDirectory() as folder:
                tfagents_lite.train(
                    folder, preset, BINDINGS, env=env, steps=steps, seed=seed
                )
                success = tfagents_lite.evaluate(folder, episodes=100)[
                    "info/is_success"
                ]
            print(f"{name}, {preset} seed {seed}: {success:.0%}", flush=True)


if __name__ == "__main__":
    app.run(main)
