"""Runs the peers and us in alternation, and prints the tables of docs/reference/benchmarks.md.

Usage: python benchmarks/compare.py [ROW...] [--repeats=5] [--peers=.peers]

It installs each peer from PyPI into an environment of its own, once. Every side uses a GPU
if it finds one. Run nothing else meanwhile.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import venv
from pathlib import Path

from absl import app, flags
from workloads import WORKLOADS

REPEATS = flags.DEFINE_integer("repeats", 5, "Runs of each side.", lower_bound=1)
PEERS = flags.DEFINE_string("peers", ".peers", "Where the peers are installed.")
GPU_PEERS = flags.DEFINE_bool(
    "cuda_peers", False, "Install JAX with CUDA, for Dopamine."
)

HERE = Path(__file__).parent
PACKAGES = {
    "sb3": "torch==2.13.0 stable-baselines3 sb3-contrib sbx-rl cpprb ale-py box2d pygame-ce opencv-python-headless",
    "dopamine": "dopamine-rl",
    "d3rlpy": "torch==2.13.0 d3rlpy mujoco imageio box2d pygame",
}
PARTS = ("environment", "acting", "replay", "update")
REPLAY = "replay_cycle.py"
CEILING = "host_ceiling.py"
OVERLAP = "Runner.overlap = True"
ONE_THREAD = "TF_NUM_INTRAOP_THREADS=1"


def beside_sbx(name, **variants):
    return {
        "peer": ("sb3", "peer_sbx.py", name),
        "default": (None, "ours.py", name),
        **{side: (None, "ours.py", name, *more) for side, more in variants.items()},
    }


# Each row's sides: the baseline first. A side is an environment, a script and its arguments.
ROWS = {
    name: {
        "peer": (workload.peer, f"peer_{workload.peer}.py", name),
        "default": (None, "ours.py", name),
        **({"fast": (None, "ours.py", name, "fast")} if "pong" in name else {}),
    }
    for name, workload in WORKLOADS.items()
} | {
    "sbx_dqn": beside_sbx(
        "dqn_cartpole", overlap=[OVERLAP], overlap_one_thread=[OVERLAP, ONE_THREAD]
    ),
    "sbx_sac": beside_sbx("sac_pendulum", no_xla=["SACAgent.jit_compile = False"]),
    "sbx_ppo": beside_sbx("ppo_cartpole"),
    "sbx_batched": {
        "peer": ("sb3", "batched.py", "sbx"),
        "default": (None, "batched.py", "ours"),
    },
    "batched_size": {n: (None, "batched.py", "ours", n) for n in ("1024", "10240")},
    "host_ceiling": {
        "emulator": (None, CEILING, "emulator"),
        "0 ms": (None, CEILING, "0"),
        "0 ms, overlap": (None, CEILING, "0", OVERLAP),
        "3 ms": (None, CEILING, "3"),
        "3 ms, overlap": (None, CEILING, "3", OVERLAP),
    },
    "slow_envs": {side: (None, "slow_envs.py", side) for side in ("limit", "ray")},
    "replay": {"peer": ("sb3", REPLAY, "cpprb"), "default": (None, REPLAY, "ours")},
    "compatible_replay": {
        "peer": ("dopamine", REPLAY, "dopamine"),
        "default": (None, REPLAY, "compatible"),
    },
    "replay_size": {
        "100k": (None, REPLAY, "ours", "100000"),
        "1M": (None, REPLAY, "ours", "1000000"),
    },
}


def python_of(peer):
    if peer is None:
        return sys.executable
    peer = "sb3" if peer == "sbx" else peer  # They share an environment.
    folder = Path(PEERS.value, peer)
    if not (folder / "installed").exists():
        packages = PACKAGES[peer].split() + ["jax[cuda12]"] * (
            GPU_PEERS.value and peer == "dopamine"
        )
        venv.create(folder, with_pip=True)
        subprocess.run(
            [folder / "bin/pip", "install", "--quiet", *packages], check=True
        )
        (folder / "installed").touch()
    return folder / "bin/python"


def measure(peer, script, *arguments):
    return measure_with(python_of(peer), script, *arguments)


def measure_with(python, script, *arguments):
    command = [python, HERE / script, *arguments]
    variables = os.environ | {"BENCHMARK_LAUNCHED": str(time.time())}
    if ONE_THREAD in command:
        command.remove(ONE_THREAD)
        variables.update([ONE_THREAD.split("=")])
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} {' '.join(arguments)} failed:\n{done.stderr}")
    result = json.loads(done.stdout.splitlines()[-1])
    print(script, *arguments, f"{result['rate']:.1f}/s", file=sys.stderr, flush=True)
    return result


def run_row(name):
    sides = dict(ROWS[name])
    results = {side: [] for side in sides}
    for repeat in range(REPEATS.value):
        for side, command in sides.items():
            result = measure(*command)
            on_pytorch = command[1] in ("peer_sb3.py", "peer_d3rlpy.py")
            if repeat == 0 and on_pytorch and "pong" not in name:
                # PyTorch can be quicker on one thread. The peer keeps the better setting.
                single = measure(*command, "1")
                if single["rate"] > result["rate"]:
                    sides[side], result = (*command, "1"), single
            results[side].append(result)
    return results


def median(runs, key):
    return statistics.median(run.get(key, 0) for run in runs)


def main(argv):
    if unknown := set(argv[1:]) - set(ROWS):
        raise app.UsageError(
            f"No row is called {unknown.pop()}. The rows: {', '.join(ROWS)}."
        )
    results = {name: run_row(name) for name in argv[1:] or ROWS}
    print(
        "| row | side | per second: median (range) | ratio, by pairs | start-up, s | peak GB |"
    )
    print("|" + " --- |" * 6)
    for name, sides in results.items():
        baseline = [run["rate"] for run in next(iter(sides.values()))]
        for side, runs in sides.items():
            rate, rates = median(runs, "rate"), [run["rate"] for run in runs]
            ratios = sorted(ours / theirs for ours, theirs in zip(rates, baseline))
            print(
                f"| {name} | {side} | {rate:,.1f} ({min(rates):,.1f} to {max(rates):,.1f}) "
                f"| {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) "
                f"| {median(runs, 'startup_seconds'):.1f} "
                f"| {median(runs, 'peak_bytes') / 1e9:.2f} |"
            )
    print(f"\n| µs a step | side | {' | '.join(PARTS)} | runner |\n|" + " --- |" * 7)
    for name, sides in results.items():
        for side, runs in sides.items():
            if "acting" in runs[0].get("microseconds", ()):
                run = sorted(runs, key=lambda run: run["rate"])[len(runs) // 2]
                parts = [run["microseconds"].get(part, 0) for part in PARTS]
                cells = [
                    f"{x:,.{0 if x > 5 else 2}f}"
                    for x in (*parts, 1e6 / run["rate"] - sum(parts))
                ]
                print(f"| {name} | {side} | {' | '.join(cells)} |")


if __name__ == "__main__":
    app.run(main)
