"""What `train` does to its caller's random streams, and which agents it takes as offline."""

import contextlib
import functools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from support import QUICK_DQN, TESTS, rows

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.agents import BCAgent, DQNAgent


def draw():
    return [
        random.random(),
        np.random.normal(),
        float(keras.random.uniform(())),
        float(tf.random.uniform(())),
    ]


class Careless(toys.Counter):
    """Pays from the global streams."""

    def pay(self, action):
        return sum(draw())


def train(folder, env=Careless):
    bindings = [*QUICK_DQN, "Runner.debug = True"]
    tfagents_lite.train(folder, "dqn_cartpole", bindings, env=env, steps=6)


@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize(
    "env",
    [Careless, functools.partial(toys.Counter, fail_at=2, failure="raise"), "No-v0"],
    ids=["finishes", "fails", "refused"],
)
def test_the_callers_random_streams_go_on_as_if_nothing_had_trained(
    tmp_path, seed, env
):
    """Also holds Keras's `global_state` and TensorFlow's `context`, which are private."""
    keras.utils.set_random_seed(seed)
    expected = [draw(), draw()]
    keras.utils.set_random_seed(seed)
    first = draw()
    with contextlib.suppress(ZeroDivisionError, UserError):
        train(tmp_path, env)
    assert [first, draw()] == expected


def test_a_random_search_tries_new_points_and_a_seed_gives_one_run(tmp_path):
    tf.random.set_seed(None)
    points = []
    for name in "ab":
        train(tmp_path / name)
        points.append(draw())
    assert all(a != b for a, b in zip(*points))
    assert rows(tmp_path / "a") == rows(tmp_path / "b")


@pytest.mark.parametrize(
    "wrap",
    [lambda make: make, lambda make: lambda task: make(task)],
    ids=["partial", "function"],
)
def test_a_factory_of_an_offline_agent_needs_no_environment(tmp_path, wrap):
    dataset = str(TESTS / "fixtures/format_1/demonstrations")
    agent = wrap(functools.partial(BCAgent, dataset=dataset, batch_size=4))
    assert tfagents_lite.train(tmp_path, [], {"Runner.agent": agent}, steps=2) == 2
    assert rows(tmp_path, "evaluations")[0]["validation_loss"]


@pytest.mark.parametrize(
    "agent",
    [functools.partial(DQNAgent, gamma=0.5), lambda task: DQNAgent(task)],
    ids=["partial", "function"],
)
def test_a_factory_of_an_online_agent_is_told_to_name_an_environment(tmp_path, agent):
    with pytest.raises(UserError, match="^Name an environment"):
        tfagents_lite.train(tmp_path, [], {"Runner.agent": agent})
