"""Trains our offline agents and d3rlpy's on two replays of mixed quality, and prints the scores.

Usage: python benchmarks/offline.py [--folder=runs/offline] [--seeds=0,1,2] [--sides=ours,d3rlpy]

Each dataset is the whole replay of one run of 100,000 steps, which is made once. A score is the
mean return of the last weights over 100 episodes on unseen seeds. It needs MuJoCo and Box2D.
"""

import logging
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from compare import HERE, python_of

import tfagents_lite
from tfagents_lite import datasets
from tfagents_lite.envs import make_env

FOLDER = flags.DEFINE_string("folder", "runs/offline", "Where the datasets are kept.")
SEEDS = flags.DEFINE_list("seeds", list("012"), "The seeds to train with.")
SIDES = flags.DEFINE_list("sides", ["ours", "d3rlpy"], "Whose agents to train.")

UPDATES = 50_000
# The run that makes each dataset, our presets that learn from it, and d3rlpy's agents.
TASKS = {
    "LunarLander-v3": (
        ["dqn", "DQNAgent.replay_capacity = 200_000"],
        ["bc", "cql", "iql"],
        ["cql"],
    ),
    "Hopper-v5": (["sac_mujoco"], ["bc", "td3_bc", "iql"], ["td3_bc", "iql"]),
}
NO_EVALUATION = "Runner.eval_episodes = 0"


def write_arrays(run, env):
    """Writes the replay for d3rlpy, which wants a last observation only at a time limit."""
    data = datasets.read(run, make_env(env).spec)
    is_last = ~data.is_step
    kept = ~np.roll(data.terminated, 1)
    arrays = {
        "observations": data.observation.astype(np.float32),
        "actions": data.action,
        "rewards": data.reward,
        "terminals": data.terminated.astype(np.float32),
        "timeouts": is_last.astype(np.float32),
    }
    path = run.with_suffix(".npz")
    np.savez(path, **{name: array[kept] for name, array in arrays.items()})
    return path


def ours(preset, dataset, env, seed):
    with tempfile.TemporaryDirectory() as folder:
        tfagents_lite.train(
            folder,
            preset,
            NO_EVALUATION,
            dataset=dataset,
            env=env,
            steps=UPDATES,
            seed=seed,
        )
        result = tfagents_lite.evaluate(
            folder, episodes=100, gin_bindings="Runner.eval_num_envs = 25"
        )
    return f"{preset} seed {seed}: evaluation {result['mean_return']:.1f}"


def theirs(name, arrays, env, seed):
    arguments = map(str, [name, 1, arrays, env, seed, UPDATES])
    command = [python_of("d3rlpy"), HERE / "peer_d3rlpy.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


def main(argv):
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    for env in argv[1:] or TASKS:
        (preset, *bindings), presets, peers = TASKS[env]
        run = Path(FOLDER.value, env)
        if not run.exists():
            tfagents_lite.train(
                run, preset, [NO_EVALUATION, *bindings], env=env, steps=100_000
            )
        arrays = write_arrays(run, env)
        for seed in map(int, SEEDS.value):
            for name in presets * ("ours" in SIDES.value):
                print(env, "ours", ours(name, run, env, seed), flush=True)
            for name in peers * ("d3rlpy" in SIDES.value):
                print(env, "d3rlpy", theirs(name, arrays, env, seed), flush=True)


if __name__ == "__main__":
    app.run(main)
