"""Times a workload through `tfagents_lite.train`, logs and all.

Usage: python benchmarks/ours.py WORKLOAD [fast] [BINDING...]
"""

import collections
import math
import sys
import tempfile
import time

from workloads import Stopwatch, named, random_logs

import tfagents_lite
from tfagents_lite import agents, replay
from tfagents_lite.envs.batch import EnvBatch

SECONDS = collections.Counter()


def clock(owner, method, part):
    original = getattr(owner, method)

    def timed(*arguments):
        start = time.perf_counter()
        result = original(*arguments)
        SECONDS[part] += time.perf_counter() - start
        return result

    setattr(owner, method, timed)


class Timer(tfagents_lite.Callback):
    def __init__(self, workload):
        self.workload, self.watch = workload, Stopwatch()

    def on_metrics(self, metrics):
        step, warm_up, timed = (
            metrics["step"],
            self.workload.warm_up,
            self.workload.timed,
        )
        if step == warm_up:
            SECONDS.clear()
            self.watch.start(step)
        elif step == warm_up + timed:
            SECONDS["update"] -= SECONDS["replay"]  # Both happen inside `observe`.
            split = {part: 1e6 * seconds / timed for part, seconds in SECONDS.items()}
            self.watch.stop(step, microseconds=split)


def clock_parts():
    clock(EnvBatch, "step", "environment")
    for agent in (agents.DQNAgent, agents.SACAgent, agents.PPOAgent):
        clock(agent, "act", "acting")
        clock(agent, "observe", "update")
    for method in {"add", "sample", "sample_rows", "set_priorities"} & {
        *dir(replay.ReplayBuffer)
    }:
        clock(replay.ReplayBuffer, method, "replay")


def main(name, *options):
    clock_parts()
    run(named(name), *options)


def run(workload, *options, env=None):
    bindings = [
        "Runner.eval_episodes = 0",
        f"Runner.log_period = {math.gcd(workload.warm_up, workload.timed)}",
        *workload.bindings,
        *(option for option in options if "=" in option),
    ]
    files = [workload.preset, *workload.more_presets]
    files += [option for option in options if "=" not in option]
    with tempfile.TemporaryDirectory() as folder:
        steps = workload.warm_up + workload.timed
        logs = random_logs() if workload.peer == "d3rlpy" else None
        tfagents_lite.train(
            folder,
            files,
            bindings,
            env=env,
            dataset=logs,
            steps=steps,
            callbacks=[Timer(workload)],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
