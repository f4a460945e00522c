"""Measures a full replay of real Atari frames: its memory, a save, and a resume.

Usage: python benchmarks/checkpoints.py [CAPACITY]     (default 1,000,000: needs 9 GB)
       python benchmarks/checkpoints.py flat           (memory over ten times a capacity)

The replay of `rainbow_atari` is filled by playing back 50,000 steps of random Seaquest, a
game whose frames compress badly. No chunk holds a frame twice, so repeating them helps nothing.
"""

import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import tfagents_lite
from tfagents_lite.config import parsing
from tfagents_lite.experiment import checkpoints
from tfagents_lite.experiment.runner import Runner

GAME, PLAYED, NEW = "ALE/Seaquest-v5", 50_000, 25_000


def resident():
    return psutil.Process().memory_info().rss / 1e9


def peak():
    """Returns the most that was resident since the last call, in GB. Linux only."""
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    Path("/proc/self/clear_refs").write_text("5")
    return most


def build(capacity):
    bindings = {"DQNAgent.replay_capacity": capacity, "Runner.eval_episodes": 0}
    with parsing.isolated():
        parsing.parse("rainbow_atari", bindings, {"make_env.env": GAME})
        runner = Runner()
        return runner.build(), runner.envs


def fill_and_save(folder, capacity):
    agent, envs = build(capacity)
    envs.reset(0)
    actions = np.random.default_rng(0).integers(18, size=(PLAYED, 1))
    steps = itertools.cycle([envs.step(action) for action in actions])
    saver, empty = checkpoints.Checkpointer(folder, agent, save_replay=True), resident()

    def add(count):
        for step in itertools.islice(steps, count):
            agent.replay.add(step)
        agent.steps += count

    add(capacity // 20)
    print(f"Replay of {agent.steps:,} steps: {resident() - empty:.2f} GB")
    add(capacity - agent.steps)
    print(f"Replay of {agent.steps:,} steps: {resident() - empty:.2f} GB")
    for name in ("the whole replay", *[f"{NEW:,} new steps"] * 3):
        peak()
        before, start = resident(), time.perf_counter()
        saver.save({})
        seconds = time.perf_counter() - start
        print(f"Save of {name}: {seconds:.1f} s, {peak() - before:.2f} GB more memory")
        add(NEW)
    disk = sum(path.stat().st_size for path in folder.rglob("*.npz"))
    print(f"On disk: {disk / 1e9:.2f} GB", flush=True)


def resume(folder, capacity):
    agent, _ = build(capacity)
    peak()
    before, start = resident(), time.perf_counter()
    checkpoints.Checkpointer(folder, agent, save_replay=True).restore()
    seconds, storage = time.perf_counter() - start, agent.replay.storage
    beyond = peak() - before - storage.size * storage.row_bytes / 1e9
    print(
        f"Resume of {len(agent.replay):,} steps: {seconds:.1f} s, {beyond:.2f} GB beyond the replay"
    )


class Memory(tfagents_lite.Callback):
    def on_metrics(self, metrics):
        print(f"Step {metrics['step']:,}: {resident():.3f} GB resident", flush=True)


def flat(folder, capacity=10_000):
    """A real run, with checkpoints. It learns rarely, only to finish in minutes."""
    bindings = {
        "DQNAgent.replay_capacity": capacity,
        "DQNAgent.min_replay_history": 1_000,
        "DQNAgent.update_period": 100,
        "Runner.num_envs": 4,
        "Runner.log_period": capacity,
        "Runner.checkpoint_period": capacity // 2,
        "Runner.eval_episodes": 0,
    }
    tfagents_lite.train(
        folder,
        "rainbow_atari",
        bindings,
        env=GAME,
        steps=10 * capacity,
        callbacks=[Memory()],
    )


def main(what="1000000"):
    with tempfile.TemporaryDirectory() as folder:
        if what == "flat":
            return flat(folder)
        for part in (fill_and_save, resume):  # Each in a fresh process.
            arguments = (Path(folder), int(what))
            process = multiprocessing.get_context("spawn").Process(
                target=part, args=arguments
            )
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
