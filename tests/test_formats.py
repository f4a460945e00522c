"""What a release stored must open whole in every later release. Never remake these files."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import SMALL, TESTS, build, rows

import tfagents_lite
from tfagents_lite import datasets, specs
from tfagents_lite.agents import DQNAgent
from tfagents_lite.experiment import checkpoints
from tfagents_lite.storage import archive, migrations

STORED = TESTS / "fixtures/format_1"
# These normalise rewards, and were stored with their scale only in state.npz.
WITHOUT_REWARD_SCALE = ("format_1/ppo", "format_2/ppo")


class Slower(tfagents_lite.Callback):
    """Format 2's DQN run holds its count, and the batch size that it sets once."""

    count = 0

    def on_step(self, run, step):
        self.count += 1
        run.set("DQNAgent.learning_rate", 0.1 / self.count)
        if self.count == 2:
            run.set("DQNAgent.batch_size", 2)

    def state(self):
        return {"count": self.count}

    def restore(self, state):
        self.count = state["count"]


@pytest.mark.parametrize(
    "run",
    [f"format_1/{name}" for name in ("dqn", "ppo", "sac", "td3", "bc")]
    + [f"format_2/{name}" for name in "dqn r2d2 pqn ppo sac scaled overlap bc".split()]
    + [f"format_3/{name}" for name in ("dqn", "warm_ppo", "table")],
)
def test_a_stored_run_resumes_as_it_did_when_it_was_stored(
    run, tmp_path, caplog, monkeypatch
):
    monkeypatch.chdir(STORED)  # Where the clones' dataset is.
    stored = TESTS / "fixtures" / run
    folder = shutil.copytree(stored, tmp_path / "run")
    callbacks = [Slower()] if run == "format_2/dqn" else None
    assert tfagents_lite.train(folder, steps=40, callbacks=callbacks) == 40
    assert "from step 22," in caplog.text
    assert "WARNING" not in caplog.text
    expected = json.loads((stored.parent / "expected.json").read_text())[stored.name]
    parts = checkpoints.read_weights(folder, "last")["parts"]
    (stored_weights,) = stored.glob("checkpoints/*/weights.npz")
    names = list(archive.load(stored_weights)["parts"])
    if run in WITHOUT_REWARD_SCALE:
        state = archive.load(checkpoints.saved_steps(folder)[0] / "state.npz")["agent"]
        _, mean_square = parts.pop("reward_scale")
        assert mean_square["value"] == pytest.approx(
            state["reward_scaler"]["moments"][2]
        )
    assert sorted(parts) == sorted(names)
    if run == "format_2/scaled":  # expected.json lacks these, which its release gave.
        names.remove("reward_scale")
        scale = [weight["value"] for weight in parts["reward_scale"]]
        assert scale == pytest.approx([136, 3.08872201])
    weights = np.concatenate(
        [w["value"].ravel() for name in names for w in parts[name]]
    )
    np.testing.assert_allclose(weights, expected["weights"], atol=1e-4)
    assert [float(row["return"]) for row in rows(folder)] == pytest.approx(
        expected["returns"], abs=1e-3
    )


def make_saved_agent():
    return build(
        DQNAgent, toys.Cue, network=SMALL, hidden_sizes=[], min_replay_history=4
    )


@pytest.mark.parametrize("version", ["format_2", "format_3"])
def test_a_saved_agent_loads(version):
    agent, _ = make_saved_agent()
    agent.load(TESTS / "fixtures" / version / "agent")
    expected = json.loads((TESTS / "fixtures" / version / "expected.json").read_text())
    np.testing.assert_allclose(agent.q_values(np.eye(3)), expected["agent"], atol=1e-5)
    assert (agent.steps, len(agent.replay), agent.learning_rate) == (12, 12, 0.25)


def test_a_saved_agent_is_rebuilt_from_its_arguments():
    policy = tfagents_lite.load(TESTS / "fixtures/format_3/agent", batch_size=3)
    expected = json.loads((TESTS / "fixtures/format_3/expected.json").read_text())
    q_values = policy.step(np.eye(3, dtype=np.float32)).q_values
    np.testing.assert_allclose(q_values, expected["agent"], atol=1e-5)


def test_a_stored_dataset_and_export_open():
    spec = specs.EnvSpec(toys.Cue.observation_space, toys.Cue.action_space)
    data = datasets.read(STORED / "demonstrations", spec)
    assert data.age.tolist() == [0, 1, 2, 3, 4] * 3
    model = tf.saved_model.load(STORED / "export")
    state = model.initial_state(1)
    for step in np.flatnonzero(data.has_action):
        action, state = model.act(
            data.stacks(np.array([step])), data.age[[step]] == 0, state
        )
        assert action == data.action[step]


def test_format_1s_text_keys_are_matched_with_an_environments_numbers(
    tmp_path, monkeypatch
):
    space = spaces.Dict({2: spaces.Discrete(2), 10: spaces.Discrete(3)})
    spec = specs.EnvSpec(space, toys.Cue.action_space)
    saved = spec.to_json()
    saved["observation_space"] = {
        "Dict": {str(k): v for k, v in saved["observation_space"]["Dict"]}
    }
    monkeypatch.setattr(archive, "FORMAT_VERSION", 1)
    archive.save(tmp_path / "weights.npz", {"step": 0, "spec": saved, "parts": {}})
    for like, fits in ((None, False), (spec, True)):
        read = migrations.read_weights(tmp_path / "weights.npz", like)["spec"]
        assert fits == (not specs.EnvSpec.from_json(read).difference(spec))
