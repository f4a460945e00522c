"""Format 1 read a [9, 8, 8] image as 9 rows of 8 channels. Never remake its fixture."""

import functools
import shutil

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import TESTS

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.experiment import checkpoints

STORED = TESTS / "fixtures/format_1_image"
ENV = functools.partial(
    toys.Anything,
    observation_space=spaces.Box(0, 255, (9, 8, 8), np.uint8),
    action_space=spaces.Box(-1, 1, (1,)),
)
IMAGE = (np.arange(576).reshape(9, 8, 8) // 3).astype(np.uint8)
ACTION = pytest.approx([0.00019874], rel=1e-3)  # What it gave when it was stored.


def input_channels(run):
    return checkpoints.read_weights(run, "last")["parts"]["policy"][0]["value"].shape[2]


def test_it_loads_evaluates_and_exports_as_it_did(tmp_path):
    assert tfagents_lite.load(STORED).act(IMAGE) == ACTION
    assert tfagents_lite.evaluate(STORED, episodes=1, env=ENV)["mean_length"] == 5
    tfagents_lite.export(STORED, out=tmp_path / "model")
    serve = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert serve(observation=IMAGE[None])["action"].numpy()[0] == ACTION


def test_it_resumes_twice_with_the_same_command(tmp_path, caplog):
    run = shutil.copytree(STORED, tmp_path / "run")
    for steps in (4, 6):
        assert tfagents_lite.train(run, env=ENV, steps=steps) == steps
    assert input_channels(run) == 8
    assert "image_layout" not in caplog.text


def test_a_warm_start_keeps_its_reading_and_a_new_run_does_not(tmp_path):
    def train(name, bindings):
        config = STORED / "config.gin"
        tfagents_lite.train(tmp_path / name, config, bindings, env=ENV, steps=1)
        return tmp_path / name

    warm = {"Runner.warm_start": str(STORED)}
    assert tfagents_lite.load(train("warm", warm)).act(IMAGE) == ACTION
    assert input_channels(train("new", {"Runner.warm_start": None})) == 9
    with pytest.raises(UserError, match="do not fit"):
        train("other", warm | {"make_env.image_layout": "channels_first"})
