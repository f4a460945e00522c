"""Times PPO on 16 environments that sleep 50 ms a step, with a Ray actor for each.

Usage: python benchmarks/slow_envs.py ray|limit

`limit` prints the rate that the sleeping alone allows.
"""

import json
import sys
import time

from workloads import Workload

NUM_ENVS, SECONDS = 16, 0.05


def slow_cartpole():
    import gymnasium as gym

    def sleep(reward):
        time.sleep(SECONDS)
        return reward

    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), sleep)


def main(side):
    if side == "limit":
        print(json.dumps({"rate": NUM_ENVS / SECONDS}))
        return
    import ours

    settings = (
        f"Runner.num_envs = {NUM_ENVS}",
        f"make_env.num_workers = {NUM_ENVS}",
        "make_env.ray_address = 'local'",
    )
    ours.run(Workload("", 512, 2048, "ppo_cartpole", settings), env=slow_cartpole)


if __name__ == "__main__":
    main(*sys.argv[1:])
