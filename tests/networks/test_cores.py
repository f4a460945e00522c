"""Cores of a user's own, and Keras's cells."""

import functools
import importlib

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from support import SMALL, TESTS, advance, build, rows

import tfagents_lite
from tfagents_lite import errors, networks
from tfagents_lite.agents import DQNAgent
from tfagents_lite.networks.keras_cell import make_core


class StartsAtOne(keras.layers.SimpleRNNCell):
    def get_initial_state(self, batch_size=None):
        return [tf.ones([batch_size, self.units])]


@pytest.mark.parametrize(
    "make_cell",
    [
        lambda: keras.layers.LSTMCell(3),
        lambda: keras.layers.GRUCell(3),
        lambda: StartsAtOne(3),
        lambda: keras.layers.StackedRNNCells(
            [keras.layers.LSTMCell(4), keras.layers.GRUCell(3)]
        ),
    ],
    ids=["lstm", "gru", "initial state", "stacked"],
)
def test_a_cell_gives_what_keras_gives_on_each_episode_alone(make_cell):
    cell = make_cell()
    core = make_core(lambda: cell)
    inputs = np.random.default_rng(0).normal(size=(5, 2)).astype("f")
    memory = tf.ones([1, core.memory_size])
    core(inputs[:1], tf.ones([1, 1], bool), memory)
    outputs, _ = core(
        inputs, tf.constant([[True], [False], [False], [True], [False]]), memory
    )
    rnn = keras.layers.RNN(cell, return_sequences=True)
    expected = [rnn(episode[None])[0] for episode in (inputs[:3], inputs[3:])]
    np.testing.assert_allclose(outputs, np.concatenate(expected), atol=1e-6)


def test_a_cell_with_dropout_trains_in_dqn():
    core = functools.partial(keras.layers.LSTM, 4, dropout=0.5)
    settings = {"min_replay_history": 10, "batch_size": 2, "sequence_length": 3}
    agent, envs = build(DQNAgent, toys.Cue, network=SMALL, core=core, **settings)
    kernel = agent.networks.online.core.cell.kernel
    before = kernel.numpy()
    advance(agent, envs, 20)
    assert (kernel.numpy() != before).any()


def test_a_cell_that_gin_names_remembers_a_cue_and_exports(tmp_path):
    bindings = [
        "import keras.layers",
        "PPOAgent.core = @keras.layers.GRUCell",
        "keras.layers.GRUCell.units = 16",
    ]
    tfagents_lite.train(
        tmp_path / "run", "ppo_lstm", bindings, env="toys:Cue-v0", steps=12_288
    )
    assert float(rows(tmp_path / "run", "evaluations")[-1]["mean_return"]) == 1
    tfagents_lite.export(tmp_path / "run", out=tmp_path / "model", format="onnx")


def test_the_attention_example_remembers_a_cue(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent / "examples")
    example = importlib.import_module("attention_core")
    assert example.main(tmp_path, "toys:Cue-v0", 12_288) == 1  # No memory gives 0.5.


class Forgets(networks.Core):
    def step(self, inputs, memory):
        return inputs, memory[:, :1]


@pytest.mark.parametrize(
    ("core", "message"),
    [
        (lambda: keras.layers.Dense(3), "or a Keras RNN cell"),
        (lambda: networks.Core(memory_size=2), "must define step"),
        (lambda: Forgets(memory_size=2), r"a memory \[B, 2\], not"),
    ],
)
def test_what_is_no_core_is_refused(core, message):
    with pytest.raises(errors.UserError, match=message):
        build(DQNAgent, toys.Cue, core=core)
