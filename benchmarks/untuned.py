"""Compares the presets for an unknown task with Stable-Baselines3's defaults.

Usage: python benchmarks/untuned.py [SIDE...] [--peers=.peers] [--scores=untuned.jsonl]

The sides are `ours`, `rescaled` (ours, in other units) and `sb3`; by default all. Each score
is the mean return of the last weights over 100 episodes. Scores are added to a file as they
come, so a second call runs only what is missing. The tasks need `gymnasium[box2d]`.
"""

import json
import logging
import statistics
import subprocess
import tempfile
from pathlib import Path

import compare
from absl import app, flags
from untuned_tasks import EPISODES, PAIRS, RESCALED, REWARD_FACTOR, SEEDS, make

SCORES = flags.DEFINE_string("scores", "untuned.jsonl", "Where scores are kept.")


def ours(preset, task, steps, seed, rescaled=False):
    import tfagents_lite

    def env():
        return make(task, rescaled)

    bindings = ["Runner.eval_episodes = 0", "Runner.eval_num_envs = 25"]
    with tempfile.TemporaryDirectory() as folder:
        tfagents_lite.train(folder, preset, bindings, env=env, steps=steps, seed=seed)
        result = tfagents_lite.evaluate(folder, episodes=EPISODES, env=env)
    return result["mean_return"] / (REWARD_FACTOR if rescaled else 1)


def sb3(*run):
    script = compare.HERE / "untuned_sb3.py"
    command = [compare.python_of("sb3"), script, *map(str, run)]
    return float(subprocess.check_output(command))


SIDES = {
    "ours": (PAIRS, ours),
    "rescaled": (RESCALED, lambda *run: ours(*run, rescaled=True)),
    "sb3": (PAIRS, sb3),
}


def read_scores():
    path = Path(SCORES.value)
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {tuple(row[:-1]): row[-1] for row in rows}


def print_table(pairs, side, baseline):
    """A row passes if its median is at least the baseline's, less a pooled deviation."""
    scores = read_scores()
    print(f"\n| preset | task | steps | {side} | {baseline} | passes at | passed |")
    print("|" + " --- |" * 7)
    for pair in pairs:
        both = [[scores.get((s, *pair, i)) for i in SEEDS] for s in (side, baseline)]
        if any(None in each for each in both):
            continue
        deviation = statistics.fmean(map(statistics.variance, both)) ** 0.5
        mark = statistics.median(both[1]) - deviation
        cells = [", ".join(f"{score:.1f}" for score in each) for each in both]
        passed = "yes" if statistics.median(both[0]) >= mark else "no"
        preset, task, steps = pair
        row = [f"`{preset}`", task, f"{steps:,}", *cells, f"{mark:.1f}", passed]
        print(f"| {' | '.join(row)} |")


def main(argv):
    if set(argv[1:]) - SIDES.keys():
        raise app.UsageError(f"The sides are {', '.join(SIDES)}.")
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    for side in argv[1:] or SIDES:
        pairs, score = SIDES[side]
        for run in [(*pair, seed) for pair in pairs for seed in SEEDS]:
            if (side, *run) not in read_scores():
                row = json.dumps([side, *run, score(*run)])
                with open(SCORES.value, "a") as file:
                    print(row, file=file)
    print_table(PAIRS, "ours", "sb3")
    print_table(RESCALED, "rescaled", "ours")


if __name__ == "__main__":
    app.run(main)
