"""What format 1 stored must open whole in every later release. Never remake these files."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import TESTS, rows

import tfagents_lite
from tfagents_lite import specs
from tfagents_lite.demonstrations import dataset
from tfagents_lite.experiment import checkpoints

STORED = TESTS / "fixtures/format_1"


@pytest.mark.parametrize("name", ["dqn", "ppo", "sac", "td3", "bc"])
def test_a_stored_run_resumes_as_it_did_when_it_was_stored(
    name, tmp_path, caplog, monkeypatch
):
    monkeypatch.chdir(STORED)  # Where the clone's dataset is.
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert tfagents_lite.train(folder, steps=40) == 40
    assert "from step 22," in caplog.text
    assert "WARNING" not in caplog.text
    expected = json.loads((STORED / "expected.json").read_text())[name]
    parts = checkpoints.read_weights(folder, "last")["parts"]
    weights = np.concatenate(
        [w["value"].ravel() for part in parts.values() for w in part]
    )
    np.testing.assert_allclose(weights, expected["weights"], atol=1e-4)
    assert [float(row["return"]) for row in rows(folder)] == pytest.approx(
        expected["returns"], abs=1e-3
    )


def test_a_stored_dataset_and_export_open():
    spec = specs.EnvSpec(toys.Cue.observation_space, toys.Cue.action_space)
    data = dataset.read(STORED / "demonstrations", spec)
    assert data.first.tolist() == [True, False, False, False] * 3
    model = tf.saved_model.load(STORED / "export")
    state = model.initial_state(1)
    for step in range(12):
        action, state = model.act(
            data.observation(np.array([step])), data.first[[step]], state
        )
        assert action == data.action[step]


def test_format_1s_text_keys_are_matched_with_an_environments_numbers():
    space = spaces.Dict({2: spaces.Discrete(2), 10: spaces.Discrete(3)})
    spec = specs.EnvSpec(space, toys.Cue.action_space)
    saved = spec.to_json()
    saved["observation_space"] = {
        "Dict": {str(k): v for k, v in saved["observation_space"]["Dict"]}
    }
    assert specs.EnvSpec.from_json(saved).difference(spec)
    assert not specs.EnvSpec.from_json(saved, like=spec).difference(spec)
