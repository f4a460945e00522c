"""From a table to a policy that speaks the table's language."""

import functools
import json
import shutil

import gin
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from gymnasium import spaces
from logged import NO_SPACES

import tfagents_lite
from tfagents_lite import agents, datasets, errors
from tfagents_lite.commands import cli
from tfagents_lite.commands.export import formats
from tfagents_lite.commands.sweep import sweep
from tfagents_lite.config import parsing

LEVEL = 1e9 + np.tile([0.1, 0.2, 0.3], 10)
LOGS = pd.DataFrame(
    {
        "Level": LEVEL,
        "noise": 0.5,
        "valve": np.tile([10, 0, 5], 10),
        "mode": np.tile(["Fill", "drain", "hold"], 10),
        "reward": np.arange(30) // 3,
        "day": np.arange(30) // 3,
    }
)
QUICK = {"BCAgent.jit_compile": False, "BCAgent.jit_compile_actor": False}


def columns(action, observation=("level", "noise")):
    return {
        "Columns.observation": list(observation),
        "Columns.action": action,
        "Columns.reward": "reward",
        "Columns.episode": "day",
    }


class Tank(gym.Env):
    """It pays the number of the action, for three steps."""

    observation_space = spaces.Box(0, 2e9, (2,), np.float64)
    action_space = spaces.Discrete(11)

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.array([LEVEL[0], 0.5]), {}

    def step(self, action):
        self.t += 1
        return np.array([LEVEL[self.t], 0.5]), float(action), self.t == 3, False, {}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    LOGS.to_csv(folder / "logs.csv", sep=";", decimal=",")
    return folder


@pytest.fixture(scope="module")
def clone(folder):
    bindings = QUICK | columns("valve")
    tfagents_lite.train(
        folder / "bc", "bc", bindings, dataset=folder / "logs.csv", steps=150
    )
    return folder / "bc"


def test_a_loaded_policy_takes_and_gives_the_tables_values(clone):
    policy = tfagents_lite.load(clone)
    assert policy.observation_columns == ["level", "noise"]
    assert (policy.action_columns, policy.action_choices) == (["valve"], [[0, 5, 10]])
    assert [policy.act(row) for _, row in LOGS[:3].iterrows()] == [10, 0, 5]
    assert policy.step(np.array([LEVEL[2], 0.5])).action == 5
    assert tfagents_lite.load(clone, batch_size=3).act(LOGS[:3]).tolist() == [10, 0, 5]
    with pytest.raises(errors.UserError, match="act was given no 'noise'"):
        policy.act({"level": 1.0})
    with pytest.raises(errors.UserError, match="given 'high' for 'noise'"):
        policy.act({"level": 1.0, "noise": "high"})


def test_an_offline_run_misses_no_info(tmp_path, caplog):
    bindings = QUICK | columns("valve") | {"Runner.info_keys": ["level"]}
    assert tfagents_lite.train(tmp_path, "bc", bindings, dataset=LOGS, steps=2) == 2
    assert "no info has had" not in caplog.text


def test_it_plays_in_an_environment_that_includes_its_actions(clone, tmp_path, caplog):
    assert tfagents_lite.evaluate(clone, env=Tank, episodes=1)["mean_return"] == 15
    tfagents_lite.record(clone, env=Tank, dataset=tmp_path / "games", episodes=1)
    recorded = datasets.read(tmp_path / "games", NO_SPACES)
    assert recorded.action.tolist() == [10, 0, 5, 0]

    played = []

    class Watch(tfagents_lite.Callback):
        def on_step(self, run, step):
            played.extend(step.reward)

    bindings = {
        "Runner.warm_start": clone,
        "Runner.eval_episodes": 0,
        "Runner.num_envs": 1,
        "PPOAgent.jit_compile_actor": False,
        "PPOAgent.normalize_observations": True,
    }
    for steps in (3, 6):  # It resumes too.
        tfagents_lite.train(
            tmp_path / "ppo",
            "ppo_cartpole",
            bindings,
            env=Tank,
            steps=steps,
            callbacks=[Watch()],
        )
    assert played == [10, 0, 5] * 2
    assert "keeps the actions that it has" in caplog.text


def test_a_run_resumes_on_the_same_data_in_another_place(clone, folder, tmp_path):

    run = shutil.copytree(clone, tmp_path / "run")
    LOGS.to_parquet(tmp_path / "logs.parquet")
    assert tfagents_lite.train(run, dataset=tmp_path / "logs.parquet", steps=151) == 151
    with pytest.raises(errors.UserError, match="does not hold the data"):
        tfagents_lite.train(run, dataset=LOGS[3:], steps=152)


