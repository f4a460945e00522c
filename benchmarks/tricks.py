"""Times each trick for the CPU against the plain code, in alternating pairs.

Usage: python benchmarks/tricks.py
"""

import contextlib
import json
import statistics
import subprocess
import sys
from pathlib import Path
from unittest import mock

from update import build, seconds_of

from tfagents_lite.config import parsing
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.networks import dense, normalization, q_heads

import tensorflow as tf  # isort: skip  (After the library, which starts it quietly.)

PAIRS = 5
# Imports replay with `np.empty` doing nothing, so that the allocator gets no nudge.
WITHOUT_NUDGE = """
import cv2, gin, gymnasium, numpy, optree, unittest.mock
with unittest.mock.patch("numpy.empty"):
    import tfagents_lite.replay
"""


def replay_seconds(prelude):
    code = f"{prelude}\nimport replay_cycle; replay_cycle.main('compatible')"
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parent
    )
    return 1 / json.loads(output)["rate"]


def update_timer(preset, bindings, steps, repeats, patch):
    """Returns a function that times the update, which is traced under `patch`."""
    with parsing.isolated(), patch:
        agent, step = build(preset, *bindings)
        with mock.patch.object(
            Compiled, "bind", autospec=True, side_effect=Compiled.bind
        ) as spy:
            for _ in range(steps):
                step()
    (update,) = agent._updates.values()
    calls = [call.args[1:] for call in spy.call_args_list if call.args[0] is update]
    return lambda: seconds_of(lambda: update(*calls[-1]), repeats)


def plain_layer_norm(inputs, gain, offset):
    return normalization._scaled_relu(*normalization._center(inputs), gain, offset)


def report(name, with_trick, without):
    ratios = sorted(without() / with_trick() for _ in range(PAIRS))
    print(
        f"{name}: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def main():
    report(
        "allocator", lambda: replay_seconds(""), lambda: replay_seconds(WITHOUT_NUDGE)
    )
    for name, workload, patch in (
        (
            "transposed product",
            ("dqn_atari", ["DQNAgent.min_replay_history = 36"], 40, 15),
            mock.patch.object(q_heads, "_product", tf.matmul),
        ),
        (
            "layer norm's gradient",
            ("pqn_atari", ["PQNAgent.num_epochs = 1"], 128, 3),
            mock.patch.object(normalization, "_normalized_relu", plain_layer_norm),
        ),
        (
            "gradient in blocks",
            (
                "ppo_batched",
                ["make_env.env = 'CartPole-v1'", "PPOAgent.num_minibatches = 4"],
                32,
                10,
            ),
            mock.patch.object(dense, "_product", tf.matmul),
        ),
    ):
        with_trick = update_timer(*workload, contextlib.nullcontext())
        report(name, with_trick, update_timer(*workload, patch))


if __name__ == "__main__":
    main()
