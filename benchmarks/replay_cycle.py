"""Times replay's share of an update: add 4 frames, sample 32 by priority with 3-step returns
and stacks of 4, and write their priorities back.

Usage: python replay_cycle.py ours|compatible|dopamine|cpprb [CAPACITY]
"""

import importlib
import itertools
import sys

import numpy as np
from workloads import Stopwatch

CYCLES, EPISODE = 1500, 1000
RNG = np.random.default_rng(0)
FRAMES = RNG.integers(256, size=(16, 84, 84), dtype=np.uint8)
PRIORITIES = RNG.uniform(0.1, 1, 32).astype(np.float32)


def ours(capacity):
    from gymnasium import spaces

    from tfagents_lite import replay, specs

    spec = specs.EnvSpec(spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(2), 4)
    buffer = replay.ReplayBuffer(
        spec, capacity, update_horizon=3, sampler=replay.PrioritizedSampler
    )
    flags, action, reward = np.array([[False], [True]]), np.zeros(1, int), np.ones(1)

    def add(t, ends):
        frame, first = FRAMES[None, t % 16], flags[int(t % EPISODE == 0)]
        buffer.add(
            specs.Step(frame, first, action, reward, frame, flags[int(ends)], flags[0])
        )

    return add, lambda: buffer.set_priorities(buffer.sample(32).key, PRIORITIES)


def dopamine_style(package, capacity):
    module = importlib.import_module(f"{package}.prioritized_replay_buffer")
    buffer = module.OutOfGraphPrioritizedReplayBuffer((84, 84), 4, capacity, 32, 3)
    return (
        lambda t, ends: buffer.add(FRAMES[t % 16], 0, 1.0, ends, 1.0),
        lambda: buffer.set_priority(buffer.sample_transition_batch()[7], PRIORITIES),
    )


def cpprb(capacity):
    from cpprb import PrioritizedReplayBuffer

    stacks = [np.stack(FRAMES[t : t + 4], axis=-1) for t in range(9)]
    buffer = PrioritizedReplayBuffer(
        capacity,
        {
            "obs": {"shape": stacks[0].shape, "dtype": np.uint8},
            "act": {},
            "rew": {},
            "done": {},
        },
        next_of="obs",
        Nstep={"size": 3, "gamma": 0.99, "rew": "rew", "next": "next_obs"},
    )
    return (
        lambda t, _: buffer.add(
            obs=stacks[t % 8], next_obs=stacks[t % 8 + 1], act=0, rew=1, done=0
        ),
        lambda: buffer.update_priorities(buffer.sample(32)["indexes"], PRIORITIES),
    )


BUFFERS = {
    "ours": ours,
    "compatible": lambda capacity: dopamine_style("tfagents_lite.replay", capacity),
    "dopamine": lambda capacity: dopamine_style("dopamine.tf.replay_memory", capacity),
    "cpprb": cpprb,
}


def filled(name, capacity):
    """Fills a buffer, and returns a function that times `CYCLES` cycles on it."""
    add, learn = BUFFERS[name](capacity)
    clock = itertools.count()

    def add_frames(count):
        for t in itertools.islice(clock, count):
            add(t, t % EPISODE == EPISODE - 1)

    def time_cycles():
        learn()
        watch = Stopwatch()
        watch.start(0)
        for _ in range(CYCLES):
            add_frames(4)
            learn()
        watch.stop(CYCLES)

    add_frames(capacity)
    return time_cycles


def main(name, capacity="20000"):
    filled(name, int(capacity))()


if __name__ == "__main__":
    main(*sys.argv[1:])