def test_an_onnx_export_names_its_columns_and_gives_the_tables_numbers(clone, tmp_path):
    tfagents_lite.export(clone, out=tmp_path, format="onnx")
    session = formats.import_onnxruntime().InferenceSession(tmp_path / "policy.onnx")
    (action,) = session.run(
        ["action"], {"observation": LOGS.values[:3, :2].astype(float)}
    )
    assert action.tolist() == [10, 0, 5]
    protocol = json.loads((tmp_path / "protocol.json").read_text())
    inside = session.get_modelmeta().custom_metadata_map
    assert protocol["observation_columns"] == ["level", "noise"]
    for name in ("observation_columns", "action_columns", "action_choices"):
        assert json.loads(inside[name]) == protocol[name]


@pytest.fixture(scope="module")
def in_words(folder):
    source = tfagents_lite.Columns(["x"], ["mode", "share"]).read(
        LOGS.assign(x=LOGS.valve, share=LOGS.valve / 20)
    )
    tfagents_lite.train(folder / "words", "bc", QUICK, dataset=source, steps=100)
    return folder / "words"


@pytest.mark.parametrize("format", formats.BY_NAME)
def test_words_come_back_from_every_format(in_words, tmp_path, format):
    tfagents_lite.export(in_words, out=tmp_path, format=format)  # It checks the model.
    protocol = json.loads((tmp_path / "protocol.json").read_text())
    assert protocol["action_choices"] == [["drain", "Fill", "hold"], []]
    assert protocol["tensors"]["action_0"]["dtype"] == "string"
    if format == "savedmodel":
        model = tf.saved_model.load(tmp_path)
        assert model.action_columns.numpy().tolist() == [b"mode", b"share"]
        served = model.signatures["serving_default"](observation=tf.constant([[10.0]]))
        assert served["action_0"].numpy().tolist() == [b"Fill"]
        word, share = tfagents_lite.load(in_words).act({"X": 10})
        assert (word, share) == ("Fill", pytest.approx(0.5, abs=0.05))


def test_check_describes_the_dataset(folder, capsys, monkeypatch):
    monkeypatch.setattr("tfagents_lite.commands.check.timing.LEARNING_SECONDS", 0)
    bindings = [
        f"--gin_bindings={k}={v!r}" for k, v in (QUICK | columns("mode")).items()
    ]
    cli.main(["check", "--gin_files=bc", f"--dataset={folder}/logs.csv", *bindings])
    printed = capsys.readouterr().out
    assert "one of ['drain', 'Fill', 'hold'], in mode (from the data)" in printed
    assert "10 episode(s), with 30 actions and 20 transitions" in printed
    assert "0 terminated, and 10 cut short" in printed
    assert "13.5 on average, from 0 to 27" in printed


def test_a_sweep_hands_the_dataset_to_each_run(folder, tmp_path, capsys):
    bindings = [f"{k}={v!r}" for k, v in columns("valve").items()]
    dataset = str(folder / "logs.csv")
    sweep(str(tmp_path), ["cql"], bindings, dataset=dataset, dry_run=True)
    assert f"--dataset={dataset} --seed=0" in capsys.readouterr().out
    with pytest.raises(errors.UserError, match="would override every value"):
        sweep(str(tmp_path), ["bc"], vary=["BCAgent.dataset=a,b"], dataset=dataset)


class Subclass(agents.TD3Agent):
    def __init__(self, task, **keywords):
        super().__init__(task, **keywords)


@pytest.mark.parametrize(
    ("files", "agent", "owner"),
    [
        ("iql", None, "IQLAgent"),
        ("dqn", None, "DQNAgent"),
        ((), functools.partial(agents.SACAgent), "SACAgent"),
        ((), Subclass, "TD3Agent"),
    ],
)
def test_the_flag_binds_whichever_agent_is_named(files, agent, owner):
    with parsing.isolated():
        parsing.parse(files, (), {"Runner.agent": agent, "dataset": "logs.csv"})
        assert gin.query_parameter(f"{owner}.dataset") == "logs.csv"


def test_an_agent_that_takes_no_dataset_is_refused(tmp_path):
    with pytest.raises(errors.UserError, match="PPOAgent has no configurable argument"):
        tfagents_lite.train(tmp_path, "ppo", env="CartPole-v1", dataset="logs.csv")
    with pytest.raises(errors.UserError, match="--dataset needs an agent"):
        tfagents_lite.check(dataset="logs.csv")
